import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from helpers import REPOSITORY, read_csv, write_audio
from packaging.requirements import Requirement

from audiograph.datasets.demo import synthesise
from audiograph.inference.predictor import Predictor
from audiograph.models.onnx_export import export_onnx
from audiograph.models.spec import checkpoint_path


def unpack_wheel(project, folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=project, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")


def test_the_wheel_runs_elsewhere_and_nothing_is_written_inside_it(demo, tmp_path):
    unpack_wheel(REPOSITORY, tmp_path)
    installed = set(Path("site").rglob("*"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PYTHONDONTWRITEBYTECODE": "1"}

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True)

    found = python("-c", "from audiograph.runtime.files import bundled; print(bundled('recipes'))").stdout
    assert Path(found.strip()) == tmp_path / "site/audiograph/recipes"
    python("-m", "audiograph.train", "recipe=demo", "folds=1", "train.epochs=1", "out=run")
    predicted = python("-X", "importtime", "-m", "audiograph.predict", f"input={demo / 'new'}", "device=cpu")
    assert len(predicted.stdout.splitlines()) == 11 and "torch" not in predicted.stderr
    assert Path("run/report.html").exists() and set(Path("site").rglob("*")) == installed


def dependencies(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]


def link_with_requirements(requirement, site, seen):
    """Put an installed distribution into `site`, with those that it needs."""
    needed = Requirement(requirement)
    if needed.name in seen or (needed.marker and not needed.marker.evaluate({"extra": ""})):
        return
    seen.add(needed.name)
    found = distribution(needed.name)
    for file in found.files:
        if file.parts[0] not in ("..", "__pycache__") and not (site / file.parts[0]).exists():
            (site / file.parts[0]).symlink_to(found.locate_file(file.parts[0]))
    for inner in found.requires or ():
        link_with_requirements(inner, site, seen)


def test_the_small_install_predicts_and_searches_with_only_its_own_packages(demo, checkpoint, tmp_path):
    small, site = dependencies(REPOSITORY / "deploy"), tmp_path / "site"
    assert set(small) < set(dependencies(REPOSITORY))
    unpack_wheel(REPOSITORY / "deploy", tmp_path)
    seen = set()
    for requirement in small:
        link_with_requirements(requirement, site, seen)
    assert not seen & {"torch", "scipy", "matplotlib"}

    def audiograph(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        line = [sys.executable, "-S", "-m", "audiograph", *arguments]  # -S hides all else that is installed
        return subprocess.run(line, env=environment, capture_output=True, text=True)

    assert "search" in audiograph("--help").stdout
    shutil.copytree(demo / "new", "card")
    write_audio("card/20240501_053000.mp3", synthesise("siren", 99))
    survey = ("mode=windows", "threshold=0", "clock=true", "snippets=cut", "summary=a.html", "out=a.csv")
    predicted = audiograph("predict", "input=card", *survey)
    assert predicted.returncode == 0 and len(read_csv("a.csv")) == 11 and Path("a.html").exists(), predicted.stderr
    model = checkpoint_path(None).with_suffix(".onnx")
    if "nodes" not in Predictor(model, "cpu").engine.outputs:  # an export of format 1
        export_onnx(checkpoint, model := Path("alone.onnx"))
    searched = audiograph("search", "query=card/siren_1.wav", "input=card", f"checkpoint={model}")
    assert searched.stdout.splitlines()[1].startswith("siren_1.wav"), searched.stderr
    shutil.copy(checkpoint, "plain.safetensors")
    for arguments in (("predict", "input=card", "checkpoint=plain.safetensors"), ("train", "recipe=demo")):
        refused = audiograph(*arguments)
        assert (refused.returncode, refused.stderr.splitlines()[-1][-13:]) == (2, "pip install ."), refused.stderr
