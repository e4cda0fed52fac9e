"""The model, and the settings that must fit it."""
