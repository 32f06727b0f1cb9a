"""Conversations as model APIs and agent frameworks store them."""
