"""Where videos come from, and whose fault it is when one does not come."""

import os
import shutil
import signal
import threading
import time

import pytest
from support.jobs import content, write_without_ray
from support.stores import answering
from support.videos import encode, numbers_in

import vidray
from vidray.extract import decoding
from vidray.storage.location import Storage


def test_a_retry_keeps_the_clips_of_an_address_that_has_gone(folder, tmp_path):
    files = {"/a.mp4": (folder / "cat/1.mp4").read_bytes()}
    with answering(lambda path: (200, files[path]) if path in files else (404, b"")) as web:
        inputs = [f"{web}/a.mp4", f"{web}/b.mp4"]
        write_without_ray(inputs, tmp_path, size=32, one_unit=True)
        files["/b.mp4"] = files.pop("/a.mp4")
        dataset = write_without_ray(inputs, tmp_path, size=32, retry_failed=True)
    assert dataset.videos["num_clips"].to_pylist() == [2, 2]
    assert numbers_in(dataset[0].frames) == list(range(16))


def test_only_a_signature_may_change(folder, tmp_path):
    with answering(lambda _: (200, (folder / "cat/0.mp4").read_bytes())) as web:
        first = content(write_without_ray(f"{web}/get?id=1&X-Amz-Signature=a", tmp_path, size=8))
        assert content(write_without_ray(f"{web}/get?X-Amz-Signature=b&id=1", tmp_path, size=8)) == first
        with pytest.raises(vidray.UsageError, match="the query of video 0"):
            write_without_ray(f"{web}/get?id=2&X-Amz-Signature=a", tmp_path, size=8)


def test_retry_after_is_obeyed(folder):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return (429, b"", ("Retry-After", "1")) if len(times) == 1 else (200, (folder / "cat/0.mp4").read_bytes())

    with answering(answer) as web:
        assert next(vidray.read_video(f"{web}/a.mp4", device="cpu")).num_real_frames == 10
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("code", ["AccessDenied", "InvalidObjectState", "InvalidAccessKeyId"])
def test_one_bad_entry_is_a_row_and_refused_keys_stop_the_job(code, folder, tmp_path):
    (tmp_path / "l.txt").write_text(f"{folder}/cat/0.mp4\nnosuch://a.mp4\ns3://bucket/a.mp4\n")
    with answering(lambda _: (403, f"<Error><Code>{code}</Code></Error>".encode())) as store:
        options = {"size": 8, "storage_option": {"s3": {"key": "k", "secret": "s", "endpoint_url": store}}}
        if code == "InvalidAccessKeyId":
            with pytest.raises(vidray.JobError, match="refused the credentials"):
                write_without_ray(tmp_path / "l.txt", tmp_path / "out", **options)
            return
        errors = write_without_ray(tmp_path / "l.txt", tmp_path / "out", **options).videos["error"].to_pylist()
    assert [error and error.partition(":")[0][:14] for error in errors] == [None, "unknown scheme", "forbidden, arc"]


@pytest.mark.parametrize(
    "uri", ["zip://**/*.mp4::{}.zip", "tar://**/*.mp4::{}.tar", "simplecache::zip://*/*.mp4::{}.zip"]
)
def test_archives(uri, folder, tmp_path):
    shutil.make_archive(tmp_path / "v", uri[-3:], folder, "cat")
    dataset = write_without_ray(uri.format(tmp_path / "v"), tmp_path / "out", size=32, label_from_folder=True)
    assert dataset.videos["num_frames"].to_pylist() == [10, 20, 30]
    assert dataset.classes == ["cat"]


def test_ftp(folder, tmp_path):
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    (users := DummyAuthorizer()).add_user("me", "hidden-word", str(folder))
    server, stop = FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), {"authorizer": users})), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    try:
        dataset = write_without_ray(f"ftp://me:hidden-word@127.0.0.1:{server.address[1]}/cat", tmp_path, size=8)
    finally:
        stop.set()
        thread.join()
    assert dataset.videos["num_frames"].to_pylist() == [10, 20, 30]
    assert "hidden" not in str(dataset.videos["source"])


def test_storage_options_reach_a_protocols_aliases(s3):
    assert Storage({"s3": s3.options()}).locate("s3a://bucket/ready").read() == b"yes"


def test_a_bug_is_called_one_and_shown_once(folder, tmp_path, monkeypatch, capsys, no_internal_errors):
    select = decoding.select
    monkeypatch.setattr(
        decoding, "select", lambda video, *rest: select(video, *rest) if len(video.timeline) > 30 else len(0)
    )
    dataset = write_without_ray(folder, tmp_path, size=8, quiet=False)
    said = capsys.readouterr()
    assert dataset.videos["error"][0].as_py().startswith("internal error in vidray: TypeError")
    assert len(dataset)
    assert "3 failed: internal error in vidray" in said.out
    assert said.err.count("with this traceback") == 1
    assert len(no_internal_errors) == 3
    no_internal_errors.clear()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_read_can_read(tmp_path):
    from vidray.video.demux import container

    video = encode(tmp_path / "a.mp4")
    with container._demux_turn:  # as a thread that is in the middle of a burst holds it
        if not (child := os.fork()):
            signal.alarm(20)
            try:
                os._exit(next(vidray.read_video(video, size=8, device="cpu")).num_real_frames)
            finally:
                os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 16
