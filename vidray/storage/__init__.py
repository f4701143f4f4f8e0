"""Locations, retries and secrets. The only importer of fsspec."""
