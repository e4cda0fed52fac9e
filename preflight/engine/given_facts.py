"""Facts that the user supplies, by `--set` or in the settings."""

from preflight.core.errors import did_you_mean
from preflight.core.fact import Fact
from preflight.core.run import run_fact_names
from preflight.core.sheet import SLOTS
from preflight.core.span import Span

PACKAGE = "packages."


def check_fact_name(name: str) -> None:
    if name not in run_fact_names():
        raise ValueError(f"there is no fact `{name}`{did_you_mean(name, run_fact_names())}")


def given_fact(name: str, raw: object, span: Span | None = None) -> Fact[object]:
    """Raises ValueError for an unknown name, or a value that does not suit it."""
    if name.startswith(PACKAGE):
        # As a number, 2.10 would already have become 2.1.
        if not isinstance(raw, str) or not (raw == "" or raw[0].isdigit()):
            raise ValueError(f'`{name}`: expected a version as text, such as "2.11.0", or "" for absent')
        return Fact(raw, "set", span, name)
    check_fact_name(name)
    try:
        return Fact(SLOTS[name].parse(raw), "set", span, name)
    except ValueError as error:
        example = ", such as 7e9" if name == "model.params" else ""
        raise ValueError(f"`{name}`: {error}{example}") from None
