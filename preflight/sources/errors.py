"""How reading fails, and the limits that keep it quick."""

MAX_BYTES = 2**20
MAX_DEPTH = 100
MAX_NODES = 100_000
MOST_REPEATS = 100  # recorded for one file


class ParseError(Exception):
    """The text is not valid in its format."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.message = message[:1].lower() + message[1:]
        self.offset = offset


class UnreadableError(Exception):
    """The file may be valid, but we cannot or will not read it."""


class OtherKindError(UnreadableError):
    """The file is nothing that we check, so nothing is lost by passing over it."""


def too_many_values() -> UnreadableError:
    return UnreadableError(f"it holds more than {MAX_NODES:,} values")


def too_deep() -> UnreadableError:
    return UnreadableError(f"it is nested more than {MAX_DEPTH} levels deep")
