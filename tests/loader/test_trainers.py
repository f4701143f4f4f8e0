"""The loader in Lightning, Hugging Face's Trainer and Accelerate."""

import json
import os
import sys

import pytest
import torch
from support.jobs import ROOT, started
from support.stores import free_ports

import vidray


def test_on_two_ranks_an_epoch_has_each_sample_once_and_a_kill_changes_nothing(folder, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    (port,) = free_ports(1)
    script = [ROOT / "tests/support/trainers.py", folder / "cat", tmp_path]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONSAFEPATH": "1"}
    with started([*torchrun, f"--master-port={port}", *script], cwd=tmp_path, env=env) as process:
        messages = process.communicate(timeout=400)[1]
    assert process.returncode == 0, messages[-3000:]
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    for trainer in ("with_lightning", "with_trainer"):
        for epoch in (slice(3), slice(3, None)):
            steps = [step for runs in ranks for step in runs[trainer]["whole"][epoch]]
            real = [
                (video, view) for step in steps for video, view, padding, _ in zip(*step, strict=True) if not padding
            ]
            assert sorted(real) == [(video, view) for video in range(3) for view in range(3)]
        for runs in ranks:
            whole = runs[trainer].pop("whole")
            assert whole[:3] != whole[3:]
            assert runs[trainer] == dict.fromkeys(runs[trainer], whole)


def test_to_torch_gives_the_loaders_batches_and_refuses_to_be_wrapped(folder):
    import accelerate

    with vidray.Loader(folder / "cat", 2, size=16, shuffle=True, audio=8000, fps=8, device="cpu", workers=1) as loader:
        items = loader.to_torch()
        assert isinstance(items, torch.utils.data.DataLoader)
        items.set_epoch(5)
        first, _ = items
        loader.set_epoch(5)
        (batch, _) = loader.to_torch(lambda batch: batch.to("cpu"))
        assert torch.equal(first["frames"], batch.frames)
        assert torch.equal(first["audio"], batch.fields["audio"])
        assert all(map(torch.is_tensor, first.values()))
        for wrapped in (accelerate.Accelerator(cpu=True).prepare(items), accelerate.skip_first_batches(items, 1)):
            with pytest.raises(vidray.UsageError, match="follow the recipe"):
                list(wrapped)
