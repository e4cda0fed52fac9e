"""The dry run of the user's own command: whether it may start, its guards, and what its probes report."""
