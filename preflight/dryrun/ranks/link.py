"""The parent's end of the liaison, the child through which it reads and writes the ranks' store."""

import json
import queue
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from preflight.dryrun.child import child_command
from preflight.dryrun.planning import CannotDryRunError

_PARTING_SECONDS = 5


class LinkError(Exception):
    """The store cannot be reached."""


class Link:
    def __init__(self, python: str, env: Mapping[str, str]) -> None:
        self._python = python
        try:
            self._child = subprocess.Popen(
                child_command(python, "liaison"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=env,
                start_new_session=True,  # so that it outlives a signal to the rank's group, and can tell of it
            )
        except OSError as error:
            raise CannotDryRunError(f"{python} would not start: {error.strerror}") from None
        self._answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(self._child.stdout,), daemon=True).start()

    def ask(self, verb: str, *arguments: object) -> None:
        """Call a method of the liaison. Its answer must be taken before the next is called."""
        assert self._child.stdin is not None
        with suppress(OSError):  # its death is the next answer
            self._child.stdin.write(json.dumps([verb, arguments]).encode() + b"\n")
            self._child.stdin.flush()

    def answer(self, seconds: float) -> Any:
        """Raises TimeoutError when there is none yet."""
        try:
            answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            raise TimeoutError from None
        if answer.get("lacks_torch"):
            raise CannotDryRunError(f"{self._python} has no torch; name the job's interpreter with --python")
        if "fault" in answer:
            raise LinkError(answer["fault"])
        return answer["answer"]

    def close(self) -> None:
        """When this returns, any port that the liaison held is free."""
        assert self._child.stdin is not None
        with suppress(OSError):
            self._child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_PARTING_SECONDS)
        self._child.kill()
        with suppress(subprocess.TimeoutExpired):  # a process stuck in a driver call cannot be killed
            self._child.wait(_PARTING_SECONDS)

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                if line.startswith(b'{"answer"'):  # a sitecustomize may print before the child takes over stdout
                    with suppress(ValueError):
                        self._answers.put(json.loads(line))
        self._answers.put({"fault": "the process that held the connection has ended"})
