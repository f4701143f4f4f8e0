"""The cores that a process really has, and the modules that its workers import."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.jobs import ROOT

from vidray import machine


@pytest.fixture
def host(tmp_path, monkeypatch):
    """192 cores, and host(groups, files) lays out its control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(192))
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_GROUPS_ROOT", tmp_path)

    def lay_out(groups, files):
        for name, text in {"own": groups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return lay_out


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "800000 100000"}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 192),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        (
            "4:cpu,cpuacct:/box",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 192),
    ],
)
def test_a_quota_is_honoured(groups, files, cores, host):
    host(groups, files)
    assert machine.usable_cores() == cores


SLURM = {"SLURM_STEP_TASKS_PER_NODE": "8(x2),4", "SLURM_CPUS_ON_NODE": "64"}


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        ({}, 192),
        ({"LOCAL_WORLD_SIZE": "8", "LOCAL_RANK": "0", "WORLD_SIZE": "16"}, 24),
        ({"LOCAL_RANK": "0", "WORLD_SIZE": "16"}, 48),  # Lightning, with four GPUs here
        ({"LOCAL_RANK": "0", "WORLD_SIZE": "2"}, 96),
        (SLURM | {"SLURM_NODEID": "1"}, 8),
        (SLURM | {"SLURM_NODEID": "2", "LOCAL_RANK": "0", "WORLD_SIZE": "20"}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "LOCAL_WORLD_SIZE": "4"}, 48),
    ],
)
def test_the_ranks_of_a_node_share_its_cores(variables, share, host, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 4)))
    assert machine.share_of_cores() == share


def test_an_installed_backport_does_not_shadow_pythons_own_module_in_a_worker(folder, tmp_path):
    site = tmp_path / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    shutil.copytree(ROOT / "vidray", site / "vidray")
    (site / "dataclasses.py").write_text("raise ImportError('the backport')")
    (site / "others.pth").write_text("\n".join(path for path in sys.path if path and path != str(ROOT)))
    code = f"import vidray; print(vidray.__file__, vidray.probe({str(folder / 'cat/0.mp4')!r})['status'][0])"
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        [tmp_path / "bin/python", "-c", code], env=variables, cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.split() == [str(site / "vidray/__init__.py"), "ok"], result.stderr
