"""The package as users get it, outside the checkout."""

import os
import shutil
import subprocess
import sys

from support.jobs import ROOT


def test_a_wheel_built_from_a_git_url_runs_the_job_and_the_preview(folder, tmp_path):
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
    assert (site / "vidray/video/resize.cu").exists()

    env = {**os.environ, "PYTHONPATH": os.environ["PYTHONPATH"].replace(str(ROOT), str(site))}
    assert str(site) in run(sys.executable, "-c", "import vidray; print(vidray.__file__)", env=env).stdout
    assert "6 ok" in run(site / "bin/vidray", "run", folder, "--output", "out", "--size", "32", env=env).stdout
    run(site / "bin/vidray", "preview", "out", "--output", "page.html", env=env)
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text()
