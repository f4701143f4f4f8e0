"""Read a finished dataset: clips, batches and PyTorch items."""

from .dataset import Dataset

__all__ = ["Dataset"]
