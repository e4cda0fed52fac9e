"""Scripts and .env files that an editor has saved in a form that the shell does not read."""

import re

from preflight import Document, Finding, Findings, Fix, Machine, ReplaceText, Script, rule
from preflight.core.lazy import regex
from preflight.core.span import Source, Span

_ASSIGNS = regex(r"(?m)^[ \t]*(?:export[ \t]+)?\w+=[^#\r\n]*\r$")
_PLAIN = "save the file as UTF-8 without a byte order mark"


@rule("error")
def crlf_line_endings(script: Script, machine: Machine) -> Findings:
    """A shell keeps the carriage return of a Windows line ending, which breaks continued commands and values.

    sbatch refuses a script with even one. Elsewhere it is an error where it cuts a training command short, or where
    bash cannot parse the script as far as the training. Otherwise it is a warning, as it is for a .env file that a
    script sources, whose values then end in that character.

    Example, bad (-) and good (+), where ^M is the carriage return:

    ```diff train.sh
    - python train.py \\^M
    + python train.py \\
        --lr 2e-4 --batch_size 64
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Escape Character"; SLURM, `contains_dos_linebreak` in `sbatch.c`.
    """
    if machine.os.get("") == "windows":  # where git writes them on checkout, and Git Bash copes
        return
    for source in script.sources:
        # One that is pulled in only under a condition may never be read.
        is_read = source is script.sources[0] or any(
            command.span.source is source and not command.doubt for command in script.commands
        )
        matters = is_read and bool(script.runs)
        if "\r\n" in source.text:
            fatal = next((each for each in script.fatal_endings if each.span.source is source), None)
            message = "the script has Windows line endings" + (f", so {fatal.message}" if fatal else "")
            end = fatal.span.start if fatal else source.text.index("\r\n")
            yield _endings(message, source, end, is_fatal=matters and fatal is not None)
        elif "\r" in source.text and "\n" not in source.text:
            message = "the script's lines end in carriage returns alone, so the shell takes them for one line"
            yield _endings(message, source, source.text.index("\r"), is_fatal=matters)
    for source in script.env_files:
        if value := _ASSIGNS.search(source.text):
            message = "the file has Windows line endings, so each value that is sourced ends in a carriage return"
            yield _endings(message, source, value.end() - 1, is_fatal=False)


def _endings(message: str, source: Source, end: int, *, is_fatal: bool) -> Finding:
    pattern, plain = ("\r(?=\n)", "") if "\n" in source.text else ("\r", "\n")
    edits = [ReplaceText(Span(source, *match.span()), plain) for match in re.finditer(pattern, source.text)]
    return Finding(
        message,
        at=[Span(source, source.line_start(source.position(end)[0]), end)],
        help="save it with LF endings; `*.sh text eol=lf` in .gitattributes keeps it so",
        fix=Fix(*edits, safe=True) if edits else None,
        severity=None if is_fatal else "warning",
    )


@rule("error")
def script_encoding(document: Document) -> Findings:
    """A shell cannot run a script in UTF-16, and takes a byte order mark for part of the first line.

    Windows PowerShell's `>` writes UTF-16, and Notepad offers both. After a byte order mark sbatch does not find the
    `#!` and refuses the script. Elsewhere that is a warning: the first line fails, and the script goes on, under
    whichever shell started it. In a .env file the first variable is lost. A script that may never be started gets a
    warning too, as does one that is sourced: the script around it goes on.

    Example, bad (-) and good (+), where <BOM> is the byte order mark:

    ```diff train.sbatch
    - <BOM>#!/bin/bash
    + #!/bin/bash
      #SBATCH --gres=gpu:1
      python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check train.sbatch --target none

    Sources:
    - bash: "cannot execute binary file"; sbatch: "This does not look like a batch script".
    """
    text, is_started = document.source.text, document.format == "shell" and not document.root.doubt
    for liberty in document.liberties if document.format in ("shell", "env") else ():
        if liberty.kind == "wide encoding":
            reader = "a shell" if document.format == "shell" else "a shell or a .env loader"
            message, is_fatal = f"the file is in UTF-16 or UTF-32, which {reader} cannot read", is_started
        elif liberty.kind != "byte order mark" or (document.format == "env" and text.startswith(("#", "\r", "\n"))):
            continue
        elif is_fatal := is_started and "\n#SBATCH" in text:
            message = "the script starts with a byte order mark, so sbatch refuses it"
        else:
            message = "the file starts with a byte order mark, which a shell takes for part of the first line"
        yield Finding(message, at=[liberty.span], help=_PLAIN, severity=None if is_fatal else "warning")
