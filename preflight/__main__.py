"""The `preflight` command, in a process of its own."""

import atexit
import gc
import os
import sys


def run() -> None:
    # Nearly all that a check makes is needed until it ends, so looking for garbage is wasted.
    gc.set_threshold(200_000)
    from preflight.cli.plain import check_plainly, plain_arguments

    if plain := plain_arguments(sys.argv[1:]):
        _leave_at_once(code := check_plainly(plain[0], **plain[1]))
        sys.exit(code)
    from preflight.cli import main

    try:
        main(prog_name="preflight")
    except SystemExit as stop:
        if sys.argv[1:2] == ["check"] and isinstance(stop.code, int):
            _leave_at_once(stop.code)
        raise


def _leave_at_once(code: int) -> None:
    """Without taking apart each module and object, which costs as much as running the rules."""
    atexit._run_exitfuncs()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (AttributeError, OSError):  # a stream is closed, which the usual way out deals with
        return
    os._exit(code)


if __name__ == "__main__":
    run()
