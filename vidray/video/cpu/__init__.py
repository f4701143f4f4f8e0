"""Decoding and resizing without a GPU."""
