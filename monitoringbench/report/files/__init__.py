"""A result's folder and its files."""
