import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import vidray
from benchmarks.contenders import Contest, Mode
from benchmarks.inputs import encode_all, link_inputs
from benchmarks.main import _in_turns
from benchmarks.peers import reference_clip
from benchmarks.stream import decode_only
from benchmarks.team import Timing, _rate_of, _steady, require_same_frames
from benchmarks.workloads import WORKLOADS, Encode, Workload
from vidray.cli import main


@pytest.mark.usefixtures("without_ray")
@pytest.mark.parametrize("sampling", [{"stride": 200}, {"is_spread": True, "ranges": 2}])
def test_the_peers_are_asked_for_the_frames_that_vidray_writes(sampling, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    workload = Workload("test", (Encode((256, 144), 600),), files=2, length=3, side=32, **sampling)
    encode_all([workload], folder, None)
    inputs, output = link_inputs(workload, folder), str(tmp_path_factory.mktemp("out"))
    assert main(["run", str(inputs.name), "--output", output, *workload.flags]) == 0
    dataset = vidray.open(output)
    assert dataset.clips["frame_numbers"].to_pylist() == [clip for _, clips in inputs.items for clip in clips]
    require_same_frames("vidray", dataset[0].frames, reference_clip(inputs.items[0], 32))
    assert len(next(decode_only(inputs.items, workload, on_nvdec=False))) == 1


@pytest.mark.parametrize("seek_mode", ["approximate", "exact"])
@pytest.mark.parametrize(("device", "threads", "resizes"), [("cuda", 4, False), ("cuda", 2, False), ("cpu", 1, True)])
def test_torchcodec_gets_its_best_mode_that_gives_the_right_frames(device, threads, resizes, seek_mode, monkeypatch):
    clip = np.zeros((2, 4, 4, 3), np.uint8)
    monkeypatch.setattr("benchmarks.peers.reference_clip", lambda item, side: clip)
    best = {"device": device, "resizes": resizes, "seek_mode": seek_mode}

    def steady_rate(lineup, items, timing):
        mode = lineup.threads[0].keywords
        if best.items() <= mode.items() and len(lineup.threads) == threads:
            return 30, clip
        if mode["device"] == "cuda" and mode["seek_mode"] != seek_mode:
            return 99, clip + 50
        return {"cuda": 10, "cpu": 16}[mode["device"]], clip

    contest = Contest(WORKLOADS[0], [("unread", [[0, 1]])], on_gpu=True, times_whole_jobs=False)
    rates = contest.torchcodec_rates(SimpleNamespace(steady_rate=steady_rate))
    mode = max(rates, key=rates.get)
    assert (rates[mode], mode) == (30, Mode(device, mode.processes, threads, seek_mode, resizes))


def test_a_contender_on_nvdec_is_measured_until_its_decoders_are_made():
    rates = iter([9, 13, 16, 15.9, 99])
    team = SimpleNamespace(steady_rate=lambda *_: (next(rates), None))
    contest = Contest(WORKLOADS[0], [], on_gpu=True, times_whole_jobs=False)
    assert contest._settled_rate(team, None, uses_nvdec=True) == (15.9, None)


def test_contenders_take_turns_and_only_a_peer_may_fail(capsys):
    clock = itertools.count()

    def works():
        return {"time": next(clock)}

    def fails():
        raise RuntimeError("no such codec")

    figures = _in_turns([("weak", fails), ("peer", works)], [("vidray", works)], repeats=2)
    assert figures == {"peer": {"time": [0, 2]}, "vidray": {"time": [1, 3]}}
    assert capsys.readouterr().out == "  weak cannot read this workload: no such codec\n"
    with pytest.raises(RuntimeError, match="no such codec"):
        _in_turns([], [("vidray", fails)], repeats=1)


@pytest.mark.parametrize(("ends", "rate"), [([0.5, 1.5, 2.5, 3.5], 16), ([1, 1.25, 1.5, 1.75, 2, 6], 34), ([8], 2)])
def test_a_threads_rate_counts_the_time_in_which_it_waits(ends, rate, monkeypatch):
    clock = iter([0, *ends])
    monkeypatch.setattr("benchmarks.team.time", SimpleNamespace(monotonic=lambda: next(clock)))
    assert _rate_of(itertools.repeat(range(16)), Timing(warm_seconds=1, seconds=2)) == rate


@pytest.mark.parametrize("failing", [0, 2])
def test_a_contenders_own_error_is_reported(failing):
    def reader(index):
        if index == failing:
            raise ImportError("no such library")
        yield range(4)

    with pytest.raises(ImportError, match="no such library"):
        _steady([(reader, index) for index in range(3)], Timing(0, 0.1), threading.Barrier(1))


@pytest.mark.gpu
def test_a_measurement_leaves_the_next_one_the_gpus_memory():
    import torch

    def reader(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            while True:
                yield range(len(torch.empty((4, 1 << 24), device="cuda")))

    before = torch.cuda.memory_reserved()
    _steady([(reader, None)] * 2, Timing(0, 0.1), threading.Barrier(1))
    assert torch.cuda.memory_reserved() <= before
