"""Inputs, lists and output on a real S3 server."""

from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.jobs import content, run_cli, write_without_ray
from support.stores import KEY, SECRET, free_ports, serving, unreliable

import vidray
from vidray.cli import main
from vidray.storage import location

OPTIONS = {"size": 200, "sequence_length": 8, "batch_size": 4, "shard_size": "40MB", "step": 2}


@pytest.fixture(scope="module")
def uploaded(s3, folder):
    s3.fs.put(f"{folder}/", "bucket/videos/", recursive=True)
    s3.fs.pipe_file("bucket/lists/all.txt", b"../videos/dog/5.mp4 1\n../videos/absent.mp4 2\n../videos/dog/4.mp4 3\n")
    return ["s3://bucket/videos", "s3://bucket/lists/all.txt", "s3://bucket/videos/c*/[01].mp4"]


@pytest.mark.ray
def test_an_unreliable_store_changes_nothing(s3, uploaded, tmp_path):
    expected = write_without_ray(uploaded, tmp_path, storage_option=s3.options(), **OPTIONS)
    assert expected.videos["num_frames"].to_pylist() == [10, 20, 30, 40, 50, 60, None, 60, None, 50, 10, 20]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()] + ["--actors=1"]
    with unreliable(s3.port) as (port, harm):
        result = run_cli(
            "run", *uploaded, "--output", "s3://bucket/shaky", "--device", "cpu", *flags, env=s3.variables(port)
        )
        assert result.returncode == 0, result.stderr
        remote = vidray.open("s3://bucket/shaky", storage_option=s3.options(port))
        for batch, local in zip(remote.batches(16, shuffle=True), expected.batches(16, shuffle=True), strict=True):
            assert np.array_equal(batch.frames, local.frames)
    assert {"503", "cut"} <= set(harm)
    assert content(vidray.open("s3://bucket/shaky", storage_option=s3.options())) == content(expected)
    options = [f"--storage-option={name}={value}" for name, value in s3.options().items()]
    assert main(["verify", "s3://bucket/shaky", *options]) == 0
    stored = b"".join(s3.fs.cat([path for path in s3.fs.find("bucket/shaky") if "/tensors/" not in path]).values())
    assert SECRET.encode() not in stored
    assert SECRET not in result.stdout + result.stderr


def test_workers_of_a_data_loader_read_remote_shards(s3, folder):
    import torch

    dataset = write_without_ray(folder / "cat", "s3://bucket/loader", storage_option=s3.options(), size=16)
    expected = [clip.frames for clip in dataset]
    loader = torch.utils.data.DataLoader(
        dataset.to_torch(), None, num_workers=2, multiprocessing_context="fork", timeout=90
    )
    assert np.array_equal([item["frames"].numpy() for item in loader], expected)


def test_a_stores_fault_stops_the_job_and_blames_no_video(s3, uploaded, tmp_path, monkeypatch):
    monkeypatch.setattr(location, "_PATIENCE_SECONDS", 0)
    (tmp_path / "list.txt").write_text("s3://bucket/videos/cat/0.mp4\n")
    unreachable = {**s3.options(*free_ports(1)), "config_kwargs": {"retries": {"total_max_attempts": 1}}}
    faults = {"Could not connect": unreachable}
    if s3.checks_credentials:
        faults["refused the credentials"] = {**s3.options(), "secret": "another-secret"}
    for message, options in faults.items():
        with pytest.raises(vidray.JobError, match=message):
            write_without_ray(tmp_path / "list.txt", tmp_path / "out", storage_option=options)
        assert not list(tmp_path.glob("out/videos/*"))


def test_signed_addresses_work_and_their_queries_are_not_kept(folder, tmp_path):
    class Signed(SimpleHTTPRequestHandler):
        def do_GET(self):
            super().do_GET() if self.path.endswith("?Signature=top%2Fsecret") else self.send_error(403)

    with serving(partial(Signed, directory=folder)) as port:
        names = [
            "cat/0.mp4?Signature=top%2Fsecret",
            "absent.mp4?Signature=top%2Fsecret",
            "cat/1.mp4?Signature=oldsecret",
        ]
        rows = [f"http://127.0.0.1:{port}/{name},http://127.0.0.1:{port}/{name}\n" for name in names]
        (tmp_path / "list.csv").write_text("url,poster\n" + "".join(rows))
        dataset = write_without_ray(tmp_path / "list.csv", tmp_path / "out", size=8)
    videos = dataset.videos.to_pylist()
    assert [row["status"] for row in videos] == ["ok", "failed", "failed"]
    assert "403" in videos[2]["error"]
    assert videos[0]["source"] == videos[0]["extra"]["poster"] == f"http://127.0.0.1:{port}/cat/0.mp4"

    tables = [pq.read_table(path).to_pylist() for path in tmp_path.glob("out/**/*.parquet")]
    assert "secret" not in str(tables) + "".join(path.read_text() for path in tmp_path.glob("out/**/*.json"))


def test_a_job_outlives_the_drivers_temporary_keys_where_the_node_has_its_own(s3, uploaded, tmp_path, monkeypatch):
    if not s3.checks_credentials:
        pytest.skip("moto accepts any key")
    expired = {"AWS_ACCESS_KEY_ID": "expired", "AWS_SECRET_ACCESS_KEY": "expired", "AWS_SESSION_TOKEN": "expired"}
    for name, value in {**expired, "AWS_ENDPOINT_URL": s3.options()["endpoint_url"]}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(vidray.JobError, match="refused the credentials"):
        write_without_ray("s3://bucket/videos/cat", "s3://bucket/outlived", size=8)
    (tmp_path / "keys").write_text(f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    assert len(write_without_ray("s3://bucket/videos/cat", "s3://bucket/outlived", size=8)) == 5
