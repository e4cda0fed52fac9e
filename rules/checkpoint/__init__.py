"""Whether a run's work survives it, and whether it can go on from there."""
