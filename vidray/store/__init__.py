"""Inputs, lists and datasets in storage. The only user of fsspec."""
