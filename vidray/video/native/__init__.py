"""Python functions as machine code, which runs without the interpreter's lock."""
