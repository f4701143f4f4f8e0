"""The loaders. Each yields batches for ever: normalised float16 tensors on `target`, as [N, C, T, H, W].

Those that decode on the cores send bytes to the GPU and normalise there, which is their quickest way.
"""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

import vidray
from vidray.plan.sampling import spread

BATCH_SIZE = 8
SIDE = 224
_MEAN = (123.675, 116.28, 103.53)
_STD = (58.395, 57.12, 57.375)
_streams = threading.local()


@dataclass(frozen=True)
class Recipe:
    """With a stride, a random window with a random resized crop and a flip. Without, frames spread over the video."""

    length: int
    stride: int | None

    def frames_of(self, count: int) -> list[int]:
        if not self.stride:
            return list(spread(count, self.length).tolist())
        start = random.randrange(max(count - (self.length - 1) * self.stride, 1))
        return [min(start + step * self.stride, count - 1) for step in range(self.length)]

    def box_of(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Top, left, height and width."""
        from torchvision.transforms import RandomResizedCrop

        if not self.stride:
            return 0, 0, height, width
        picture = torch.empty(height, width, device="meta")
        top, left, height, width = RandomResizedCrop.get_params(picture, (0.08, 1), (3 / 4, 4 / 3))
        return top, left, height, width

    def flips(self) -> bool:
        return bool(self.stride) and random.random() < 0.5


RECIPES = {"window": Recipe(16, stride=4), "spread": Recipe(8, stride=None)}


@dataclass(frozen=True)
class Job:
    paths: list[str]
    recipe: Recipe
    target: str  # "cuda" or "cpu"


def vidray_loader(job: Job, device: str) -> Iterator[torch.Tensor]:
    recipe = job.recipe
    options: dict[str, Any] = {"frames_per_video": recipe.length}
    if recipe.stride:
        augment = [vidray.RandomResizedCrop(), vidray.RandomFlip()]
        options = {"sequence_length": recipe.length, "stride": recipe.stride, "jitter": True, "augment": augment}
    if device == "gpu":
        options |= {"dtype": "float16", "normalize": True, "layout": "CTHW"}
    with vidray.Loader(job.paths, BATCH_SIZE, size=SIDE, shuffle=True, device=device, **options) as loader:
        while True:
            for batch in loader:
                yield batch.frames if device == "gpu" else _normalised(batch.frames.to(job.target), "NTHWC")
            if loader.failures:
                raise RuntimeError(f"videos failed: {loader.failures}")


def torchcodec_loader(job: Job, device: str, processes: int, threads: int) -> Iterator[torch.Tensor]:
    """With no processes, the threads run in the training process. CUDA works only in workers that are spawned."""
    batches: Iterable[torch.Tensor] = _TorchCodecBatches(job, device, threads)
    if processes:
        context = "spawn" if device == "cuda" else "fork"
        pins = device == "cpu" and job.target == "cuda"
        batches = DataLoader(batches, None, num_workers=processes, multiprocessing_context=context, pin_memory=pins)
    for batch in batches:
        yield _normalised(batch.to(job.target, non_blocking=True), "NTCHW")


def spdl_loader(job: Job, threads: int) -> Iterator[torch.Tensor]:
    """On the cores. SPDL calls its NVDEC reader experimental."""
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    def decode(path: str) -> torch.Tensor:
        packets = spdl.io.demux_video(path)
        numbers = job.recipe.frames_of(len(packets))
        distinct = sorted(set(numbers))
        top, left, height, width = job.recipe.box_of(packets.width, packets.height)
        filters = [f"crop={width}:{height}:{left}:{top}", f"scale={SIDE}:{SIDE}:flags=bilinear", "format=rgb24"]
        if job.recipe.flips():
            filters.insert(2, "hflip")
        frames = spdl.io.sample_decode_video(packets, distinct, filter_desc=",".join(filters))
        return spdl.io.to_torch(spdl.io.convert_frames(frames))[list(map(distinct.index, numbers))]

    def send(clips: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack(clips).to(job.target)

    torch.set_num_threads(1)
    steps = PipelineBuilder().add_source(_shuffled(job.paths)).pipe(decode, concurrency=threads)
    pipeline = steps.aggregate(BATCH_SIZE).pipe(send).add_sink(4).build(num_threads=threads + 1)
    with pipeline.auto_stop():
        for batch in pipeline.get_iterator(timeout=60):
            yield _normalised(batch, "NTHWC")


def dali_loader(job: Job, device: str, pipelines: int) -> Iterator[torch.Tensor]:
    """A pipeline decodes one clip at a time, so several take turns. Its reader cannot spread frames over a video."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    recipe = job.recipe
    if not recipe.stride:
        raise RuntimeError("its reader takes only windows")

    def graph(paths: list[str]) -> Any:
        window = {"sequence_length": recipe.length, "stride": recipe.stride, "pad_mode": "edge"}
        clips = fn.experimental.readers.video(device=device, filenames=paths, random_shuffle=True, **window)
        clips = fn.random_resized_crop(clips[0] if isinstance(clips, list) else clips, size=SIDE)
        form = {"dtype": types.FLOAT16, "output_layout": "CFHW", "mean": _MEAN, "std": _STD}
        return fn.crop_mirror_normalize(clips, mirror=fn.random.coin_flip(), **form)

    build = pipeline_def(graph, batch_size=BATCH_SIZE, num_threads=2, device_id=0 if device == "gpu" else None)
    readers = [DALIGenericIterator(build(job.paths[n::pipelines]), ["frames"]) for n in range(pipelines)]
    for reader in cycle(readers):
        yield next(reader)[0]["frames"].to(job.target)


class _TorchCodecBatches(IterableDataset):
    def __init__(self, job: Job, device: str, threads: int) -> None:
        self._job = job
        self._device = device
        self._threads = threads

    def __iter__(self) -> Iterator[torch.Tensor]:
        torch.set_num_threads(1)
        decode = partial(_torchcodec_clip, self._job.recipe, self._device)
        paths = _shuffled(self._job.paths)
        decode(next(paths))  # threads that import a library at once can find it half made
        clips = _ahead(decode, paths, self._threads) if self._threads > 1 else map(decode, paths)
        while True:
            some = list(islice(clips, BATCH_SIZE))
            batch = torch.stack(some)
            if batch.is_cuda:  # the clips' memory belongs to their threads' streams
                torch.cuda.current_stream().synchronize()
            yield batch


def _torchcodec_clip(recipe: Recipe, device: str, path: str) -> torch.Tensor:
    from torchcodec.decoders import VideoDecoder
    from torchvision.transforms.v2.functional import resized_crop

    if device == "cuda" and not hasattr(_streams, "own"):
        _streams.own = torch.cuda.Stream()
    with torch.cuda.stream(_streams.own) if device == "cuda" else nullcontext():
        decoder = VideoDecoder(path, device=device, seek_mode="exact" if device == "cuda" else "approximate")
        frames = decoder.get_frames_at(recipe.frames_of(len(decoder))).data
        clip = resized_crop(frames, *recipe.box_of(frames.shape[3], frames.shape[2]), [SIDE, SIDE], antialias=True)
        clip = clip.flip(3) if recipe.flips() else clip
        if device == "cuda":
            _streams.own.synchronize()
    return clip


def _ahead(work: Callable[[str], Any], paths: Iterator[str], threads: int) -> Iterator[Any]:
    with ThreadPoolExecutor(threads) as pool:
        running = deque(pool.submit(work, path) for path in islice(paths, 4 * threads))
        for path in paths:
            running.append(pool.submit(work, path))
            yield running.popleft().result()


def _shuffled(paths: list[str]) -> Iterator[str]:
    return cycle(random.sample(paths, len(paths)))


def _normalised(batch: torch.Tensor, layout: str) -> torch.Tensor:
    frames = batch.permute([layout.index(axis) for axis in "NCTHW"])
    if not frames.is_cuda:  # on a machine without a GPU, this step would take the decoders' cores
        return frames
    mean, std = (torch.tensor(values, dtype=torch.float16).view(3, 1, 1, 1).cuda() for values in (_MEAN, _STD))
    return frames.to(torch.float16, memory_format=torch.contiguous_format).sub_(mean).div_(std)
