"""NVDEC. paths.py says which streams go through PyNvVideoCodec (library.py), and which to the driver (direct/)."""
