"""The examples in the manual run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY, call, hiss, read_csv, write_audio

import audiograph
from audiograph.ablate import AblateOptions
from audiograph.ablation.grid import arms_of
from audiograph.config.keys import fields_of, validate
from audiograph.config.lookup import load_recipe, read_recipe
from audiograph.config.recipe import Recipe
from audiograph.datasets.demo import synthesise
from audiograph.datasets.listing import list_clips

PAGES = [REPOSITORY / "README.md", REPOSITORY / "checkpoints/README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(console|python|yaml|csv)\n(.*?)^```", re.M | re.S)
QUICKER = {command: ["train.epochs=1", "train.min_steps=1", "data.splits=2"] for command in ("train", "ablate")}


def text_of(page):
    return page.read_text(encoding="utf-8")


def write_reviewed_card():
    """Two nights, and the manifest that reviewing them leaves. The browser test makes one through the page."""
    rows = ["file,start,end,label,verdict"]
    for day in (1, 2):
        sounds = [hiss(3), synthesise("chirps", day), hiss(3), synthesise("siren", day)]
        file = write_audio(f"card/2024050{day}_053000.WAV", np.concatenate(sounds))
        rows += [f"{file},3,5,warbler,present", f"{file},8,10,cat,absent"]
    write_audio("call.wav", synthesise("chirps", 9))
    Path("reviewed.csv").write_text("\n".join(rows))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name)
def test_examples_run(page, demo):
    """`sh` blocks are left out: they need real data, a GPU or a cluster."""
    write_audio("recordings/garden.wav", np.concatenate([hiss(3), synthesise("chirps", 0), hiss(3)]))
    for name in ("hum", "siren"):
        shutil.copytree(demo / "train" / name, f"my_sounds/{name}", ignore=shutil.ignore_patterns("[12]*"))
    if page.name == "survey.md":
        write_reviewed_card()
    for language, block in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(block, {})
        elif language == "yaml":
            Path("example.yaml").write_text(block)
            options = validate(AblateOptions, read_recipe("example.yaml") | {"recipe": "example.yaml"})
            assert not options.grid or arms_of(options, options.part(Recipe))
        elif language == "csv":
            for name in ("m.csv", "night1.wav", "night2.wav"):
                Path(name).write_text(block)
            assert len(list_clips(load_recipe("folder", {"data.root": "m.csv"}).data).clips) == 3
        for line in re.findall(r"^\$ audiograph (.*)", block, re.M):
            command, *arguments = shlex.split(line, comments=True)
            finished = call(command, *arguments, *QUICKER.get(command, []))
            assert finished.status == 0, (line, finished.err)
    if page.name == "survey.md":
        assert len(read_csv("like_call.csv")) > 1 and all(row["time"] for row in read_csv("events_2.csv"))
        assert audiograph.load("runs/site/final/model.safetensors").classes == (*audiograph.load().classes, "warbler")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_and_keys_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], anchor
    keys = re.findall(r"[` ]((?:data|audio|encoder|edges|model|loss|augment|train)\.\w+)=", text_of(page))
    assert set(keys) <= set(fields_of(Recipe))
