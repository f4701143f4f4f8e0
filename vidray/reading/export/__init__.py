"""Write a dataset's clips as loose MP4s with captions."""

from .export import export

__all__ = ["export"]
