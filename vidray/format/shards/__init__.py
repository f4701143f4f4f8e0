"""Shard files, in both format versions."""
