"""The loader that a training loop holds: its epochs, its place in them, and its workers' lives."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..clip import Batch
from ..display.intake import read_aloud, warning_console
from ..errors import UsageError
from ..inputs.table import InputNames
from ..plan.augment import Crop, RandomFlip, parse_augment
from ..plan.batches import plain_epoch
from ..reading.arguments import rank_among, whole
from ..settings import parse_settings
from ..settings.signatures import shows_options
from ..storage.location import Storage
from ..worker.crew import CrewSetup, share_of_cores
from . import options as checks
from .failures import Failures
from .feed import Feed
from .messages import SampleRules
from .samples import Samples
from .tensors import as_tensors
from .workers import Workers, WorkersPlan, processes_for


class Loader:
    """Batches of clips, decoded from the videos while you train. It starts no Ray, and writes nothing.

    Iterating gives what is left of an epoch, and then moves on to the next. `len(loader)` is an epoch's steps.
    """

    @shows_options(checks.LOADER_OPTIONS)
    def __init__(
        self,
        inputs: InputNames,
        batch_size: int = 8,
        *,
        shuffle: bool = False,
        seed: int = 0,
        jitter: bool = False,
        augment: Sequence[Crop | RandomFlip] = (),
        shard_id: int | None = None,
        num_shards: int | None = None,
        drop_last: bool = False,
        pad_last_batch: bool = True,
        arrays: str | None = None,
        workers: int | None = None,
        **options: Any,
    ) -> None:
        """Read the inputs' names. No video is opened until the first batch is asked for.

        Args:
            inputs: A video, a folder, a glob, a list's file or a table, or several of them.
            batch_size: Samples in a batch. A sample is one crop of one clip of one entry.
            shuffle: Take the samples in an order that `seed` and the epoch decide.
            seed: For the order, the jitter and the augmentation. All ranks must give the same.
            jitter: Start each clip anywhere that it fits, or with `frames_per_video` draw a frame from each part.
            augment: At most one of RandomResizedCrop, RandomCrop and ThreeCrop, and a RandomFlip.
            shard_id: This rank's number. By default that of torch.distributed, if it is running.
            num_shards: The number of ranks, with the same default.
            drop_last: Leave out the steps in which any rank would need padding.
            pad_last_batch: Repeat a rank's last sample until all ranks take the same number of full steps.
            arrays: "torch", "numpy" or "cupy". By default "torch" if it has been imported, and else "numpy".
            workers: How many cores to use. By default this rank's share of them.
        """
        settings = parse_settings(options, checks.LOADER_OPTIONS)
        sampling = settings.clips.sampling
        if sampling.pad == "drop":
            raise UsageError("a loader cannot take pad='drop', since it counts its samples before it opens a video")
        batch_size = whole("batch_size", batch_size, least=1)
        self._seed = whole("seed", seed)
        self._shuffle = bool(shuffle)
        self._drop_last = bool(drop_last)
        self._pad_last_batch = bool(pad_last_batch)
        own_rank, ranks = checks.distributed_place()
        self._rank, self._ranks = rank_among(
            own_rank if shard_id is None else shard_id, ranks if num_shards is None else num_shards
        )
        library = checks.array_library(arrays)
        gpu = checks.current_gpu(settings.running.device, library)

        storage = Storage(settings.running.storage_option)
        listed = read_aloud(inputs, settings.lists, settings.clips, storage, warning_console())
        clips = settings.clips.changed(pad=sampling.pad if "pad" in settings.given else "edge")
        clips = clips.changed(clips_per_video=sampling.clips_per_video or 1)
        checks.require_random_access(listed.table)
        size = checks.output_size(clips.geometry, listed.table)
        length = checks.clip_length(clips, listed.table, listed.picks)
        augmentation = parse_augment(augment, size)
        checks.require_plain_geometry(clips.geometry, augmentation)

        self.classes: list[Any] = listed.classes
        self._samples = Samples(
            listed.table,
            storage,
            sampling.clips_per_video or 1,
            augmentation.crops,
            length,
            checks.silence(clips, length),
        )
        self._failures = Failures(self._samples, settings.running.max_failures)
        cores = share_of_cores() if workers is None else whole("workers", workers, least=1)
        processes = processes_for(listed.table, storage, cores, gpu)
        keeps_on_gpu = gpu is not None and library != "numpy"
        timeout = settings.actors.video_timeout
        self._plan = WorkersPlan(
            rules=SampleRules(clips, size, augmentation, bool(jitter), self._seed),
            setup=CrewSetup(storage, cores, processes, gpu, timeout, keeps_on_gpu, fills_batches=True),
            clip_shape=clips.pixels.clip_shape(size, length),
            batch_size=batch_size,
            library=library,
            entries=len(listed.table),
        )
        self._steps = -(-len(self._order_of(None)[0]) // batch_size)
        self._epoch = 0
        self._step = 0  # the batches of this epoch that have been handed out
        self._is_epoch_set = False
        self._running: Workers | None = None
        self._end_running: Any = None
        self._pass: weakref.ref[Generator[Batch, None, None]] | None = None

    @property
    def failures(self) -> dict[str, str]:
        """The source of each video that has failed so far, with the cause."""
        return dict(self._failures.causes)

    def __len__(self) -> int:
        return self._steps

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. One that is under way, as after `load_state_dict`, goes on."""
        if whole("epoch", epoch) != self._epoch:
            self._move_to(int(epoch), 0)
        self._is_epoch_set = True

    def state_dict(self) -> dict[str, Any]:
        """The place of the next batch, as plain numbers. It is the same on all ranks."""
        return {"epoch": self._epoch, "step": self._step, **self._order_facts()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. Nothing before that place is decoded."""
        for name, value in self._order_facts().items():
            if state.get(name) != value:
                raise UsageError(f"the state is of a loader with {name}={state.get(name)!r}, and this has {value!r}")
        self._move_to(whole("epoch", state.get("epoch")), whole("step", state.get("step")))
        self._is_epoch_set = False

    def __iter__(self) -> Iterator[Batch]:
        self._end_pass()
        if self._step and self._step >= self._steps and not self._is_epoch_set:
            self._move_to(self._epoch + 1, 0)
        batches = self._batches()
        self._pass = weakref.ref(batches)  # a loop that breaks drops the last reference, which ends the workers
        return self._unless_replaced(batches)

    def close(self) -> None:
        """End the workers, and give back their memory. A later pass starts new ones."""
        self._end_pass()
        self._end_workers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unless_replaced(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """A pass that a newer one has ended must not look like a whole epoch."""
        yield from batches
        if self._pass and self._pass() is not batches:
            raise UsageError("another loop over this loader has begun; make a loader for each loop that runs at once")

    def _batches(self) -> Generator[Batch, None, None]:
        order, is_padding = self._order_of((self._seed, self._epoch) if self._shuffle else None)
        batch_size = self._plan.batch_size
        first = self._step * batch_size
        if self._step < self._steps:
            feed = Feed(self._workers(), self._samples, order[first:], is_padding[first:], batch_size, self._epoch)
            try:
                while self._step < self._steps:
                    batch = self._hand_out(feed)
                    self._step += 1
                    self._is_epoch_set = False
                    yield batch
                feed.wait_until_idle()
            except BaseException:
                feed.stop()
                self._end_workers()
                raise
        self._epoch += 1
        self._step = 0

    def _hand_out(self, feed: Feed) -> Batch:
        prepared = feed.next_batch()
        self._failures.note(prepared)
        frames = prepared.gathered.frames()
        if not prepared.good_samples:
            frames[:] = 0
        batch = replace(prepared.facts, frames=frames)
        return as_tensors(batch) if self._plan.library == "torch" else batch

    def _order_of(self, seed: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray]:
        """This rank's samples in one epoch, and which of them are padding."""
        batch_size = self._plan.batch_size
        epoch = plain_epoch(len(self._samples), batch_size, self._rank, self._ranks, self._pad_last_batch, seed)
        count = int(epoch.whole_steps.sum()) * batch_size if self._drop_last else len(epoch.clips)
        return epoch.clips[:count], epoch.is_padding[:count]

    def _order_facts(self) -> dict[str, Any]:
        return {
            "samples": len(self._samples),
            "batch_size": self._plan.batch_size,
            "num_shards": self._ranks,
            "shuffle": self._shuffle,
            "seed": self._seed,
        }

    def _move_to(self, epoch: int, step: int) -> None:
        self._end_pass()
        self._epoch = epoch
        self._step = step

    def _workers(self) -> Workers:
        if self._running is None:
            self._running = Workers(self._plan)
            self._end_running = weakref.finalize(self, self._running.close)
        return self._running

    def _end_workers(self) -> None:
        if self._running is not None:
            self._running = None
            self._end_running()

    def _end_pass(self) -> None:
        batches = self._pass() if self._pass else None
        if batches is not None:
            batches.close()
