"""A user's own code as a monitor."""
