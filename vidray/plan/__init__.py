"""Pure planning: numbers in, numbers out, no I/O."""
