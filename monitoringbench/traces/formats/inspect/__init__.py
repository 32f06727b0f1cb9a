"""Inspect logs, read one sample at a time without importing Inspect."""
