"""Tracing spans."""
