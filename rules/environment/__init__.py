"""The variables that a job starts with."""

from preflight import Environment, Fact, Machine, Run
from preflight.core.run import NO_DIALECT
from preflight.sources.load import format_of


def value_of(variable: Fact[str | None]) -> str | None:
    """None unless it is seen to be set. One that an unread file might set is not read, so nothing rests on it."""
    return variable.value if variable.firm or (variable.known and variable.span) else None


def is_on(env: Environment, name: str) -> bool:
    return (value_of(env.get(name)) or "").strip() == "1"


def bears_on_training(variable: Fact[str | None], run: Run) -> bool:
    """A script in which nothing trains may well be for tests or debugging."""
    return run.dialect != NO_DIALECT or (variable.span is not None and format_of(variable.span.source.name) == "env")


def may_use_cuda(run: Run, machine: Machine) -> bool:
    """A job that names no device, and is only checked on a Mac, may be meant for another machine."""
    device = run.hardware.device
    return not device.firm or device.value == "cuda" or (device.origin == "derived" and not machine.final)
