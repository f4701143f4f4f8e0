"""The loader's samples, epochs and workers."""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.jobs import ROOT, assert_session_ends, poisoned_environment, started
from support.stores import counting, free_ports
from support.videos import encode, numbers_in

import vidray
from vidray.loader.dispatcher import Dispatcher
from vidray.worker.process_pool import ProcessPool

AUGMENTED = {"shuffle": True, "jitter": True, "augment": [vidray.RandomResizedCrop(), vidray.RandomFlip()]}
pytestmark = pytest.mark.filterwarnings("ignore:.*broken.mp4")


def loader_of(inputs, batch_size=4, **options):
    usual = {"size": 32, "arrays": "numpy", "device": "cpu", "workers": 1}
    length = {} if "frames_per_video" in options else {"sequence_length": 4}
    return vidray.Loader(inputs, batch_size, **usual | length | options)


def as_bytes(batches):
    return [pickle.dumps({name: np.asarray(value).tolist() for name, value in vars(b).items()}) for b in batches]


def workers():
    return [child for child in psutil.Process().children() if "vidray.worker.pool_process" in child.cmdline()]


@pytest.mark.parametrize(
    ("sampling", "pixels"),
    [
        (AUGMENTED | {"stride": 3, "clips_per_video": 2}, {}),
        (AUGMENTED | {"augment": [vidray.RandomCrop((40, 60))], "fps": 10}, {"layout": "CTHW", "dtype": "float32"}),
        ({"augment": [vidray.ThreeCrop(), vidray.RandomFlip(1)], "frames_per_video": 3}, {"layout": "TCHW"}),
    ],
)
def test_read_video_gives_every_sample_again(sampling, pixels, folder, kind, device):
    inputs = [folder / "cat", kind("hevc.mp4"), kind("turned_90.mp4"), kind("vp9.webm")]
    layout = pixels.get("layout", "THWC")
    with loader_of(inputs, device=device, workers=2, **sampling, **pixels) as loader:
        batches = list(loader)
    assert len(batches) == len(loader)
    assert not loader.failures
    for batch in batches:
        for index, numbers in enumerate(batch.frame_numbers):
            shown = np.maximum.accumulate(numbers)  # padding repeats the last frame
            options = {"roi": batch.boxes[index], "size": 32, "device": device, **pixels}
            (clip,) = vidray.read_video(batch.sources[index], frame_numbers=shown, **options)
            expected = np.flip(clip.frames, layout.index("W")) if batch.flipped[index] else clip.frames
            assert np.abs(batch.frames[index].astype(float) - expected).max() <= 1
            assert np.array_equal(batch.timestamps[index][numbers >= 0], clip.timestamps[numbers >= 0])


def test_without_jitter_the_frames_are_the_jobs_own(folder):
    options = {"stride": 5, "clips_per_video": 3, "pad": "zeros", "size": (64, 48), "sequence_length": 4}
    with loader_of(folder / "cat", 9, label_from_folder=True, **options) as loader:
        (batch,) = loader
    clips = [clip for path in sorted(folder.glob("cat/*")) for clip in vidray.read_video(path, device="cpu", **options)]
    assert np.array_equal(batch.frames, [clip.frames for clip in clips])
    assert batch.frame_numbers.tolist() == [clip.frame_numbers.tolist() for clip in clips]
    assert batch.views.tolist() == [0, 1, 2] * 3
    assert batch.labels == ["cat"] * 9
    assert loader.classes == ["cat"]


def test_jitter_reaches_every_start_and_keeps_to_each_part(folder):
    with loader_of(folder / "cat/0.mp4", 120, stride=2, clips_per_video=120, jitter=True, size=8) as loader:
        assert set(next(iter(loader)).frame_numbers[:, 0]) == {0, 1, 2, 3}
    with loader_of([folder / "cat/1.mp4"] * 60, 60, frames_per_video=4, jitter=True, size=8) as loader:
        numbers = next(iter(loader)).frame_numbers
    assert [set(part) for part in numbers.T] == [set(range(first, first + 5)) for first in (0, 5, 10, 15)]


