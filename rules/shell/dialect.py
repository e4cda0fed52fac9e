"""Syntax at which the shell that runs a script stops."""

import os

from preflight import Finding, Findings, Script, rule
from preflight.core.lazy import regex
from preflight.core.span import Span

# dash stops at each: a slice or a replacement, an item of an array, and an array.
_BASH_ONLY = regex(r"(?m)^[^#\n']*?(\$\{(?:@|\w+)(?::\d|/|\[)[^}\n]*\}|(?<!\S)\w+\+?=\()")


@rule("error")
def shell_syntax_error(script: Script) -> Findings:
    """Bash stops at a command that it cannot parse, and runs nothing from there on.

    It is an error when a training command is lost by it. It is a warning where the training stands above the fault or
    in another file, in a template, and for a Markdown fence or a here-document that never ends, which bash reads in a
    way that was not meant. A script for another shell is not judged.

    Example, bad (-) and good (+):

    ```diff train.sh
      if [ -d data ]; then
        python train.py --lr 2e-4 --batch_size 64
    + fi
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Shell Syntax" and "Shell Commands".
    """
    for fault in script.faults:
        message = f"invalid shell: {fault.message}"
        yield Finding(message, at=[fault.span], help=fault.help, severity=None if fault.certain else "warning")


@rule("warning")
def bash_script_run_by_sh(script: Script) -> Findings:
    """`sh FILE` ignores the file's first line. On Debian and Ubuntu sh is dash, which stops at Bash's own syntax.

    Example, bad (-) and good (+):

    ```diff run.sh
    - sh launch.sh 2 --lr 1e-4 --batch_size 8
    + bash launch.sh 2 --lr 1e-4 --batch_size 8
    ```

    ```diff launch.sh
      #!/bin/bash
      torchrun --nproc_per_node $1 train.py ${@:2}
    ```

        preflight check run.sh --target none

    Sources:
    - https://github.com/open-mmlab/OpenPCDet/issues/148
    """
    sources = {os.path.basename(source.name): source for source in script.sources}
    for command in script.commands if script.runs else ():
        program, file, *_ = (*command.words, "", "")
        source = sources.get(os.path.basename(file)) if program == "sh" else None
        if source and (found := _BASH_ONLY.search(source.text)):
            yield Finding(
                f"sh runs {source.name}, which needs Bash",
                at=[command.places[0], Span(source, *found.span(1))],
                help="start it with bash",
            )
