"""What the tests of a command's dry run share."""

import json
import os
import sys
import time
from pathlib import Path

from helpers import FIXTURES, cli

TRAINERS = FIXTURES / "trainers"
LOOP = [sys.executable, TRAINERS / "loop.py"]


def dry_run(*words):
    """The trial, with `found` (its findings by rule) and `code`. Other rules would judge this host."""
    result = cli("dry-run", "--format", "json", "--select", "dry-run", "--timeout", 600, *words)
    assert result.exit_code in (0, 1), result.output
    answer = json.loads(result.stdout)
    found = {finding["rule"]: finding for finding in answer["findings"]}
    assert not [each for each in found.values() if "the rule itself failed" in each["message"]]
    return answer["trial"] | {"found": found, "code": result.exit_code}


def snapshot():
    """All that is in the working folder."""
    return {
        str(path): (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode) if path.is_file() else None
        for path in Path().rglob("*")
    }


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def executable(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    os.chmod(name, 0o755)
    return os.path.abspath(name)
