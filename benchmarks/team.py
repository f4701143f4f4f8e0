"""Run a contender on several processes and threads at once, and measure its steady rate."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from .workloads import Item

Contender = Callable[[list[Item]], Iterator[Any]]
# A multiple of each workload's cycle of sizes.
_FILES_MOST = 144
_START_SECONDS = 30
_MEAN_ERROR_MOST = 6  # levels; contenders differ in filter and chroma handling


class Team:
    """The processes stay up between one contender's measurements, since loading CUDA takes longer than one."""

    def __init__(self, processes: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._barrier_manager = context.Manager()
        self._pipes = []
        self._processes = []
        for _ in range(processes):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            self._processes.append(context.Process(target=_serve, args=(theirs,), daemon=True))
            self._processes[-1].start()
            theirs.close()  # so that its death ends our wait

    def measure(
        self, contender: Contender, items: list[Item], shape: tuple[int, int], seconds: float
    ) -> tuple[float, Any]:
        """Frames a second over all threads, and one thread's first clip."""
        processes, threads = shape
        barrier = self._barrier_manager.Barrier(processes)
        for index, pipe in enumerate(self._pipes[:processes]):
            firsts = (reader % len(items) for reader in range(index * threads, (index + 1) * threads))
            pipe.send((contender, [(items[i:] + items[:i])[:_FILES_MOST] for i in firsts], seconds, barrier))
        replies = [self._reply(pipe, seconds) for pipe in self._pipes[:processes]]
        errors = {reply for reply in replies if isinstance(reply, str)}
        if errors:
            raise RuntimeError("; ".join(sorted(errors)))
        return sum(rate for rate, _ in replies), replies[0][1]

    def _reply(self, pipe: Connection, seconds: float) -> Any:
        with suppress(EOFError):
            if pipe.poll(seconds + _START_SECONDS):
                return pipe.recv()
        raise RuntimeError("a process crashed or hung")

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        self._barrier_manager.shutdown()


def require_same_frames(name: str, clip: np.ndarray, expected: np.ndarray) -> None:
    if clip.shape != expected.shape:
        raise RuntimeError(f"{name} gave a clip of {clip.shape}, not {expected.shape}")
    errors = [np.abs(clip.astype(int) - np.roll(expected, shift, 0)).mean() for shift in (0, 1, -1)]
    if errors[0] > min(_MEAN_ERROR_MOST, *errors[1:]):
        raise RuntimeError(f"{name} gave other frames than were asked for: off by {errors[0]:.1f} levels")


def _serve(pipe: Connection) -> None:
    # MultiVideoDecoder prints a warning for each WebM file, from C++, which would bury the figures.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    while True:
        contender, lists, seconds, barrier = pipe.recv()
        try:
            pipe.send(_run(list(map(contender, lists)), seconds, barrier))
        except Exception as error:
            barrier.abort()
            pipe.send(repr(error))


def _run(readers: list[Iterator[Any]], seconds: float, barrier: Any) -> tuple[float, Any]:
    deadline = [0.0]
    loaded = threading.Event()

    def start() -> None:
        barrier.wait()
        deadline[0] = time.monotonic() + seconds

    ready = threading.Barrier(len(readers), start)

    def read(reader: Iterator[Any]) -> tuple[float, Any]:
        with closing(reader):  # type: ignore[type-var]
            if reader is not readers[0]:  # threads that import a library at once can find it half made
                loaded.wait()
            try:
                first = np.array(next(reader))  # makes the decoder
            except BaseException:
                ready.abort()
                raise
            finally:
                loaded.set()
            ready.wait()
            began = ended = time.monotonic()
            frames = 0
            # Only clips that end while all threads still run are counted, unless the first takes longer.
            for clip in reader:
                now = time.monotonic()
                if now <= deadline[0] or not frames:
                    frames = frames + len(clip)
                    ended = now
                if now > deadline[0]:
                    break
            return frames / (ended - began), first

    with ThreadPoolExecutor(len(readers)) as pool:
        futures = [pool.submit(read, reader) for reader in readers]
    # PyTorch keeps freed memory for the stream that used it, and each measurement has new streams.
    torch = sys.modules.get("torch")
    if torch:
        torch.cuda.empty_cache()
    # One thread's failure breaks the others' barrier, and it is the cause that should be raised.
    futures.sort(key=lambda future: isinstance(future.exception(), threading.BrokenBarrierError))
    results = [future.result() for future in futures]
    return sum(rate for rate, _ in results), results[0][1]
