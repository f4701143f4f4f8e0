import os
import threading

import pytest

from benchmarks.runs import _stored_bytes, steady_rate
from benchmarks.team import _run


def test_the_steady_rate_leaves_out_the_warm_up_and_counts_the_end():
    written = [(second, 100 * min(max(second - 5, 0), 8)) for second in range(20)]
    assert steady_rate(written, 13, frames=80) == pytest.approx(10)
    assert steady_rate(written, 19, frames=80) == pytest.approx(5)


def test_holes_and_moved_files_are_not_counted_as_written(tmp_path):
    (tmp_path / "published").mkdir()
    (tmp_path / "staged").mkdir()
    with open(tmp_path / "staged/shard", "wb") as file:
        os.pwrite(file.fileno(), os.urandom(1 << 20), 50 << 20)
    os.link(tmp_path / "staged/shard", tmp_path / "published/shard")
    stored = _stored_bytes(*(str(tmp_path / name) for name in ("staged", "published", "missing")))
    assert stored == pytest.approx(1 << 20, rel=0.1)


@pytest.mark.parametrize("failing", [0, 2])
def test_a_contenders_own_error_is_reported(failing):
    def reader(index):
        if index == failing:
            raise ImportError("no such library")
        yield range(4)

    with pytest.raises(ImportError, match="no such library"):
        _run([reader(index) for index in range(3)], 0.1, threading.Barrier(1))


@pytest.mark.gpu
def test_a_measurement_leaves_the_next_one_the_gpus_memory():
    import torch

    def reader():
        with torch.cuda.stream(torch.cuda.Stream()):
            while True:
                yield range(len(torch.empty((4, 1 << 24), device="cuda")))

    before = torch.cuda.memory_reserved()
    _run([reader(), reader()], 0.1, threading.Barrier(1))
    assert torch.cuda.memory_reserved() <= before