def test_workers_change_nothing_and_a_resumed_loader_goes_on_with_the_same_batches(folder):
    with loader_of(folder, 3, clips_per_video=2, **AUGMENTED) as loader:
        first, second = as_bytes(loader), as_bytes(loader)
    assert first != second
    with loader_of(folder, 3, clips_per_video=2, workers=3, **AUGMENTED) as loader:
        states = [loader.state_dict() for _ in loader]
        for step in (2, len(first)):
            loader.load_state_dict(states[step - 1])
            assert as_bytes(loader) == (first[step:] or second)
        loader.load_state_dict(states[1])
        loader.set_epoch(0)
        assert as_bytes(loader) == first[2:]
        loader.load_state_dict(states[1])
        loader.sampler.set_epoch(1)
        assert as_bytes(loader) == second
        with pytest.raises(vidray.UsageError, match="seed=0"):
            loader_of(folder, 3, clips_per_video=2, seed=1, **AUGMENTED).load_state_dict(states[0])


def test_a_loader_that_is_ahead_says_so_to_its_workers_and_gives_the_same_batches(folder, device, monkeypatch):
    have_time = []
    add = Dispatcher.add
    monkeypatch.setattr(
        Dispatcher, "add", lambda dispatcher, request: (have_time.append(request.has_time), add(dispatcher, request))
    )
    with loader_of(folder / "cat", clips_per_video=40, device=device, **AUGMENTED) as loader:
        hurried = as_bytes(loader)
        assert not have_time[0]
        have_time.clear()
        loader.set_epoch(0)
        unhurried = as_bytes(time.sleep(0.1) or batch for batch in loader)
    assert any(have_time)
    assert unhurried == hurried


def test_what_piled_up_behind_a_slow_sample_does_not_count_as_being_ahead(folder, monkeypatch):
    slow_position, held, have_time = 32, [], {}
    add, answers = Dispatcher.add, ProcessPool.answers

    def with_one_late(pool, timeout_seconds):
        for position, answer in answers(pool, timeout_seconds):
            if position == slow_position:
                held.append((position, answer))
            else:
                yield position, answer
        if held and not pool.backlog(0) and is_waiting.is_set():
            time.sleep(0.2)
            have_time.clear()
            yield held.pop()

    def noting(dispatcher, request):
        have_time[request.position] = request.has_time
        add(dispatcher, request)

    is_waiting = threading.Event()
    monkeypatch.setattr(ProcessPool, "answers", with_one_late)
    monkeypatch.setattr(Dispatcher, "add", noting)
    with loader_of(folder / "cat", clips_per_video=24, **AUGMENTED) as loader:
        for step, _ in enumerate(loader, 1):
            if 4 * step == slow_position:
                is_waiting.set()
    assert list(have_time.values())[:4] == [False] * 4


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_ranks_share_out_every_sample_once_in_equal_steps(ranks, folder):
    seen, steps = Counter(), set()
    for rank in range(ranks):
        with loader_of(folder, 2, clips_per_video=2, shard_id=rank, num_shards=ranks, size=8, **AUGMENTED) as loader:
            batches = list(loader)
        steps.add(len(batches))
        seen.update(
            (video_id, view)
            for batch in batches
            for video_id, view in zip(batch.video_ids[~batch.is_padding], batch.views[~batch.is_padding], strict=True)
        )
    assert len(steps) == 1
    assert seen == Counter((video_id, view) for video_id in range(6) for view in range(2))


def test_a_bad_video_is_marked_and_named_once(folder):
    good, bad = folder / "cat/0.mp4", folder / "dog/broken.mp4"
    with loader_of([bad, good, bad, bad], 2, label_from_folder=True) as loader, pytest.warns() as caught:
        mixed, blank = loader
        list(loader)
    assert len(caught) == 1
    assert str(bad) in str(caught[0].message)
    assert "HTML" in loader.failures[str(bad)]
    assert caught[0].filename == __file__
    assert mixed.is_padding.tolist() == [True, False]
    assert mixed.sources == [str(good)] * 2
    assert np.array_equal(*mixed.frames)
    assert mixed.frames.any()
    assert blank.is_padding.all()
    assert blank.label_ids.tolist() == [-1, -1]
    assert not blank.frames.any()
    with pytest.raises(vidray.JobError, match=r"all of the loader's videos failed.*HTML"):
        next(iter(loader_of([bad] * 200)))
    with pytest.raises(vidray.JobError, match="more than 1 videos failed"):
        list(loader_of([good, bad, bad], max_failures=1))
    assert not workers()


