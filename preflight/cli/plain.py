"""The usual forms of `preflight check`, read without click, which takes a sixth of a cold check to start."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from preflight.machine.interpreter import ask_usual_python_early, stop_asking

_SWITCHES = {"--hook": "hook", "--strict": "strict"}
_MOST_PROCESSES = 4  # each adds to the memory


def plain_arguments(words: Sequence[str]) -> tuple[list[str], dict[str, Any]] | None:
    """The paths and the options. None for any other command line, which is left to click."""
    if list(words[:1]) != ["check"] or os.name != "posix" or "_PREFLIGHT_COMPLETE" in os.environ:
        return None
    paths: list[str] = []
    options: dict[str, Any] = {}
    for word in (rest := iter(words[1:])):
        if word in _SWITCHES:
            options[_SWITCHES[word]] = True
        elif word == "--target" and (target := next(rest, None)) is not None:
            options["target"] = target
        elif word.startswith("-"):
            return None
        else:
            paths.append(word)
    return paths, options


def check_plainly(paths: Sequence[str], strict: bool | None = None, **options: Any) -> int:
    """The exit code. An interrupt and a closed pipe end it as they do under click."""
    if not options:  # then the target is most likely this host
        ask_usual_python_early(os.environ)
    from preflight.cli import output
    from preflight.cli.failing import drop_unwritten, failed
    from preflight.engine.api import check_paths
    from preflight.engine.workspace import Options

    output.escape_the_unprintable()
    try:
        given = Options(**options, processes=usable_processes())
        report = check_paths(paths or ["."], given)
        output.say_check(report, given, verbose=False)
    except KeyboardInterrupt:
        output.say("\nAborted!", err=True)
        return 1
    except BrokenPipeError:
        drop_unwritten()
        return 1
    except Exception as error:
        return failed(error)
    finally:
        stop_asking()
    return output.STOPPED if report.failed(strict=strict) else output.GO


def usable_processes() -> int:
    """Only on Linux is it safe to fork."""
    return min(len(os.sched_getaffinity(0)), _MOST_PROCESSES) if sys.platform == "linux" else 1
