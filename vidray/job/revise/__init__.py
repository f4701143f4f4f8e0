"""Change a finished dataset: updates and removals."""
