"""The dataset format: its manifest, tables and shards."""
