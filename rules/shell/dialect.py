"""Bash's syntax in a script that another shell runs."""

import os

from preflight import Finding, Findings, Script, rule
from preflight.core.lazy import regex
from preflight.core.span import Span

# dash stops at each: a slice or a replacement, an item of an array, and an array.
_BASH_ONLY = regex(r"(?m)^[^#\n']*?(\$\{(?:@|\w+)(?::\d|/|\[)[^}\n]*\}|(?<!\S)\w+\+?=\()")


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
