"""How a run is spread over GPUs."""
