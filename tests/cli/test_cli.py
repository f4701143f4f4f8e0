import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support.jobs import VIDRAY, run_cli, write_without_ray
from support.stores import free_ports

import vidray
from vidray.cli import main
from vidray.video.cuda.device import EXTRAS, extra_lacks


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--strid 2", "did you mean --stride"),
        ("--stride 0", "--stride takes a whole number from 1"),
        ("--size 10xx", "--size takes"),
        ("--fps 8 --stride 2", "--fps and --stride cannot"),
        ("--crop 300", "--crop 300x300 is larger than --size 224x224"),
        ("--mean -0.5,0,0", "--mean cannot be stored in --dtype uint8"),
        ("--seed 1", "--seed needs --clips-per-video"),
        ("--short-side 9 --size 9", "--short-side and --size"),
        ("--size 16000 --sequence-length 100", "the limit is 8 GiB"),
        ("--fps 0.000000001 --audio 16000", "a clip's sound of 16,000,000,000 s would take"),
        ("--root /data", "--root applies to lists"),
        ("--storage-option hunter22", "takes KEY=VALUE$"),
        ("nothing/*.mp4", "nothing matches .*nothing/"),
        ("nosuch://bucket/a", "cannot use nosuch://bucket/a"),
    ],
)
def test_bad_usage_gets_one_line_before_ray_starts(flags, message, folder, tmp_path, capsys):
    assert main(["run", str(folder), "--output", str(tmp_path / "out"), *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert not (tmp_path / "out").exists()


def test_an_address_where_nothing_listens_is_named(folder, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    result = run_cli("run", folder, "--output", tmp_path, "--address", address)
    assert result.returncode == 1
    assert result.stderr.startswith(f"vidray: cannot reach Ray at {address}")


@pytest.mark.ray
def test_a_local_ray_that_stays_starts_no_dashboard():
    code = """import psutil, vidray.ray_backend.cluster
with vidray.ray_backend.cluster.connect(None, stay=True):
    print(*(" ".join(child.cmdline()[:3]) for child in psutil.Process().children(recursive=True)))"""
    children = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "raylet" in children
    assert "/dashboard.py" not in children


@pytest.mark.ray
def test_a_ray_without_the_private_parts_runs_the_job_from_a_home_that_asks_no_cloud(folder, tmp_path):
    code = f"""import os, pathlib, psutil, ray, vidray, vidray.ray_backend.cluster
vidray.ray_backend.private._find = lambda path: None
with vidray.ray_backend.cluster.connect(None):
    (head,) = [child for child in psutil.Process().children() if "/dashboard.py" in " ".join(child.cmdline())]
    home = head.environ()["HOME"]
    assert home != os.environ["HOME"] and pathlib.Path(home, "ray_bootstrap_config.yaml").exists()
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == os.environ["HOME"]
    vidray.materialize({str(folder / "cat")!r}, {str(tmp_path)!r}, size=8, device="cpu", actors=1)"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert "3 ok" in result.stdout, result.stderr


def test_a_misspelt_keyword_gets_a_suggestion(folder, tmp_path):
    with pytest.raises(vidray.UsageError, match="did you mean sequence_length"):
        vidray.materialize(folder, tmp_path, sequence_len=4)


def test_gpu_without_one_fails_at_once(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_cli("run", folder, "--output", tmp_path, "--device", "gpu")
    assert result.returncode == 2
    assert re.fullmatch("vidray: --device gpu cannot be used: .*\n", result.stderr)


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_folder_of_other_files_is_never_written_to(flags, folder, tmp_path, capsys):
    shutil.copytree(folder, tmp_path / "videos")
    assert main(["run", str(folder), "--output", str(tmp_path), *flags]) == 2
    assert "holds other files" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["videos"]


def test_a_dry_run_predicts_the_job(folder, tmp_path, capsys):
    flags = ["--output", str(tmp_path / "out"), "--size", "64x32", "--stride", "2"]
    assert main(["run", str(folder), *flags, "--dry-run"]) == 0
    predicted = capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    write_without_ray(folder, tmp_path / "out", size="64x32", stride=2)
    assert main(["info", str(tmp_path / "out")]) == 0
    actual = capsys.readouterr().out
    for text in (
        "9 clips",
        "2.4 MB",
        "72.7% of the stored frames",
        "stretching changes the aspect of 6",
        "not a video",
    ):
        assert text in predicted
        assert text in actual
    assert "[16, 32, 64, 3]" in predicted


def test_a_dry_run_warns_of_a_small_disk_and_takes_a_leading_dash(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / "dog/5.mp4", "-v.mp4")
    assert main(["run", "-v.mp4", "--dry-run", "--size", "9000", "--clips-per-video", "900000"]) == 0
    assert re.search("warning .* is still to be written", capsys.readouterr().out)


def test_info_on_finished_and_unfinished_jobs(folder, tmp_path, capsys):
    write_without_ray(folder, tmp_path, size=8, clips_per_video=1, seed=0, antialias=False)
    assert main(["info", str(tmp_path)]) == 0
    assert re.search("seed=0 .*antialias=False", capsys.readouterr().out)
    assert main(["info", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["complete"]
    assert facts["totals"]["ok"] == 6
    assert facts["failures"] == {"not a video": 1}
    (tmp_path / "dataset.json").unlink()
    (tmp_path / "_job/done/00000.json").unlink()
    assert main(["info", str(tmp_path)]) == 0
    assert "Unfinished: 5 of 7 videos" in capsys.readouterr().out
    assert main(["verify", str(tmp_path)]) == 1
    with pytest.raises(vidray.DatasetError, match="is unfinished"):
        vidray.open(tmp_path)


def test_doctor_decodes_or_names_the_fix(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_cli("doctor")
    expected = ["Fix: ", "will run on the CPU"] if device == "cpu" else ["NVDEC engines", "NVDEC: a one-second"]
    assert result.returncode == 0
    assert all(text in result.stdout for text in expected)
    assert "FAILED" not in result.stdout


@pytest.mark.parametrize(
    ("cuda_version", "capability", "finding"),
    [
        (13000, (9, 0), ""),
        (13000, (7, 0), "Turing card or later (install vidray with the extra [cuda12] in its place)"),
        (12040, (8, 6), "needs driver 580"),
        (12000, (8, 6), "too old ([cuda12] needs driver 530"),
    ],
)
def test_an_extra_that_is_too_new_for_the_machine_is_named(cuda_version, capability, finding):
    lacks = extra_lacks(True, [EXTRAS[0]], cuda_version, capability)
    assert [finding in str(lack) and lack.is_fault for lack in lacks] == [True] * bool(finding)


def test_a_reader_that_has_left_costs_no_file_and_no_traceback(folder, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*VIDRAY, "shots", folder / "cat/0.mp4", "--output", tmp_path / "shots.html", "--device", "cpu"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, "")
    assert (tmp_path / "shots.html").exists()
