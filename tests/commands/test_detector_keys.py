import pytest
from helpers import refusal


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["recipe=demo", "model.detect=true", "audio.fill=repeat"], "use audio.fill=zeros"),
        (["recipe=enzymes", "model.sequence_layers=1"], "nodes in time order"),
        (["recipe=esc50_pretrained", "model.detect=true"], "needs model.detect=false"),
        (["recipe=demo", "model.detect=true", "scenes.count=64"], "a train.init"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, cause):
    assert cause in refusal("train", *keys)
