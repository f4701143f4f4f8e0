"""Folders, globs and lists, expanded to entries."""
