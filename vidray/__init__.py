"""Turn video files into training data with Ray Data, NVDEC and CUDA."""

from .api import find_duplicates, find_shots, materialize, open, probe, read_clips, read_video, remove, split
from .clip import Batch, Clip, Shot
from .errors import DatasetError, JobError, UsageError, VideoError, VidrayError
from .loader import Loader
from .plan.augment import RandomCrop, RandomFlip, RandomResizedCrop, ThreeCrop
from .reading import Dataset
from .version import __version__ as __version__

__all__ = [
    "Batch",
    "Clip",
    "Dataset",
    "DatasetError",
    "JobError",
    "Loader",
    "RandomCrop",
    "RandomFlip",
    "RandomResizedCrop",
    "Shot",
    "ThreeCrop",
    "UsageError",
    "VideoError",
    "VidrayError",
    "find_duplicates",
    "find_shots",
    "materialize",
    "open",
    "probe",
    "read_clips",
    "read_video",
    "remove",
    "split",
]
