import os
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import REPOSITORY


def test_the_wheel_runs_elsewhere_and_nothing_is_written_inside_it(demo, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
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
