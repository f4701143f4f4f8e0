"""Train a small classifier straight from videos, and resume from its checkpoint.

    python jobs/train.py videos/ --checkpoint classifier.pt
    torchrun --nproc-per-node 2 jobs/train.py videos/ --checkpoint classifier.pt

Each folder of `videos/` is a class. Stop it at any time: the same command goes on with the next batch.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

import vidray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", help="a folder with a folder for each class")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--size", type=int, default=112)
    parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
    arguments = parser.parse_args()

    device = join_ranks()
    loader = vidray.Loader(
        arguments.videos,
        batch_size=arguments.batch_size,
        label_from_folder=True,
        sequence_length=8,
        stride=2,
        size=arguments.size,
        shuffle=True,
        jitter=True,
        augment=[vidray.RandomResizedCrop(scale=(0.3, 1)), vidray.RandomFlip()],
        dtype="float32",
        normalize=True,
        layout="CTHW",
        device="gpu" if device.type == "cuda" else "cpu",
    )
    torch.manual_seed(0)
    model = classifier(len(loader.classes)).to(device)
    parts = {"model": model, "optimizer": torch.optim.AdamW(model.parameters()), "loader": loader}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)

    shared = nn.parallel.DistributedDataParallel(model) if torch.distributed.is_initialized() else model
    with loader:
        for epoch in range(loader.state_dict()["epoch"], arguments.epochs):
            loader.set_epoch(epoch)
            for step, batch in enumerate(loader, loader.state_dict()["step"] + 1):
                loss = train_step(shared, parts["optimizer"], batch)
                if is_first_rank() and (step % arguments.save_every == 0 or step == len(loader)):
                    print(f"epoch {epoch}, step {step} of {len(loader)}: loss {loss:.3f}", flush=True)
                    save(parts, arguments.checkpoint)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def join_ranks() -> torch.device:
    """The loader takes its rank and its GPU from PyTorch, as each loop begins."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def classifier(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(3, 16, (3, 5, 5), (1, 4, 4)),
        nn.ReLU(),
        nn.Conv3d(16, 32, 3, 2),
        nn.ReLU(),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(32, classes),
    )


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, batch: vidray.Batch) -> torch.Tensor:
    """Padding weighs nothing. A rank with only padding still takes the step, since the others wait for it."""
    labels = batch.label_ids.masked_fill(batch.is_padding, -1)
    total = nn.functional.cross_entropy(model(batch.frames), labels, ignore_index=-1, reduction="sum")
    loss = total / (labels >= 0).sum().clamp(min=1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def save(parts: dict[str, Any], path: Path) -> None:
    unfinished = path.with_suffix(".part")
    torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
    unfinished.replace(path)


if __name__ == "__main__":
    main()
