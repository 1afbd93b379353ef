"""Plumbing that knows nothing of speech: files, the cache, processes and devices."""
