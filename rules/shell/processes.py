"""Scripts that end their own work."""

import re

from preflight import Finding, Findings, Script, rule


@rule("warning")
def pkill_matches_own_shell(script: Script) -> Findings:
    """`pkill -f` matches whole command lines, and the shell that runs it has the pattern in its own, so it dies there.

    What follows, such as the relaunch, never happens. This is so under `ssh host "..."` and `bash -c`, and in a script
    whose own name matches.

    Example, bad (-) and good (+):

    ```diff relaunch.sh
    - ssh node "pkill -f train.py; nohup python train.py --lr 1e-4 &"
    + ssh node "pkill -f '[t]rain.py'"
    + ssh node "nohup python train.py --lr 1e-4 &"
    ```

        preflight check relaunch.sh --target none

    Sources:
    - pgrep(1): `-f` uses the full command line, and only pkill itself is left out.
    - A research cluster's incident log, November 2026.
    """
    for at, command in enumerate(script.commands):
        words = command.words[command.words[:1] == ("sudo",) :]
        options = "".join(word for word in words[1:] if re.fullmatch(r"-[a-z\d]+|--full|--exact", word))
        if words[:1] != ("pkill",) or "f" not in options or re.search("[xnoP]", options):
            continue
        goes_on = any(later.shell == command.shell for later in script.commands[at + 1 :])
        if goes_on and _matches(words[-1], command.shell):
            yield Finding(
                f"the pattern `{words[-1][:40]}` also matches the shell that runs pkill",
                at=[command.span],
                help="kill in a command of its own, with a pattern such as '[t]rain.py'; or keep the job's process id",
            )


def _matches(pattern: str, command_line: str) -> bool:
    """Only patterns without groups or repeats are tried, so none can take long."""
    if (
        pattern.startswith("-")
        or not re.fullmatch(r"(?:[\w ./=:|-]|\\\.|\[\w\]|\.\*)+", pattern)
        or pattern.count("*") > 2
    ):
        return False
    try:
        return bool(re.search(pattern, command_line[:2000]))
    except re.error:
        return False
