"""What repeats and buckets cost vidray's loader: python -m benchmarks.loader_variants"""

import argparse
import tempfile
import time
from math import prod
from pathlib import Path
from typing import Any

import torch

import vidray

from .inputs import encode_all, link_inputs
from .workloads import WORKLOADS

_FILES = 12_000  # so many that none is seen twice
_WARM_SECONDS = 3
_SECONDS = 5
_WINDOW: dict[str, Any] = {
    "sequence_length": 16,
    "stride": 4,
    "shuffle": True,
    "jitter": True,
    "layout": "CTHW",
    "dtype": "float16",
}
_CROPS = {"size": 224, "augment": [vidray.RandomResizedCrop(), vidray.RandomFlip()]}
VARIANTS: dict[str, dict[str, Any]] = {
    "crops": _CROPS,
    "repeats": _CROPS | {"repeats": 2},
    "size": {"size": (320, 192), "fit": "crop"},
    "buckets": {"buckets": [(320, 192), (288, 216), (192, 320)]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    parser.add_argument("--workload", choices=("web", "short"), default="web")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    (workload,) = (w.scaled(_FILES / w.files) for w in WORKLOADS if w.name == options.workload)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.inputs or Path(scratch)
        folder.mkdir(exist_ok=True)
        encode_all([workload], folder, options.source)
        videos = link_inputs(workload, folder).name
        for name in options.variants:
            with vidray.Loader(videos, 16, arrays="torch", **_WINDOW | VARIANTS[name]) as loader:
                batches = iter(loader)
                next(batches)
                _rates(batches, _WARM_SECONDS)
                samples, pixels = _rates(batches, _SECONDS)
            print(f"{workload.name}, {name}: {samples:,.0f} samples/s, {pixels / 1e6:,.0f} megapixels/s", flush=True)


def _rates(batches: Any, seconds: float) -> tuple[float, float]:
    began = time.monotonic()
    samples = pixels = 0
    while time.monotonic() < began + seconds:
        frames = next(batches).frames
        torch.sum(frames[-1]).item()  # which waits until the batch is really there
        samples += len(frames)
        pixels += sum(prod(clip.shape[1:]) for clip in frames)
    elapsed = time.monotonic() - began
    return samples / elapsed, pixels / elapsed


if __name__ == "__main__":
    main()
