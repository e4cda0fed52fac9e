"""The command line."""

from typing import TYPE_CHECKING

__all__ = ["main"]

if TYPE_CHECKING:
    from preflight.cli.group import main
else:

    def __getattr__(name):
        """A plain check does without click."""
        if name != "main":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from preflight.cli.group import main

        return main
