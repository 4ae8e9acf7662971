"""Compiling through a cache on disk: `compilation` makes the keys, and `disk_cache` keeps the bytes."""
