"""One work unit, from entries to marker; crashes and hangs."""
