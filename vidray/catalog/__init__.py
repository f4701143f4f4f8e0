"""Know a collection before decoding it: its files' facts, its duplicates, and splits that do not leak."""
