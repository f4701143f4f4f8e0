"""The dataset format: its writers, its reader and `verify`."""

from .dataset import Dataset

__all__ = ["Dataset"]
