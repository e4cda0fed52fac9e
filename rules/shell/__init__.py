"""Scripts that do not start what they seem to."""
