"""Peak device memory, worked out from a run's facts."""
