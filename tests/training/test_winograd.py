import copy

import pytest
import torch
from torch.nn.functional import conv2d

from audiograph.models.encoders import conv
from audiograph.models.winograd import winograd_convolution


@pytest.mark.parametrize("mel_stride", [1, 2, 3])
@pytest.mark.parametrize("shape", [(1, 4, 5, 1), (3, 6, 20, 7), (2, 48, 50, 16)])
def test_it_gives_a_convolution_and_its_gradients(shape, mel_stride):
    torch.manual_seed(0)
    x, weight = torch.randn(shape, requires_grad=True), torch.randn(9, shape[1], 3, 3, requires_grad=True)
    found, expected = winograd_convolution(x, weight, mel_stride), conv2d(x, weight, None, (1, mel_stride), 1)
    upstream = torch.randn_like(expected)
    ours, direct = ((y, *torch.autograd.grad(y, (x, weight), upstream)) for y in (found, expected))
    for part, wanted in zip(ours, direct, strict=True):
        torch.testing.assert_close(part, wanted, rtol=0, atol=1e-5 * wanted.abs().max().item())


@pytest.fixture
def calls(monkeypatch):
    """Of Winograd's convolution, on a CPU that claims to end at AVX2."""
    made = []
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr(conv, "winograd_convolution", lambda *args: made.append(args) or winograd_convolution(*args))
    return made


@pytest.mark.parametrize(
    ("channels", "stride", "steps", "circular", "used"),
    [
        (48, (1, 1), 10, False, True),
        (48, (1, 2), 10, False, True),
        (48, (1, 1), 12, False, False),
        (48, (2, 1), 10, False, False),
        (48, (1, 4), 10, False, False),
        (48, (1, 1), 10, True, False),
        (16, (1, 1), 10, False, False),
    ],
)
def test_a_layer_trains_alike_on_any_cpu(calls, monkeypatch, channels, stride, steps, circular, used):
    torch.manual_seed(0)
    layer, x = conv.ConvLayer(channels, 48, stride, circular), torch.randn(2, channels, steps, 8)
    found = copy.deepcopy(layer)(x)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.testing.assert_close(found, layer(x), rtol=0, atol=1e-4)
    assert len(calls) == used


def test_bfloat16_and_evaluation_convolve_directly(calls):
    layer, x = conv.ConvLayer(48, 48, (1, 1), False), torch.randn(2, 48, 10, 8)
    with torch.autocast("cpu", torch.bfloat16):
        layer(x)
    layer.eval()(x)
    assert not calls
