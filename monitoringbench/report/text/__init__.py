"""Numbers, names and verdicts in plain words."""
