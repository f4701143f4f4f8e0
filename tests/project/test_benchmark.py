import itertools
import json
import threading
from types import SimpleNamespace

import pytest
from support.jobs import ROOT

import vidray
from benchmarks.inputs import encode_all, link_inputs
from benchmarks.job_rows import settled_rate
from benchmarks.page import with_tables
from benchmarks.peers import reference_clip
from benchmarks.rows import Row, measure_row
from benchmarks.stream import decode_only
from benchmarks.targets import TARGETS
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


def giving(*values):
    remaining = iter(values)
    return lambda: {"clips/s": next(remaining)}


def wrong():
    raise RuntimeError("other frames")


@pytest.mark.parametrize(("is_time", "best"), [(False, "high"), (True, "low")])
def test_a_peers_best_mode_is_found_once_and_measured_afresh(is_time, best):
    modes = {}
    peer = {"wrong": wrong, "low": giving(1, 2, 3), "high": giving(9, 2, 3)}
    row = Row("loader", "web", giving(5, 5), {"peer": peer}, is_time, task="web")
    assert [measure_row(row, modes, turns=1)["peer"]["measures"] for _ in range(2)] == [
        {"clips/s": [2]},
        {"clips/s": [3]},
    ]
    assert modes == {"web: peer": best}


def test_a_close_race_is_run_in_three_turns_and_only_a_peer_may_fail():
    clock = giving(*range(10, 99))
    peers = {"weak": {"": wrong}, "slow": {"": giving(1)}, "close": {"": clock}}
    figures = measure_row(Row("loader", "web", clock, peers), {}, turns=None)
    assert figures["close"]["measures"] == {"clips/s": [10, 12, 14]}
    assert figures["vidray"]["measures"] == {"clips/s": [11, 13, 15]}
    with pytest.raises(RuntimeError, match="other frames"):
        measure_row(Row("loader", "web", wrong), {}, turns=None)

    saved = {"loader": {"machine": "a card", "is_time": False, "rows": {"web": figures}}}
    table = with_tables(saved, "Before\n<!-- loader -->\nold\n<!-- end -->").splitlines()
    assert table[2] == "| Clips/s, on a card | weak | slow | close | vidray | Times as fast as the best |"
    assert table[4] == "| web | cannot read it | 1.00 | 12.0 | 13.0 | 1.08 |"


@pytest.mark.parametrize(
    ("name", "own", "turns"),
    [
        ("web", {"frames/s": 17}, 3),
        ("web", {"frames/s": 18}, 1),
        ("web", {"frames/s": 10}, 1),
        ("short", {"frames/s": 10}, 3),
        ("short", {"frames/s": 17}, 1),
        ("short", {"frames/s": 17, "step's slowdown": 1.1}, 3),
    ],
)
def test_a_row_is_repeated_near_its_own_target_and_for_a_steps_slowdown(name, own, turns):
    row = Row("job", name, lambda: own, {"peer": {"": lambda: {"frames/s": 10}}})
    figures = measure_row(row, {}, turns=None)
    assert [len(contender["measures"]["frames/s"]) for contender in figures.values()] == [turns, turns]


def test_a_table_shows_the_steps_slowdown_where_it_was_measured():
    trained = {"clips/s": [8], "step's slowdown": [1.3, 1.1, 1.0], "cores": [2]}
    rows = {"web": {"vidray": {"measures": trained}}, "avi": {"vidray": {"measures": {"clips/s": [9]}}}}
    saved = {"loader": {"machine": "a card", "is_time": False, "rows": rows}}
    assert with_tables(saved, "<!-- loader --><!-- end -->").splitlines()[1:-1] == [
        "| Clips/s, on a card | vidray | Times as fast as the best | Step's slowdown |",
        "|---|---|---|---|",
        "| web | 8.0 | - | 1.10 |",
        "| avi | 9.0 | - | - |",
    ]


def test_the_performance_page_has_the_saved_figures():
    page = (ROOT / "docs/performance.md").read_text()
    saved = json.loads((ROOT / "docs/figures.json").read_text())
    assert all(f"<!-- {table} -->" in page for table in saved)
    assert with_tables(saved, page) == page


def test_every_workload_and_every_target_has_a_saved_row():
    saved = json.loads((ROOT / "docs/figures.json").read_text())
    rows = {(table, name) for table in saved for name in saved[table]["rows"]}
    assert {("job", workload.name) for workload in WORKLOADS} | set(TARGETS) <= rows


def test_a_contender_on_nvdec_is_measured_until_its_decoders_are_made():
    rates = iter([9, 13, 16, 15.9, 99])
    assert settled_rate(lambda _: (next(rates), None), uses_nvdec=True) == (15.9, None)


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
