"""Models for the tests. Actors import this module by its name."""

import os
import time

import numpy as np


def on_host(frames):
    return frames.get() if hasattr(frames, "get") else frames


class Describer:
    version = "1"

    def __init__(self, log=None, fail_on=None, api_token=None, pause=0):
        """`fail_on` and `api_token` only carry secrets, as in the datasets of earlier releases."""
        self._log = log
        time.sleep(pause)
        self._note("made")

    def __call__(self, batch):
        self._note(" ".join(map(str, batch.video_ids)))
        frames = on_host(batch.frames).astype(np.float32)
        return {
            "level": frames.mean(axis=(1, 2, 3, 4)),
            "colour": frames.mean(axis=(1, 2, 3)).astype(np.float16),
            "caption": [
                f"{label} from {numbers[0]}" for label, numbers in zip(batch.labels, batch.frame_numbers, strict=True)
            ],
            "latent": [
                clip[: (numbers >= 0).sum(), ::8, ::8, 0]
                for clip, numbers in zip(frames, batch.frame_numbers, strict=True)
            ],
        }

    def _note(self, line):
        if self._log:
            with open(self._log, "a") as file:
                print(os.getpid(), line, file=file)


class Picky(Describer):
    """Raises on the first clip of one video. Later videos wait until the gate's file exists."""

    def __init__(self, bad_video, gate=None, first_gated=0):
        super().__init__()
        self._bad_video, self._gate, self._first_gated = bad_video, gate, first_gated

    def __call__(self, batch):
        while self._gate and batch.video_ids.max() >= self._first_gated and not os.path.exists(self._gate):
            time.sleep(0.1)
        if any((batch.video_ids == self._bad_video) & (batch.frame_numbers[:, 0] == 0)):
            raise ZeroDivisionError("not this one")
        return super().__call__(batch)
