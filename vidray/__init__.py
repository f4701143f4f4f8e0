"""Turn video files into training data with Ray Data, NVDEC and CUDA."""

__version__ = "1.0.0"

from .api import materialize, open, read_clips, read_video
from .clip import Batch, Clip
from .dataset import Dataset
from .errors import DatasetError, JobError, UsageError, VideoError, VidrayError

__all__ = [
    "Batch",
    "Clip",
    "Dataset",
    "DatasetError",
    "JobError",
    "UsageError",
    "VideoError",
    "VidrayError",
    "materialize",
    "open",
    "read_clips",
    "read_video",
]
