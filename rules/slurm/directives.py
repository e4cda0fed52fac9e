"""`#SBATCH` lines that do not mean what they seem to."""

import re

from preflight import Finding, Findings, Run, Script, rule
from preflight.core.lazy import regex
from preflight.core.span import Source, Span
from preflight.core.units import GIB, plural, show_size

_DIRECTIVE = regex(r"(?mi)^([ \t]*)#(SBATCH)[ \t]+(-[^\r\n]*)")
_FIRST_COMMAND = regex(r"(?m)^[ \t]*[^#\s][^\r\n]*")
_UNDERSCORED = regex(r"--(?:[a-z]+-)*(?:job|ntasks|cpus|gpus|mem|mail|per)_[a-z_-]+")
_COUNTED = regex(r"(?:--(?:nodes|ntasks|gpus|gres|cpus|mem|time|array)[a-z-]*[= ]|-[NncGt] ?)[^\s#]*\$")


def _fault(source: Source, match: re.Match[str], first: re.Match[str] | None) -> tuple[str, str, Span | None] | None:
    if first and first.start() < match.start():
        # One that the script writes into another job is that job's.
        if re.search(r"<<|\b(echo|printf)\b[^\n]*\Z|=[\"'][^\"']*\Z", source.text[first.start() : match.start()]):
            return None
        return "it stands after the first command", "move it above every command", Span(source, *first.span())
    if match[1] or match[2] != "SBATCH":
        return "it does not start its line with `#SBATCH`", "write `#SBATCH` in capitals, in the first column", None
    return None


@rule("warning")
def sbatch_directive_ignored(script: Script) -> Findings:
    """sbatch takes this line for a comment, so the job gets the cluster's defaults instead of what it asks for.

    It stops reading directives at the first line that is neither blank nor a comment, `set -e` included.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
    - set -e
      #SBATCH --gpus-per-node=1
    + set -e
      python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1), "Description".
    """
    for source in script.sources:
        first = _FIRST_COMMAND.search(source.text)
        faults = [
            (match, fault) for match in _DIRECTIVE.finditer(source.text) if (fault := _fault(source, match, first))
        ]
        if faults:
            match, (cause, advice, command) = faults[0]
            others = f", as are {plural(len(faults) - 1, 'other')}" if faults[1:] else ""
            message = f"this directive is ignored{others}: {cause}"
            yield Finding(message, at=[Span(source, *match.span()), command], help=advice)


@rule("warning")
def sbatch_directive_refused(script: Script) -> Findings:
    """sbatch refuses this directive: its options have hyphens, and no shell expands a variable in it.

    It is only a warning, since the file may be a template that is filled in before it is submitted.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
    - #SBATCH --gpus_per_node=1
    + #SBATCH --gpus-per-node=1
      python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1), "Description" and "Options".
    """
    for source in script.sources:
        first = _FIRST_COMMAND.search(source.text)
        for match in _DIRECTIVE.finditer(source.text, 0, first.start() if first else len(source.text)):
            place = Span(source, *match.span(3))
            if option := _UNDERSCORED.match(match[3]):
                yield Finding(
                    f"sbatch has no option {option[0]}", at=[place], help=f"write {option[0].replace('_', '-')}"
                )
            elif _COUNTED.match(match[3]):
                advice = "write the value out, or give the option on sbatch's command line"
                yield Finding("a variable in a directive stays as it is written", at=[place], help=advice)


@rule("warning")
def slurm_unit_mistaken(run: Run) -> Findings:
    """SLURM counts a bare `--mem` in MiB, and reads `--time=24:00` as minutes and seconds, so the job is killed early.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
    - #SBATCH --mem=64
    + #SBATCH --mem=64G
      python train.py --lr 2e-4 --batch_size 64
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1), `--mem` and `--time`.
    """
    memory, limit = run.job.memory, run.job.time_limit
    if memory.known and memory.span and memory.span.text.isdecimal() and memory.value < GIB:
        advice = f"write {memory.span.text}G for GiB"
        yield Finding(f"{memory.spelling} gives the job {show_size(memory.value)}", at=[memory], help=advice)
    # Half an hour and less are usual for a trial. These are not: they are how people count hours.
    if limit.known and limit.span and re.fullmatch(r"(0?[1-8]|12|24|36|48|72|96):00", limit.span.text):
        message = f"{limit.spelling} gives the job {plural(limit.value // 60, 'minute')}"
        yield Finding(message, at=[limit], help=f"write {limit.span.text}:00 for hours")


@rule("warning")
def no_gpu_requested(run: Run) -> Findings:
    """SLURM gives a job only the GPUs that it asks for, even on a GPU partition, so CUDA finds none.

    The run then stops, or crawls on the CPU. Some clusters hand out whole nodes, so the rule is silent where the job
    looks written for one: it has `--exclusive` or a constraint, starts several processes on a node, or names a
    partition and leaves the memory to it. Where the partition, account or QOS is named for CPUs, the run
    must ask for CUDA itself.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --partition=gpu --mem=32G
    + #SBATCH --gres=gpu:1
      python train.py --device cuda --lr 2e-4 --batch_size 64
    ```

        preflight check job.sbatch --target none

    Sources:
    - sbatch(1), `--gres` and `--gpus`.
    - Slurm, `src/plugins/gres/common/gres_common.c`: `gres_common_gpu_set_env`.
    """
    job, device = run.job, run.hardware.device
    if not job.without_gpus.get(False) or job.gpus.known or job.gpus.span or run.parallel.processes.get(1) > 1:
        return
    if device.value == "cuda":
        yield Finding(
            "the run is to use CUDA, and the job asks for no GPU",
            at=[job.without_gpus, device],
            help="add `#SBATCH --gres=gpu:1`, or as many as the run needs on a node",
        )
