import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import call, demo_waveforms, refusal, untrained, write_esc50, write_tu

from audiograph.ablation.probes import CONDITIONS, measure, trials
from audiograph.evaluation.statistics import Effect, in_words, paired_effect

ALWAYS_EXACT = {"none", "permute", "roll_ring"}


@pytest.mark.parametrize(
    ("keys", "exact"),
    [
        (
            {"encoder__kind": "identity", "encoder__stack": 4, "edges__weighted": False},
            ALWAYS_EXACT | {"roll_waveform"},
        ),
        ({"encoder__circular": True}, ALWAYS_EXACT | {"roll_waveform"}),
        ({}, ALWAYS_EXACT),
        ({"model__assign_x": "position"}, {"none", "permute"}),
    ],
)
def test_the_exact_cases_are_exact_and_the_others_visibly_break(keys, exact):
    model, largest = untrained(**keys), dict.fromkeys(CONDITIONS, 0)
    with torch.no_grad():
        for trial in trials(model, demo_waveforms()):  # silent frames and a silent clip included
            figures = measure(
                model, trial, model.classify(*trial.before), torch.ones(4, 3, dtype=bool), model.recipe.loss
            )
            change = max(
                figures["logit_change"].max(), figures["link_loss_change"].max(), 1 - figures["agreement"].min()
            )
            largest[trial.condition] = max(largest[trial.condition], change.item())
            if trial.condition in exact:
                assert not figures["edges_changed"].any()
            if trial.condition == "roll_chain":
                assert figures["edges_changed"].max() == 2
    assert {name for name, change in largest.items() if change < 2e-5} == exact
    assert largest["stale_edges"] > 0.01


def test_more_seeds_on_the_same_clips_do_not_narrow_the_interval():
    differences = np.random.default_rng(0).choice([-1, 0, 1], (1, 400))
    folds, recordings = np.zeros(400), np.arange(400)
    once = paired_effect(differences, folds, recordings)
    assert paired_effect(differences.repeat(5, 0), folds, recordings) == pytest.approx(once)
    copied = paired_effect(differences.repeat(4, 1), folds.repeat(4), recordings.repeat(4))
    assert copied == pytest.approx(once)


def test_intervals_cover_a_true_zero_despite_the_luck_of_each_run():
    rng, folds = np.random.default_rng(0), np.arange(5).repeat(100)
    studies = (rng.normal(size=(2, 500)) + rng.normal(scale=0.3, size=(2, 5))[:, folds] for _ in range(300))
    assert np.mean([paired_effect(study, folds, np.arange(500)).detectable for study in studies]) < 0.08


def test_the_wording_follows_the_numbers():
    assert in_words(Effect(0.002, -0.01, 0.014)).startswith("no detectable effect, within ±1.4 points")
    assert in_words(Effect(-0.03, -0.05, -0.01)).startswith("a loss of 3.0 points")


def test_the_time_shift_study_reports_resumes_and_repeats_nothing(tmp_path):
    arguments = ["recipe=time_shift", f"data.root={write_esc50(tmp_path / 'esc')}", "folds=1", "train.epochs=1"]
    arguments += ["out=study"]
    assert "4 of 4 runs to train: about" in call("ablate", *arguments, "seeds=0").err
    assert "4 of 8 runs to train" in call("ablate", *arguments, "seeds=0,1").err
    results, page = json.loads(Path("study/results.json").read_text()), Path("study/report.html").read_text()
    accuracy = [arm["accuracy"] for arm in results["arms"].values()]
    effects = [effect["difference"] for effect in results["effects"].values()]
    without, with_shift = accuracy[2] - accuracy[0], accuracy[3] - accuracy[1]
    assert effects[:3] == pytest.approx([without, with_shift, with_shift - without])
    assert {row["condition"] for row in results["arms"][results["featured"]]["probes"]} == set(CONDITIONS)
    assert (
        page.index("Link loss, without time shift") < page.index("<table") < page.index("<img")
        and "http" not in page[:3000]
    )
    assert "already holds other results" in refusal("ablate", *arguments, "seeds=0")
    assert "already holds a run with train.epochs=1" in refusal("ablate", *arguments, "train.epochs=2")
    assert call("ablate", *arguments, "seeds=1", "probe=false", "overwrite=true").status == 0
    assert {path.name for path in Path("study").glob("arms/*/*")} == {"seed1"}


def test_a_users_own_grid_and_arms_give_a_table(tmp_path):
    Path("mine.yaml").write_text("extends: enzymes\narms:\n  <b>flat v1.2:\n    model.pool: none\n")
    arguments = [
        "recipe=mine.yaml",
        f"data.root={write_tu(tmp_path / 'tu')}",
        "folds=1,2",
        "train.epochs=1",
        "workers=1",
    ]
    table = [
        line for line in call("ablate", *arguments, "grid.model.width=4,8").out.splitlines() if line.startswith("|")
    ]
    assert [line.split("|")[1].strip() for line in table[2:]] == ["model.width=4", "model.width=8", "<b>flat v1.2"]
    assert "<b>flat" not in next(Path("runs").glob("*/report.html")).read_text()
    assert "did you mean model.width?" in refusal("ablate", *arguments, "grid.model.widht=4,8")


def test_any_checkpoint_can_be_probed(demo, checkpoint):
    call("ablate", "recipe=demo", f"data.root={demo / 'train'}", f"checkpoint={checkpoint}", "out=probed")
    [arm] = json.loads(Path("probed/results.json").read_text())["arms"].values()
    assert arm["probes"][0]["accuracy"] > 0.9 and arm["probes"][1]["flips"] == 0
