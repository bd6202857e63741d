"""A whole training step as one CUDA graph. Its kernels are so short that launching them would take most of the time."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3  # real steps, in which libraries choose kernels and optimisers make their state

Step = Callable[[Tensor], dict[str, Tensor]]


class ReplayedStep:
    """`step` must keep its shapes, read nothing back to the host, and vary only through tensors on the device."""

    def __init__(self, step: Step) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, indices: Tensor) -> dict[str, Tensor]:
        self.calls += 1
        if self.calls <= WARM_UP_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                terms = self.step(indices)
            torch.cuda.current_stream().wait_stream(self.stream)
            return terms
        if self.calls == WARM_UP_STEPS + 1:
            self.indices = indices.clone()
            gc.collect()  # freeing an earlier fold's graph during the capture would abort it
            with torch.cuda.graph(self.graph, stream=self.stream):
                terms = self.step(self.indices)
                self.names, self.terms = list(terms), torch.stack(list(terms.values()))
        self.indices.copy_(indices)
        self.graph.replay()
        return dict(zip(self.names, self.terms.clone(), strict=True))
