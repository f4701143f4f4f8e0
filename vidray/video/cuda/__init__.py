"""NVDEC and the resize kernel."""
