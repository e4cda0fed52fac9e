"""Variables that do not reach the run."""

import re

from preflight import Finding, Findings, Run, Script, rule
from preflight.core.errors import closest
from preflight.core.fix import Fix, ReplaceText
from preflight.core.lazy import regex
from preflight.core.script import Command
from preflight.core.span import Span

# Libraries read these from the environment, and scripts have no other use for the names.
_FOR_THE_PROCESS = regex(
    r"(PYTORCH|NCCL|TORCH_NCCL|TORCH_CUDNN|GLOO|CUBLAS)_\w+|CUDA_(VISIBLE_DEVICES|LAUNCH_BLOCKING|DEVICE_\w+)"
    r"|(OMP|MKL)_NUM_THREADS|HF_(HOME|HUB_\w+|DATASETS_\w+)|TRANSFORMERS_(CACHE|OFFLINE)|WANDB_(MODE|DISABLED)"
)
_SPACED = regex(r"(?:export[ \t]+)?([A-Za-z_]\w*)([ \t]+=[ \t]*|=[ \t]+)(.*)")


def _is_used(script: Script, name: str) -> bool:
    """Whether the name stands anywhere but on the left of a plain assignment, or in a comment."""
    use = re.compile(rf"(?m)^[^#\n]*(\$\{{?[#!]?|\b(export|declare|unset)\b[^#\n]*\b|\(\([^#\n]*\b){name}\b")
    return any(use.search(source.text) for source in script.sources if name in source.text)


@rule("warning")
def variable_not_exported(script: Script, run: Run) -> Findings:
    """A variable that is set on a line of its own, without `export`, never reaches the trainer.

    Example, bad (-) and good (+):

    ```diff train.sh
    - CUDA_VISIBLE_DEVICES=1
    + export CUDA_VISIBLE_DEVICES=1
      python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Environment".
    """
    last_run = max((at for at, command in enumerate(script.commands) if script.trains_at(command)), default=0)
    prefixed = {name for command in script.commands if command.words for name, _ in command.assigned}
    for command in script.commands[:last_run]:
        for name, place in () if command.words else command.assigned:
            is_lost = _FOR_THE_PROCESS.fullmatch(name) and name not in prefixed and not _is_used(script, name)
            if is_lost and run.env.get(name).known and run.env.get(name).get(None) is None:
                start = Span(place.source, place.start, place.start)
                yield Finding(
                    f"{name} is set but not exported, so it has no effect",
                    at=[place],
                    help=f"write `export {name}=...`",
                    fix=Fix(ReplaceText(start, "export "), safe=False) if len(command.assigned) == 1 else None,
                )


def _spaced(command: Command, script: Script) -> re.Match[str] | None:
    text = command.span.text
    if not any(sign in text for sign in (" =", "= ", "\t=", "=\t")) or not (match := _SPACED.match(text)):
        return None
    name, sign, value = match.groups()
    if not sign.startswith("="):
        return None if name in ("echo", "printf", "test") else match
    # `NAME= program` empties a variable for one command, and `export NAME= OTHER` exports two.
    if text.startswith("export"):
        return match if re.fullmatch(r"[\w\"']*[/.-][^\s=]*|\d+", value) else None
    is_missed = len(command.words) == 1 and any(name == unset for unset, _ in script.unset)
    return match if is_missed or re.fullmatch(r"[\d.]+(e-?\d+)?", value) else None


@rule("warning")
def space_in_assignment(script: Script) -> Findings:
    """With a space beside `=`, the shell runs a command instead of setting the variable.

    Example, bad (-) and good (+):

    ```diff train.sh
    - LR = 2e-4
    + LR=2e-4
      python train.py --lr $LR --batch_size 64
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Shell Parameters".
    """
    for command in script.commands if script.runs else ():
        if spaced := _spaced(command, script):
            sign = Span(command.span.source, command.span.start + spaced.start(2), command.span.start + spaced.end(2))
            yield Finding(
                f"{spaced[1]} is not set here",
                at=[sign],
                help="remove the spaces around `=`",
                fix=Fix(ReplaceText(sign, "="), safe=False),
            )


@rule("warning")
def misspelt_shell_variable(script: Script) -> Findings:
    """The training command uses a variable that nothing sets, while one of nearly the same name is set and never used.

    The shell puts nothing in its place, so a flag loses its value or a path a part.

    Example, bad (-) and good (+):

    ```diff train.sh
      LEARNING_RATE=2e-4
    - python train.py --batch_size 64 --lr $LEARNIG_RATE
    + python train.py --batch_size 64 --lr $LEARNING_RATE
    ```

        preflight check train.sh --target none

    Sources:
    - The Bash manual, "Shell Parameter Expansion".
    """
    plain = {name.upper(): (name, at) for each in script.commands if not each.words for name, at in each.assigned}
    for name, place in dict(script.unset).items():
        if not any(run.holds(place) for run in script.runs):
            continue
        if close := closest(name.upper(), plain, 0.88):
            meant, assignment = plain[close]
            if meant != name and re.sub(r"\D", "", meant) == re.sub(r"\D", "", name) and not _is_used(script, meant):
                yield Finding(f"nothing sets {name}", at=[place, assignment], help=f"did you mean ${meant}?")
