"""accelerate's and DeepSpeed's settings, laid over what the trainer's own dialect has read."""

from preflight.dialects.reader import Reader


def read_companions(reader: Reader) -> None:
    """Called after the dialect, whichever it is."""
