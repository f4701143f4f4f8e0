"""Measure a contender once on one workload: its steady rate, and its whole job."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from vidray.plan.resources import Node, plan_pool
from vidray.settings import Output

from . import peers, stream
from .runs import CORES
from .team import Lineup, Team, Timing, require_same_frames
from .workloads import Item, Workload

STEADY = "steady, frames/s"
WHOLE_JOB = "whole job, s"
Measures = dict[str, float]

_TIMING = Timing(warm_seconds=1, seconds=2.5)
_NVDEC_TIMING = Timing(warm_seconds=4, seconds=2.5)
_TRIES_MOST = 6
_SETTLED_GAIN = 1.03
_GPU_SPLITS = ((4, 4), (14, 2))  # processes and threads
_MULTI_PROCESSES = 7  # each has four decoders
_NVDEC_PROCESSES = 7
_SEEK_MODES = ("approximate", "exact")


class Mode(NamedTuple):
    """One way to run TorchCodec."""

    device: str
    processes: int
    threads: int
    seek_mode: str
    resizes: bool = False

    def __str__(self) -> str:
        text = f"{self.device} {self.processes}x{self.threads} {self.seek_mode}"
        return f"{text}, own resize" if self.resizes else text


@dataclass(frozen=True)
class Contest:
    workload: Workload
    items: list[Item]
    on_gpu: bool
    times_whole_jobs: bool

    @cached_property
    def expected(self) -> np.ndarray:
        return peers.reference_clip(self.items[0], self.workload.side)

    def vidray(self) -> Measures:
        node = Node(CORES, int(self.on_gpu))
        pool = plan_pool([node], self.on_gpu, len(self.items), actors=None, may_grow=False)
        contender = partial(stream.vidray_clips, workload=self.workload, node=node, pool=pool)
        is_as_coded = self.workload.encodes[0].codec != "hevc-hlg"  # the reference has no tone mapping
        lineup = Lineup([contender] * pool.units_at_once, pool.size)
        return self._steady(lineup, self.on_gpu, checked="vidray" if is_as_coded else None)

    def torchcodec(self) -> Measures:
        """Measured afresh, since the highest of the modes' own figures owes something to luck."""
        mode = self._best_torchcodec_mode
        lineup = self._torchcodec_lineup(mode)
        return self._steady(lineup, uses_nvdec=mode.device == "cuda") | self._whole_job(lineup)

    @cached_property
    def _best_torchcodec_mode(self) -> Mode:
        with closing(Team(max(CORES, _GPU_SPLITS[-1][0]) if self.on_gpu else CORES)) as team:
            rates = self.torchcodec_rates(team)
        print("  TorchCodec's modes: " + "; ".join(f"{mode} {rate:,.0f}" for mode, rate in rates.items()))
        return max(rates, key=rates.__getitem__)

    def torchcodec_rates(self, team: Team) -> dict[Mode, float]:
        """Of each mode that gives the right frames."""
        rates: dict[Mode, float] = {}

        def attempt(mode: Mode) -> float:
            try:
                rates[mode] = self._torchcodec_rate(team, mode)
            except RuntimeError as error:
                print(f"  TorchCodec, {mode}: {error}")
            return rates.get(mode, 0)

        splits = _GPU_SPLITS[: self.workload.files] if self.on_gpu else ()
        on_cuda = [attempt(Mode("cuda", *split, seek_mode)) for split, seek_mode in product(splits, _SEEK_MODES)]
        for seek_mode in _SEEK_MODES:
            mode = Mode("cpu", CORES, 1, seek_mode)
            if attempt(mode) > max(on_cuda, default=0) / 2:
                attempt(mode._replace(resizes=True))
        if not rates:
            raise RuntimeError("no mode gives the right frames")
        return rates

    def multi_video_decoder(self) -> Measures:
        contender = partial(peers.multi_video_decoder, side=self.workload.side)
        lineup = self._one_decoder_for_one_file(Lineup([contender], _MULTI_PROCESSES))
        return self._steady(lineup, uses_nvdec=True, checked="MultiVideoDecoder") | self._whole_job(lineup)

    def ceilings(self) -> Measures:
        on_nvdec = partial(stream.decode_only, workload=self.workload, on_nvdec=True)
        on_a_core = partial(stream.decode_only, workload=self.workload, on_nvdec=False)
        lineups = {"cores": Lineup([on_a_core], CORES)}
        if self.on_gpu:
            lineups["NVDEC"] = Lineup([on_nvdec] * 2, min(_NVDEC_PROCESSES, CORES))
            lineups["both"] = Lineup([on_nvdec, on_a_core], CORES)
        with closing(Team(CORES)) as team:
            return {
                f"{name}, frames/s": self._settled_rate(team, lineup, uses_nvdec=name != "cores")[0]
                for name, lineup in lineups.items()
            }

    def yardsticks(self, flags: list[str]) -> Iterator[tuple[str, Any]]:
        """What the options among these flags are measured against: a name, and a function that gives its measures."""
        workload = self.workload
        if "--compress" in flags:
            clips = [(path, [clip]) for path, some in self.items for clip in some if len(clip) == workload.length]
            random.Random(0).shuffle(clips)
            lineup = self._torchcodec_lineup(Mode("cpu", CORES, 1, "approximate", resizes=True))
            yield "TorchCodec, shuffled clips on the cores", partial(replace(self, items=clips)._steady, lineup)
        if "--split-shots" in flags and find_spec("scenedetect"):
            yield "PySceneDetect", partial(self._steady, Lineup([peers.scene_detect], CORES))
        shape = (Output().batch_size, workload.length, workload.side, workload.side, 3)
        for name in (name for flag, name in pairwise(flags) if flag == "--model"):
            model = partial(peers.model_alone, name=name, shape=shape, on_gpu=self.on_gpu)
            yield f"{name} alone", partial(self._steady, Lineup([model], 1))

    def _steady(self, lineup: Lineup, uses_nvdec: bool = False, checked: str | None = None) -> Measures:
        """In new processes: the decoders that one contender keeps would leave the card none for the next."""
        with closing(Team(lineup.processes)) as team:
            rate, clip = self._settled_rate(team, lineup, uses_nvdec)
        if checked:
            require_same_frames(checked, clip, self.expected)
        return {STEADY: rate}

    def _settled_rate(self, team: Team, lineup: Lineup, uses_nvdec: bool) -> tuple[float, Any]:
        """A card makes decoders slowly, and a contender may need a hundred. So it runs until it stops gaining."""
        timing = _NVDEC_TIMING if uses_nvdec else _TIMING
        rate, clip = team.steady_rate(lineup, self.items, timing)
        for _ in range(_TRIES_MOST - 1 if uses_nvdec else 0):
            earlier = rate
            rate, clip = team.steady_rate(lineup, self.items, timing)
            if rate < _SETTLED_GAIN * earlier:
                break
        return rate, clip

    def _whole_job(self, lineup: Lineup) -> Measures:
        if not self.times_whole_jobs:
            return {}
        began = time.monotonic()
        with closing(Team(lineup.processes)) as team:
            team.read_all(lineup, self.items)
            return {WHOLE_JOB: time.monotonic() - began}

    def _torchcodec_rate(self, team: Team, mode: Mode) -> float:
        rate, clip = self._settled_rate(team, self._torchcodec_lineup(mode), uses_nvdec=mode.device == "cuda")
        require_same_frames("it", clip, self.expected)
        return rate

    def _torchcodec_lineup(self, mode: Mode) -> Lineup:
        options: Any = {"device": mode.device, "seek_mode": mode.seek_mode, "resizes": mode.resizes}
        contender = partial(peers.torchcodec, side=self.workload.side, **options)
        return self._one_decoder_for_one_file(Lineup([contender] * mode.threads, mode.processes))

    def _one_decoder_for_one_file(self, lineup: Lineup) -> Lineup:
        return lineup if self.workload.files > 1 else Lineup(lineup.threads[:1], 1)
