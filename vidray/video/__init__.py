"""Demuxing, decoding and resizing. Knows no storage and no Ray."""
