"""Variables that are left on, misspelt, unread or set to what their reader cannot take."""

import re

from preflight import Environment, Fact, Finding, Findings, Fix, Machine, ReplaceText, Run, SetValue, Unset, rule
from preflight.catalog.variables import DEBUG_SWITCHES, FORMATS, NAMES, UNREAD
from preflight.core.errors import closest
from preflight.core.fact import UnknownFactError
from preflight.core.span import Span
from preflight.core.values import flag
from preflight_rules.environment import bears_on_training, value_of

_ALIKE = 0.8  # DEVICE is this like DEVICES, and HCCL is less like NCCL
_CROWDED = 2  # threads a CPU


@rule("warning")
def debug_switch_left_on(env: Environment, run: Run) -> Findings:
    """A switch that helped to find a bug slows every step for as long as it stays on.

    Example, bad (-) and good (+):

    ```diff train.sh
    - export CUDA_LAUNCH_BLOCKING=1
      python train.py --lr 1e-4 --batch_size 32 --epochs 10
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/NVIDIA/nccl/issues/750
    - PyTorch, `torch/__init__.py`, for the sanitizer; Lightning's `Trainer`, for `detect_anomaly`.
    """
    for switch in DEBUG_SWITCHES:
        variable = env.get(switch.name)
        text = value_of(variable)
        if text is not None and re.fullmatch(switch.on, text) and bears_on_training(variable, run):
            yield Finding(
                f"{switch.name}={text[:40]} {switch.cost}",
                at=[variable],
                help=f"remove {switch.name} once you have finished debugging",
                fix=Fix(Unset(variable), safe=True),
                severity=switch.severity,
            )
    if keys := run.configs.get(run.dialect):
        anomalies = keys.get("trainer.detect_anomaly detect_anomaly", flag)
        if anomalies.get(False):
            yield Finding(
                f"{anomalies.spelling} records a traceback for every operation, and checks every gradient",
                at=[anomalies],
                help=anomalies.set_to(False),
                fix=Fix(SetValue(anomalies, False), safe=True),
            )


@rule("error")
def variable_value_invalid(env: Environment) -> Findings:
    """The library that reads this variable cannot use its value, and raises or carries on without it.

    NCCL's switches are numbers, so `true` does nothing. It is an error only where the library raises.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - TORCH_DISTRIBUTED_DEBUG=1
    + TORCH_DISTRIBUTED_DEBUG=INFO
    ```

        preflight check gpu.env --target none

    Sources:
    - NCCL, `src/misc/param.cc`: `ncclLoadParam`.
    - PyTorch 2.13: "The value of TORCH_DISTRIBUTED_DEBUG must be OFF, INFO, or DETAIL."
    """
    for form in FORMATS:
        for name in form.names.split():
            variable = env.get(name)
            if (text := value_of(variable)) is None or re.fullmatch(form.accepted, text):
                continue
            means_on = form.expects == "0 or 1" and text.lower() in ("true", "yes", "on")
            yield Finding(
                f"{name} is {text[:40]!r}, so {form.effect}",
                at=[variable],
                help=variable.set_to(1 if means_on else form.expects),
                fix=Fix(SetValue(variable, 1), safe=True) if means_on else None,
                severity=form.severity,
            )


def _is_slip_for(written: str, name: str) -> bool:
    """Whether it differs only in case, underscores, the order of its words, or a letter or two of one word."""
    words, right = written.upper().split("_"), name.split("_")
    if "".join(words) == "".join(right) or sorted(words) == sorted(right):
        return True
    odd = [pair for pair in zip(words, right, strict=False) if pair[0] != pair[1]]
    return len(words) == len(right) and len(odd) == 1 and closest(odd[0][1], odd[0][:1], _ALIKE) is not None


def _renaming(variable: Fact[str | None], written: str, name: str) -> Fix | None:
    if (value := variable.span) is None:
        return None
    start = value.source.text.rfind(f"{written}=", value.source.line_start(value.line), value.start + 1)
    if start < 0 or value.source.text.count(written) > 1:
        return None
    return Fix(ReplaceText(Span(value.source, start, start + len(written)), name), safe=False)


@rule("warning")
def variable_misspelt(env: Environment) -> Findings:
    """Nothing reads a variable whose name is misspelt, and nothing says so.

    Only names that are a slip away from a well-known one are reported, and only while that one is not set too.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - CUDA_VISIBLE_DEVICE=1
    + CUDA_VISIBLE_DEVICES=1
    ```

        preflight check gpu.env --target none

    Sources:
    - PyTorch, `torch/cuda/__init__.py`: `_parse_visible_devices` reads one name, and without it takes every GPU.
    """
    for written in env.written_names():
        variable = env.get(written)
        if written in NAMES or variable.span is None:
            continue
        meant = next((name for name in sorted(NAMES) if _is_slip_for(written, name)), None)
        if meant and not env.get(meant).span:
            yield Finding(
                f"{written} looks like a slip for {meant}",
                at=[variable],
                help=f"name it {meant}",
                fix=_renaming(variable, written, meant),
            )


@rule("warning")
def variable_not_read(env: Environment, run: Run) -> Findings:
    """This variable is often advised, but no library reads it at run time, so it protects against nothing.

    If your own code reads it, ignore the finding.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - NCCL_TIMEOUT=7200
      NCCL_DEBUG=WARN
    ```

        preflight check gpu.env --target none

    Sources:
    - PyTorch, `torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp`, which lists the variables that it reads.
    """
    keys = run.configs.get(run.dialect)
    has_own_timeout = keys is not None and any("timeout" in path[-1] for path, _ in keys)
    for name, (cause, advice, severity) in UNREAD.items():
        variable = env.get(name)
        if variable.span and bears_on_training(variable, run):
            yield Finding(
                f"{name} does nothing: {cause}",
                at=[variable],
                help=advice,
                severity="note" if has_own_timeout else severity,
            )


@rule("warning")
def threads_exceed_cpus(run: Run, machine: Machine) -> Findings:
    """OMP_NUM_THREADS applies to each process, so the ranks of a node can start far more threads than it has CPUs.

    They then spin while they wait for each other, and starve the data loaders. Up to two threads a CPU is a note.

    Example, bad (-) and good (+):

    ```diff node.toml
      cpus = 64
    ```

    ```diff train.sh
    - export OMP_NUM_THREADS=64
    + export OMP_NUM_THREADS=8
      torchrun --nproc_per_node 8 train.py --lr 1e-4 --batch_size 32 --epochs 10
    ```

        preflight check train.sh --target node.toml

    Sources:
    - PyTorch, `torch/distributed/run.py`: `config_from_args` sets 1 where it is unset, for this reason.
    """
    variable, processes, cpus = run.env.get("OMP_NUM_THREADS"), run.parallel.processes, machine.cpus
    text = value_of(variable) or ""
    if not re.fullmatch(r"\d{1,9}", text) or int(text) < 2:
        return
    if not (machine.final or cpus.span):
        raise UnknownFactError("machine.cpus")
    ranks = processes.get(1)
    if (threads := int(text) * ranks) > cpus.value:
        share = max(1, cpus.value // ranks)
        yield Finding(
            f"OMP_NUM_THREADS={text} makes {threads} threads on a node where the job has {cpus} CPUs",
            at=[variable, processes, cpus],
            help=variable.set_to(share),
            severity=None if threads > _CROWDED * cpus.value else "note",
        )
