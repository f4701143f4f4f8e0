"""The one path from an entry to finished clips."""
