"""Models for the tests. Actors import this module by its name."""

import os
import time
from glob import glob

import numpy as np


def on_host(frames):
    return frames.get() if hasattr(frames, "get") else frames


class Describer:
    version = "1"

    def __init__(self, log=None, fail_on=None, api_token=None, pause=0):
        self._log, self._fail_on = log, fail_on
        time.sleep(pause)
        self._note("made")

    def __call__(self, batch):
        self._note(" ".join(map(str, batch.video_ids)))
        if self._fail_on and glob(self._fail_on):
            raise ZeroDivisionError(f"the model's own fault on {batch.video_ids}")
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
