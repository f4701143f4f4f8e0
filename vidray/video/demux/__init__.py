"""Containers: a file's packets, and where they lie."""