def test_a_video_that_freezes_its_workers_interpreter_is_named(folder, tmp_path, monkeypatch):
    good = folder / "cat/1.mp4"
    (tmp_path / "a.mp4").write_bytes(good.read_bytes() + b"FROZE")
    monkeypatch.setenv("PYTHONPATH", poisoned_environment()["PYTHONPATH"])
    with (
        loader_of([good, tmp_path / "a.mp4"], 2, video_timeout=2) as loader,
        pytest.warns(match="a.mp4: crashed or froze"),
    ):
        (batch,) = loader
    assert batch.is_padding.tolist() == [False, True]


def test_a_video_that_crashes_or_hangs_its_worker_is_named(folder, tmp_path, monkeypatch):
    good = folder / "cat/1.mp4"
    for word in ("CRASH", "SLEEP"):
        (tmp_path / f"{word}.mp4").write_bytes(good.read_bytes() + word.encode())
    monkeypatch.setenv("PYTHONPATH", poisoned_environment()["PYTHONPATH"])
    inputs = [good, tmp_path / "CRASH.mp4", good, tmp_path / "SLEEP.mp4", good]
    with loader_of(inputs, 5, video_timeout=2) as loader, warnings.catch_warnings(action="ignore"):
        (batch,) = loader
    assert batch.is_padding.tolist() == [False, True, False, True, False]
    assert sorted(loader.failures) == [str(inputs[1]), str(inputs[3])]


def test_a_changed_file_is_noticed_and_a_held_batch_stays(tmp_path):
    path = encode(tmp_path / "a.mp4", frames=8)
    with loader_of(path, 1, size=64, frames_per_video=2) as loader:
        (before,) = loader
        encode(path, frames=20, first=100)
        (after,) = loader
    assert numbers_in(before.frames[0]) == [0, 7]
    assert numbers_in(after.frames[0]) == [100, 119]


def test_a_later_epoch_fetches_only_the_packets_that_it_needs(s3, tmp_path):
    noise = np.random.default_rng(0)
    encode(tmp_path / "a.mkv", frames=300, draw=lambda _: noise.integers(0, 256, (160, 192, 3), np.uint8))
    s3.fs.put_file(str(tmp_path / "a.mkv"), "bucket/loader/a.mkv")
    with counting(s3.port) as (port, fetched):
        with loader_of("s3://bucket/loader/a.mkv", 1, storage_option=s3.options(port)) as loader:
            (first,) = loader
            scanned = sum(fetched)
            (second,) = loader
        assert scanned >= (tmp_path / "a.mkv").stat().st_size > 4 * (sum(fetched) - scanned)
    assert np.array_equal(first.frames, second.frames)


def test_workers_outlive_a_loop_that_breaks_off_and_the_next_loop_is_whole(folder, device):
    with loader_of(folder / "cat", 2, clips_per_video=20, device=device, **AUGMENTED) as loader:
        _, second = as_bytes(loader), as_bytes(loader)
        first_workers = workers()
        loader.set_epoch(0)
        iter(loader)  # as Lightning does; it begins nothing
        for _ in loader:
            break
        assert loader.state_dict()["step"] == 1
        assert as_bytes(loader) == second
        assert workers() == first_workers


def test_dropping_or_closing_a_loader_leaves_nothing_running_and_epochs_leak_nothing(folder):
    def open_files():
        """By what they are and not by their count, since an earlier test's connections may close meanwhile."""
        return Counter(os.path.realpath(path) for path in Path("/proc/self/fd").iterdir() if path.exists())

    before = open_files()
    for _ in loader_of(folder / "cat", 1, workers=2):
        assert len(workers()) == 2
        break
    assert not workers()
    assert not open_files() - before
    loader = loader_of(folder / "cat", 1, workers=2)
    files = []
    for _ in range(6):
        list(loader)
        files.append((open_files(), [process.num_fds() for process in workers()]))
    assert not files[-1][0] - files[1][0]
    assert files[-1][1] == files[1][1]
    loader.close()
    assert not workers()
    assert not open_files() - before


def test_ctrl_c_ends_the_workers(folder):
    code = f"""import itertools, signal, vidray
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
for _ in itertools.chain.from_iterable(itertools.repeat(vidray.Loader({str(folder / "cat")!r}, 1, workers=2))):
    print(flush=True)"""
    with started([sys.executable, "-c", code]) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1].count("Traceback") == 1
        assert_session_ends(process.pid)


