"""A value, and how we came to know it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeVar, cast

from preflight.core.document import Document
from preflight.core.records import dataclass, field, replace
from preflight.core.span import Span
from preflight.core.units import show

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")
T_co = TypeVar("T_co", covariant=True)

Origin = Literal["written", "set", "default", "derived", "assumed", "measured"]

_assumptions: ContextVar["list[Fact[Any]] | None"] = ContextVar("assumptions", default=None)
_shared: ContextVar["dict[object, tuple[Any, list[Fact[Any]]]] | None"] = ContextVar("shared", default=None)


class UnknownFactError(Exception):
    """An unknown fact was read. The engine reports the rule as not checked."""

    def __init__(self, needs: str) -> None:
        self.needs = needs

    def __str__(self) -> str:
        return f"needs {self.needs}"


@dataclass(frozen=True, eq=False, slots=True)
class Fact(Generic[T_co]):
    """Unknown (no origin) differs from known to be absent, which is the value None."""

    _value: T_co
    origin: Origin | None
    span: Span | None = None
    key: str | None = None  # the user's own spelling
    reason: str = ""  # why it is assumed or unknown
    name: str = ""  # our spelling, such as `optim.lr`
    about: str = ""  # the same in plain words
    needs: str = ""  # for an unknown fact, the fact whose lack is the cause
    home: Document | None = field(default=None, repr=False)  # for a key that is absent, where it would be written

    @staticmethod
    def unknown(needs: str = "", *, reason: str = "", key: str | None = None) -> "Fact[Any]":
        return Fact(None, None, key=key, reason=reason, needs=needs)

    @property
    def known(self) -> bool:
        return self.origin is not None

    @property
    def firm(self) -> bool:
        """Known well enough for an error to rest on it."""
        return self.origin not in (None, "assumed")

    @property
    def value(self) -> T_co:
        if self.origin is None:
            raise UnknownFactError(self.needs or self.name)
        if self.origin == "assumed" and (read := _assumptions.get()) is not None:
            read.append(self)
        return self._value

    def get(self, default: U) -> T_co | U:
        """The value, or `default` when it is unknown."""
        origin = self.origin
        return default if origin is None else self.value if origin == "assumed" else self._value

    @property
    def spelling(self) -> str:
        """What to call this fact in advice: the user's key where there is one."""
        return f"`{self.key}`" if self.key else self.about

    def set_to(self, value: object) -> str:
        """Advice in the user's own key. The value is written as a config file would take it."""
        return f"set {self.spelling} to {show(value, grouped=False)}"

    def named(self, name: str, about: str = "") -> "Fact[T_co]":
        """As `replace` would give it, at a third of the cost: every fact passes through here."""
        return Fact(self._value, self.origin, self.span, self.key, self.reason, name, about, self.needs, self.home)

    def assumed(self, reason: str) -> "Fact[T_co]":
        if self.origin is None:
            return self
        return Fact(self._value, "assumed", self.span, self.key, reason, self.name, self.about, self.needs, self.home)

    def __str__(self) -> str:
        return show(self.value)

    def __eq__(self, other: object) -> bool:
        raise TypeError("compare a fact's .value, not the fact")

    def __hash__(self) -> int:
        return id(self)

    if not TYPE_CHECKING:  # hidden, so that mypy's truthy-bool reports `if fact:` too
        __class_getitem__ = classmethod(GenericAlias)  # that of `Generic` is slow, and most modules call it

        def __bool__(self):
            raise TypeError("test a fact's .value or .known, not the fact")


def assume(value: T, reason: str, key: str | None = None) -> Fact[T]:
    return Fact(value, "assumed", key=key, reason=reason)


def restate(fact: Fact[Any], value: T) -> Fact[T]:
    """Another value on the same evidence: the same origin, place and key."""
    return replace(fact, _value=value)


def derive(compute: Callable[..., T], *basis: Fact[Any]) -> Fact[T]:
    """A fact computed from others: unknown if any of them is, assumed if any of them is."""
    values, span, doubt = [], None, None
    for fact in basis:
        if fact.origin is None:
            return Fact.unknown(fact.needs or fact.name, reason=fact.reason)
        values.append(fact._value)
        span = span or fact.span
        doubt = fact.reason if doubt is None and fact.origin == "assumed" else doubt
    value = compute(*values)
    return Fact(value, "derived", span) if doubt is None else Fact(value, "assumed", span, reason=doubt)


class watch_assumptions:
    """Collect the assumed facts that are read, so that no rule has to declare what it rests on."""

    def __enter__(self) -> list[Fact[Any]]:
        read: list[Fact[Any]] = []
        self._token = _assumptions.set(read)
        return read

    def __exit__(self, *_: object) -> None:
        _assumptions.reset(self._token)


@contextmanager
def sharing_among_rules() -> Iterator[None]:
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


def shared_by_rules(work_out: Callable[P, T]) -> Callable[P, T]:
    """Work something out once for the subjects at hand. Each rule that asks still rests on what it assumed."""

    @wraps(work_out)
    def recalled(*args: Any) -> Any:
        shared, key = _shared.get(), (work_out, args)
        if shared is None or (known := shared.get(key)) is None:
            with watch_assumptions() as assumed:
                known = cast("Callable[..., T]", work_out)(*args), assumed
            if shared is not None:
                shared[key] = known
        result, assumed = known
        if assumed and (read := _assumptions.get()) is not None:
            read += assumed
        return result

    return cast("Callable[P, T]", recalled)
