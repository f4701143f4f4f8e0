"""The package as users get it, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support.jobs import ROOT

import vidray


@pytest.mark.ray
def test_a_wheel_built_from_a_git_url_runs_the_demo(tmp_path):
    def run(*command, cwd=tmp_path, **options):
        return subprocess.run(
            list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, **options
        )

    clone, site = tmp_path / "clone", tmp_path / "site"
    shutil.copytree(ROOT / "vidray", clone / "vidray")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    for arguments in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        run("git", *arguments.split(), cwd=clone)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "wheel", *offline, f"git+file://{clone}")
    run(*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl"))
    assert all((site / "vidray" / name).exists() for name in ("video/cuda/resize.cu", "py.typed", "__init__.pyi"))

    env = {**os.environ, "PYTHONPATH": os.environ["PYTHONPATH"].replace(str(ROOT), str(site))}
    assert str(site) in run(sys.executable, "-c", "import vidray; print(vidray.__file__)", env=env).stdout
    assert vidray.__version__ in run(site / "bin/vidray", "--version", env=env).stdout
    (tmp_path / "alone/jobs").mkdir(parents=True)
    demo = shutil.copy(ROOT / "jobs/demo.py", tmp_path / "alone/jobs")  # in the checkout, it would use that
    assert "[32 36 40 44 48 -1 -1 -1]" in run(sys.executable, demo, env=env).stdout
    assert "data:image/jpeg" in (tmp_path / "demo/preview.html").read_text()


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("plan/units.py", "from ..job import driver"),
        ("extract/events.py", "from . import stream"),
        ("job/resume.py", "import ray"),
        ("inputs/text.py", "import fsspec"),
    ],
)
def test_the_linter_refuses_an_import_across_the_layers(module, line, tmp_path):
    shutil.copytree(ROOT / "vidray", tmp_path / "vidray")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "vidray" / module).open("a") as file:
        file.write(line)
    command = [sys.executable, "-c", "from importlinter.cli import lint_imports_command as lint; lint()", "--no-cache"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"vidray.{module.partition('/')[0]}" in result.stdout.partition("Broken")[2]
