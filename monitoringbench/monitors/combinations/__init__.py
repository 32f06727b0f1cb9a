"""Monitors that are made of other monitors. `spelling.WRAPPERS` lists them."""
