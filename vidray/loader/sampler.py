"""The order of a loader's samples, and its place in them. Nothing here opens a video."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ..errors import UsageError
from ..inputs.keys import portable_names, uris_of
from ..plan.batches import plain_epoch, same_shape_epoch
from ..plan.mixes import Mix, lined_up
from ..reading.arguments import rank_among, whole
from .options import distributed_place
from .samples import SampleTable
from .shapes import NO_CLIP
from .weights import Weights


@dataclass(frozen=True)
class OrderOptions:
    """The loader's keywords that decide which rank gets which sample at which step."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    pad_last_batch: bool
    shard_id: int | None
    num_shards: int | None
    samples_per_epoch: int | None = None


class Position(NamedTuple):
    """Where a batch lies in a training run."""

    epoch: int
    step: int


class EpochPlan(NamedTuple):
    """What one loop gives this rank."""

    start: Position
    steps: int  # of the whole epoch
    samples: np.ndarray  # from `start` on
    turns: np.ndarray  # how often the epoch has had each before, repeats apart
    is_padding: np.ndarray


class Sampler:
    """A loader's `sampler`. It decides where each loop begins, and what it gives."""

    def __init__(self, samples: SampleTable, options: OrderOptions, frame_options: object, weights: Weights) -> None:
        """`frame_options` are those that decide a sample's frames. Only their text is used, in the state's hash."""
        self._samples = samples
        self._options = options
        self._frame_options = frame_options
        self._weights = weights
        usable = int(np.count_nonzero(samples.planned.indexes != NO_CLIP)) if samples.planned else len(samples.entries)
        self.samples_per_epoch = options.samples_per_epoch or usable * samples.clips * samples.crops * samples.repeats
        self._next_batch = Position(0, 0)
        self._chosen: Position | None = None  # for the next loop, by `set_epoch` or a state
        self._ranks_of_state: int | None = None  # if that is in mid-epoch
        self._steps: dict[tuple[int, int], int] = {}  # by rank and number of ranks
        if options.shard_id is not None and options.num_shards is not None:
            self._rank()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop. After `load_state_dict`, naming the state's own epoch changes nothing."""
        epoch = whole("epoch", epoch)
        if not self._chosen or self._chosen.epoch != epoch:
            self._chosen = self._next_batch = Position(epoch, 0)

    def steps(self) -> int:
        rank = self._rank()
        if rank not in self._steps:
            self._steps[rank] = -(-len(self._order(0, shuffles=False)[0]) // self._options.batch_size)
        return self._steps[rank]

    def begin_loop(self) -> EpochPlan:
        epoch, step = self._next_batch
        start = self._chosen or Position(epoch + 1 if step else epoch, 0)
        ranks = self._rank()[1]
        if start.step and ranks != self._ranks_of_state:
            raise _refusal(f"num_shards was {self._ranks_of_state} and is now {ranks}")
        self._next_batch = start
        if start.step >= self.steps():
            self._chosen = None
        order = self._order(start.epoch, self._options.shuffle)
        done = start.step * self._options.batch_size
        return EpochPlan(start, self.steps(), *(column[done:] for column in order))

    def note_handed_out(self, plan: EpochPlan, step: int) -> None:
        if step == plan.start.step:  # not before, so that a loop which fails to start can be tried again
            self._chosen = None
        is_last = step + 1 == plan.steps
        self._next_batch = Position(plan.start.epoch + 1, 0) if is_last else Position(plan.start.epoch, step + 1)

    def state_dict(self) -> dict[str, Any]:
        return self._next_batch._asdict() | self._facts()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position = Position(whole("epoch", state.get("epoch")), whole("step", state.get("step")))
        facts = self._facts()
        if self._options.num_shards is None and not distributed_place():
            del facts["num_shards"]  # the ranks may not have met yet, so the loop checks it
        differences = [_difference(name, state.get(name), now) for name, now in facts.items() if state.get(name) != now]
        if differences and position.step:
            raise _refusal(differences[0])
        if differences:
            changes = "; ".join(differences)
            warnings.warn(f"the loader goes on with epoch {position.epoch}, but {changes}", stacklevel=3)
        self._chosen = self._next_batch = position
        self._ranks_of_state = state.get("num_shards")

    def _rank(self) -> tuple[int, int]:
        """This rank's number, and the number of ranks, as they are now."""
        options = self._options
        rank, ranks = (0, 1) if options.num_shards == 1 else distributed_place() or (0, 1)
        return rank_among(
            rank if options.shard_id is None else options.shard_id,
            ranks if options.num_shards is None else options.num_shards,
        )

    def _order(self, epoch: int, shuffles: bool) -> tuple[np.ndarray, ...]:
        """This rank's samples in one epoch, their turns, and which of them are padding.

        Until the end, a sample and its repeats count as one, so that nothing parts them.
        """
        options = self._options
        repeats = self._samples.repeats
        size = options.batch_size // repeats
        seed = (options.seed, epoch) if shuffles else None
        samples, turns, is_filler = self._samples_of(epoch)
        if self._samples.planned:
            shapes = self._samples.planned.indexes[self._samples.video_id(samples)]
            own = same_shape_epoch(shapes, size, *self._rank(), seed)
        else:
            own = plain_epoch(len(samples), size, *self._rank(), options.pad_last_batch, seed)
        places = np.arange(len(own.clips))
        if options.drop_last:
            places = places[own.whole_steps[places // size]]
        chosen = own.clips[places]
        columns = samples[chosen], turns[chosen], own.is_padding[places] | is_filler[chosen]
        return tuple(np.repeat(column, repeats) for column in columns)

    def _samples_of(self, epoch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of all ranks, before any shuffling. With their turns, and which of them only fill up."""
        mix = self._mix
        counts = mix.counts((self._options.seed, epoch, 2)) if mix else np.ones(len(self._samples), np.int64)
        samples, turns = lined_up(counts)
        if mix and self._samples.planned:
            return mix.with_steady_totals(samples, turns, rounds_up=not self._options.drop_last)
        return samples, turns, np.zeros(len(samples), bool)

    @cached_property
    def _mix(self) -> Mix | None:
        """None if each sample comes once."""
        samples = self._samples
        values = self._weights.values
        draws = self.samples_per_epoch // samples.repeats
        if draws == len(samples) and (values == values[0]).all():
            return None
        shapes = samples.planned.indexes.clip(0) if samples.planned else np.zeros(len(values), np.int64)
        each = samples.clips * samples.crops
        expected = values * (draws / each / values.sum())
        return Mix(*(np.repeat(column, each) for column in (expected, shapes, self._weights.groups)))

    @cached_property
    def _mix_hash(self) -> str:
        mix = self._mix
        arrays = [mix.expected, mix.groups] if mix else []
        arrays += [self._samples.planned.indexes] if self._samples.planned else []
        return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays))

    def _facts(self) -> dict[str, Any]:
        options = self._options
        others = repr((options.drop_last, options.pad_last_batch, self._frame_options, self._mix_hash))
        return {
            "samples": self.samples_per_epoch,
            "repeats": self._samples.repeats,
            "batch_size": options.batch_size,
            "num_shards": self._rank()[1],
            "shuffle": options.shuffle,
            "seed": options.seed,
            "entries_hash": self._entries_hash,
            "options_hash": xxhash.xxh3_64_hexdigest(others.encode()),
        }

    @cached_property
    def _entries_hash(self) -> str:
        entries = self._samples.entries
        names = portable_names(uris_of(entries), entries["entry_key"].to_pylist())
        return xxhash.xxh3_64_hexdigest("".join(names).encode())


def _difference(name: str, before: Any, now: Any) -> str:
    if name == "entries_hash":
        return "the videos, their ranges or their order differ"
    if name == "options_hash":
        return "the options that choose the frames, the weights, the planned shapes, drop_last or pad_last_batch differ"
    return f"the state has {name}={before!r}, and this loader {now!r}"


def _refusal(difference: str) -> UsageError:
    return UsageError(
        f"a state from the middle of an epoch cannot be used here, since {difference}; "
        "to begin an epoch instead, leave the state out and call set_epoch"
    )
