"""Ray Data. The only importer of Ray."""

import os

# Read on import. Under `uv run`, Ray would upload the working directory and move the workers into the copy.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

from ray.data import Dataset as RayDataset

from .cluster import Cluster, connect
from .decoded_clips import Reading, decoded_clips
from .stored_clips import stored_clips

__all__ = ["Cluster", "RayDataset", "Reading", "connect", "decoded_clips", "stored_clips"]
