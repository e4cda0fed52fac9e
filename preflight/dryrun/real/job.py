"""The running command, as preflight sees it through its keeper."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from preflight.dryrun.real import family
from preflight.dryrun.real.scratch import Scratch
from preflight.dryrun.supervisor import Event

_TAIL_BYTES = 16_000
_TAIL_LINES = 20
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import types
package = sys.modules["preflight_dryrun"] = types.ModuleType("preflight_dryrun")
package.__path__ = [sys.argv[1]]
from preflight_dryrun.real.keeper import main
main()
"""


class Job:
    def __init__(self, argv: Sequence[str], scratch: Scratch) -> None:
        self._scratch = scratch
        self._read: dict[str, int] = {}  # bytes, by file of events
        self.keeper = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, str(Path(__file__).parent.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        orders = {"scratch": scratch.folder, "env": scratch.env, "free": scratch.free, "landlock": scratch.landlock}
        assert self.keeper.stdin is not None
        with suppress(OSError):
            self.keeper.stdin.write(json.dumps({"argv": list(argv), **orders}).encode() + b"\n")
            self.keeper.stdin.flush()

    def new_events(self) -> list[Event]:
        events: list[Event] = []
        with suppress(FileNotFoundError):
            # The keeper's come first in the reading, so that all that led to the job's end is read with it.
            own = self._lines(str(self.keeper.pid))
            for name in os.listdir(f"{self._scratch.folder}/events"):
                events += self._lines(name) if name != str(self.keeper.pid) else []
            events += own
        return events

    def _lines(self, name: str) -> list[Event]:
        try:
            with open(f"{self._scratch.folder}/events/{name}", "rb") as file:
                file.seek(self._read.get(name, 0))
                whole, end, _ = file.read().rpartition(b"\n")
        except FileNotFoundError:
            return []
        self._read[name] = self._read.get(name, 0) + len(whole + end)
        return [json.loads(line) for line in whole.splitlines()]

    def output(self) -> tuple[str, ...]:
        """Its last lines, without colours and without what progress bars have drawn over."""
        try:
            with open(f"{self._scratch.folder}/output", "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
                text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", file.read().decode(errors="replace"))
        except OSError:
            return ()
        text = re.sub(r'(?m)^.*File ".*/dryrun/probe/\w+\.py".*\n(?:(?:\[rank\d+\]:)?    .*\n)*', "", text)
        lines = (line.rstrip().rpartition("\r")[2][:300] for line in text.split("\n"))
        return tuple(line for line in lines if line.strip(" ^~"))[-_TAIL_LINES:]

    def stop(self) -> list[str]:
        """Gives the paths that could not be cleaned up."""
        answer = b""
        with suppress(OSError):
            answer, _ = self.keeper.communicate()
        if answer:
            return list(json.loads(answer))
        family.end_all(lambda: family.marked(self._scratch.folder))  # the keeper has been killed
        return self._scratch.made.undo() if os.path.isdir(self._scratch.folder) else []
