"""A loader's ranks and state."""

import os
import shutil
import sys

import pyarrow as pa
import pytest
from support.jobs import started
from support.stores import free_ports

import vidray


def loader_of(names, folder="/data", batch_size=2, starts=None, captions=None, **options):
    """No video is opened, so none need exist."""
    columns = {"path": [f"{folder}/{name}" for name in names], "start": starts, "caption": captions}
    table = pa.table({name: cells for name, cells in columns.items() if cells})
    return vidray.Loader(table, batch_size, arrays="numpy", **{"num_shards": 1} | options)


NAMES = ["cat/a.mp4", "cat/b.mp4", "dog/a.mp4", "dog/b.mp4"]
CHANGES = [
    {"names": [*NAMES[:3], "dog/c.mp4"]},
    {"names": NAMES[::-1]},
    {"starts": [0, 0, 0, 1]},
    {"stride": 2},
    {"jitter": True},
    {"drop_last": True},
    {"batch_size": 1},
    {"num_shards": 2},
]


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_another_loaders_state_is_refused_in_mid_epoch_and_warned_of_at_its_start(change):
    state = loader_of(NAMES).state_dict() | {"epoch": 3}
    other = loader_of(**{"names": NAMES} | change)
    with pytest.raises(vidray.UsageError, match="middle of an epoch"):
        other.load_state_dict(state | {"step": 1})
    with pytest.warns(match="goes on with epoch 3"):
        other.load_state_dict(state)
    assert other.state_dict()["epoch"] == 3


def test_the_folder_captions_and_signatures_are_no_part_of_the_state():
    state = loader_of(NAMES).state_dict()
    signed = [f"{name}?X-Amz-Signature=abc" for name in NAMES]
    assert loader_of(signed, "https://store.invalid/copy", captions=list("wxyz")).state_dict() == state
    assert loader_of([f"{name}?id=1" for name in NAMES], "https://store.invalid").state_dict() != state


def test_ranks_are_looked_up_late_and_a_state_of_other_ranks_is_refused_then(monkeypatch):
    loader = loader_of(NAMES, num_shards=None)
    state = loader_of(NAMES, num_shards=4, shard_id=0).state_dict() | {"step": 1}
    loader.load_state_dict(state)
    assert len(loader) == 2
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(loader) == 1
    with pytest.raises(vidray.UsageError, match="num_shards was 4 and is now 2"):
        next(iter(loader))


def test_a_loader_made_before_the_ranks_meet_covers_an_epoch_once(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "videos", ignore=shutil.ignore_patterns("broken.mp4"))
    (tmp_path / "early.py").write_text("""import os, pathlib, torch, vidray
rank, ranks = int(os.environ.pop("RANK")), int(os.environ.pop("WORLD_SIZE"))  # so that only the group can tell
loader = vidray.Loader("videos", 2, size=8, sequence_length=2, shuffle=True, device="cpu", workers=1)
assert len(loader) == 3
torch.distributed.init_process_group("gloo", rank=rank, world_size=ranks)
seen = [number for batch in loader for number in batch.video_ids[~batch.is_padding].tolist()]
pathlib.Path(f"{rank}.log").write_text(" ".join(map(str, seen)))
torch.distributed.barrier()
torch.distributed.destroy_process_group()""")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    with started([*torchrun, f"--master-port={free_ports(1)[0]}", "early.py"], cwd=tmp_path, env=env) as process:
        errors = process.communicate(timeout=240)[1]
        assert process.returncode == 0, errors
    seen = [(tmp_path / f"{rank}.log").read_text().split() for rank in range(2)]
    assert sorted(seen[0] + seen[1]) == list("012345")
