"""Where a job says that its time went."""

import re
import time

import pytest
from support.jobs import write_without_ray

from vidray.display.summary import timing_lines
from vidray.ledger.ledger import Marker
from vidray.stages import Stopwatch, timed


def test_an_inner_stage_counts_for_itself_alone(monkeypatch):
    monkeypatch.setattr("vidray.stages.perf_counter", iter([0.0, 1, 3, 4, 8, 16]).__next__)
    monkeypatch.setattr("vidray.stages.process_time", lambda now=time.process_time(): now)  # noqa: B008
    watch = Stopwatch()
    with timed("probing"):
        with timed("reading"):
            pass
        with timed(None):
            pass
    assert watch.lap() == {"probing": 10, "reading": 2}
    assert watch.lap() == {}


def test_verbose_names_the_limit_and_times_each_stage(folder, tmp_path, capsys):
    write_without_ray(folder, tmp_path, compress="h264", quiet=False, verbose=True)
    summary = capsys.readouterr().out
    shares = dict(re.findall(r"^ {12}(\w.*?) +[\d.]+ s +(\d+)%", summary, re.M))
    limit = max(shares, key=lambda stage: int(shares[stage]))
    assert f"limit     {limit} takes {shares[limit]}% of the work; " in summary
    assert len(shares) == 8
    assert shares["decoding on NVDEC"] == "0"
    assert int(shares["steps"]) > 0


@pytest.mark.parametrize(
    ("core_seconds", "nvdec_busy", "advice"),
    [
        (19, 0.4, "NVDEC only 40%; more cores"),
        (19, 0.8, "more GPUs"),
        (19, None, "more GPUs"),
        (2, 0.6, "more GPUs"),
        (2, 0.02, "too few videos"),
        (2, 0.2, "too few videos"),
    ],
)
def test_lanes_that_wait_for_the_cores_are_not_taken_for_a_full_card(core_seconds, nvdec_busy, advice):
    seconds = {"nvdec": 20, "probing": 5, "cores": core_seconds}
    marker = Marker(0, [], [], 0, 10, {}, {}, {}, seconds=seconds, nvdec_busy=nvdec_busy)
    (line,) = timing_lines([marker], cores=2, verbose=False)
    assert advice in line
