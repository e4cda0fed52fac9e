"""The data, and the loader that reads it."""