def test_torch_gets_tensors_on_the_frames_device_with_sound(folder, device):
    import torch

    with loader_of(folder / "cat", 3, arrays=None, device=device, fps=8, audio=8000) as loader:
        (batch,) = loader
    with loader_of(folder / "cat", 3, device=device, fps=8) as loader:
        assert np.array_equal(batch.frames.cpu(), next(iter(loader)).frames)
    assert {array.is_cuda for array in (batch.frames, batch.label_ids, batch.is_padding)} == {device == "gpu"}
    assert all(map(torch.is_tensor, (batch.boxes, batch.views, batch.flipped, batch.frame_numbers, batch.video_ids)))
    assert batch.fields["audio"].shape == (3, 1, 4000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pad": "drop"}, "pad='drop'"),
        ({"split_shots": True}, "does not apply here"),
        ({"augment": [vidray.ThreeCrop(), vidray.RandomCrop()]}, "at most one"),
        ({"augment": [vidray.ThreeCrop]}, "at most one"),
        ({"augment": [vidray.ThreeCrop()], "fit": "crop"}, "chooses the crop itself"),
        ({"augment": [vidray.RandomCrop((16, 20))]}, "too small"),
        ({"shard_id": 2, "num_shards": 2}, "shard_id must be"),
        ({"arrays": "jax"}, "arrays takes"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, cause, folder):
    with pytest.raises(vidray.UsageError, match=cause):
        loader_of(folder, **options)


def test_the_example_trains_under_torchrun_and_resumes(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "videos")
    (tmp_path / "spy.py").write_text(f"""import os, runpy, sys
example = runpy.run_path({str(ROOT / "jobs/train.py")!r})["main"].__globals__
step = example["train_step"]
def spy(model, optimizer, batch):
    with open(f"rank{{os.environ['RANK']}}.log", "a") as log:
        print(*batch.video_ids[~batch.is_padding].tolist(), file=log)
    return step(model, optimizer, batch)
example["train_step"] = spy
example["main"]()""")

    def train(epochs):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        script = ["spy.py", "videos", "--checkpoint=model.pt", "--batch-size=2", "--size=32", f"--epochs={epochs}"]
        env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
        with started([*torchrun, f"--master-port={free_ports(1)[0]}", *script], cwd=tmp_path, env=env) as process:
            output, errors = process.communicate(timeout=240)
            assert process.returncode == 0, errors
        return output

    assert "epoch 0, step 2 of 2" in train(1)
    steps = [(tmp_path / f"rank{rank}.log").read_text().splitlines() for rank in range(2)]
    assert list(map(len, steps)) == [2, 2]
    assert sorted(" ".join(steps[0] + steps[1]).split()) == list("012345")
    resumed = train(2)
    assert "epoch 0" not in resumed
    assert "epoch 1, step 2 of 2" in resumed


def test_a_worker_imports_nothing_that_only_reads_lists_or_tables():
    """Each worker would pay for it before the first batch."""
    code = "import sys, vidray.worker.pool_process, vidray.loader.decoding; print(*sys.modules)"
    with started([sys.executable, "-c", code]) as process:
        imported = set(process.communicate(timeout=120)[0].split())
    assert "vidray.extract.stream" in imported
    assert not imported & {"vidray.inputs", "vidray.reading", "pyarrow.compute", "pandas", "torch", "ray"}


def test_a_loop_that_another_has_ended_does_not_pass_for_a_whole_epoch(folder):
    with loader_of(folder, 1) as loader:
        with pytest.raises(vidray.UsageError, match="another loop"):
            list(zip(loader, loader, strict=False))
        with pytest.raises(vidray.UsageError, match="another loop"):
            for _ in loader:
                next(iter(loader))
        assert len(list(loader)) == len(loader)


@pytest.mark.gpu
def test_cupy_gets_the_frames_of_numpy_on_the_gpu(folder):
    import cupy

    def frames_in(arrays):
        with loader_of(folder / "cat", arrays=arrays, device="gpu", **AUGMENTED) as loader:
            return [batch.frames for batch in loader]

    for on_gpu, on_host in zip(frames_in("cupy"), frames_in("numpy"), strict=True):
        assert isinstance(on_gpu, cupy.ndarray)
        assert np.array_equal(on_gpu.get(), on_host)


def test_cupy_and_the_cpu_are_refused_together(folder):
    with pytest.raises(vidray.UsageError, match="cannot be used together"):
        loader_of(folder, arrays="cupy")
