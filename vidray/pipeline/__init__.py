"""Ray Data. The only importer of Ray."""

from .cluster import Cluster, connect
from .streams import decoded_clips, stored_clips
from .units import live_progress, run_units

__all__ = ["Cluster", "connect", "decoded_clips", "live_progress", "run_units", "stored_clips"]
