"""Batches straight from videos, for a training loop.

sampler.py plans each epoch. feed.py deals its samples out to worker processes and gathers them into batches. A worker
(decoding.py) draws each sample's frames and crop (draws.py), and decodes it into a slot of shared memory (ring.py).
"""

from .loader import Loader

__all__ = ["Loader"]
