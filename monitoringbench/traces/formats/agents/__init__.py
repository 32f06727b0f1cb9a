"""The logs that agents keep of their own runs."""
