"""Named facts, declared once and reachable both as typed attributes and by name."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from preflight.core.fact import Fact
from preflight.core.records import replace
from preflight.core.values import Parser

T = TypeVar("T")

SLOTS: "dict[str, Slot[Any]]" = {}


class Sheet:
    """The facts of one subject. Readers fill it in; it is frozen before any rule sees it."""

    def __init__(self) -> None:
        self._facts: dict[str, Fact[Any]] = {}
        self._groups: dict[str, dict[str, Any]] = {}  # the same facts, as each group's attributes
        self._pinned: set[str] = set()
        self._frozen = False

    def __getitem__(self, name: str) -> Fact[Any]:
        fact = self._facts.get(name)
        return SLOTS[name].unknown if fact is None else fact

    def __setitem__(self, name: str, fact: Fact[Any]) -> None:
        if self._frozen:
            raise TypeError(f"{name} is read-only")
        if name not in self._pinned:
            slot = SLOTS[name]
            self._facts[name] = self.attributes(slot.prefix)[slot.attribute] = fact.named(name, slot.about)

    def attributes(self, prefix: str) -> dict[str, Any]:
        """What a group uses as its `__dict__`."""
        if prefix not in self._groups:
            self._groups[prefix] = {}
        return self._groups[prefix]

    def pin(self, name: str, fact: Fact[Any]) -> None:
        """State a fact that nothing read or derived later may replace."""
        self[name] = fact
        self._pinned.add(name)

    def fill(self, name: str, fact: Fact[Any]) -> None:
        """State a fact unless it is known already, or is written in a way that could not be read."""
        present = self[name]
        if present.origin is None and present.span is None:
            is_placed = fact.key or (present.key is None and present.home is fact.home)
            self[name] = fact if is_placed else replace(fact, key=present.key, home=present.home)

    def known(self) -> Iterator[Fact[Any]]:
        return (fact for name in SLOTS if (fact := self._facts.get(name)) is not None and fact.known)

    def unknown(self) -> Iterator[Fact[Any]]:
        """The facts that were looked for in vain."""
        return (fact for fact in self._facts.values() if not fact.known)

    def copy(self) -> "Sheet":
        """A copy that may be changed throughout."""
        twin = Sheet()
        twin._facts = dict(self._facts)
        twin._groups = {prefix: dict(attributes) for prefix, attributes in self._groups.items()}
        return twin

    def freeze(self) -> None:
        self._frozen = True


class Group:
    """A typed view of the facts that share a prefix.

    Rules read facts all the time, so those are plain attributes: the stated in the instance, the unknown in the class.
    """

    __slots__ = ("__dict__", "sheet")
    prefix: ClassVar[str]
    sheet: Sheet

    def __init__(self, sheet: Sheet) -> None:
        object.__setattr__(self, "sheet", sheet)
        object.__setattr__(self, "__dict__", sheet.attributes(self.prefix))

    if not TYPE_CHECKING:  # hidden, so that mypy still reports a misspelt fact

        def __setattr__(self, attribute, value):
            if (name := f"{self.prefix}.{attribute}") in SLOTS:
                self.sheet[name] = value
            else:
                object.__setattr__(self, attribute, value)


class Slot(Generic[T]):
    """Declares a fact: its meaning in plain words, and how a written value is parsed."""

    def __init__(self, parse: Parser[T], about: str) -> None:
        self.parse = parse
        self.about = about

    def __set_name__(self, owner: type[Group], attribute: str) -> None:
        self.prefix, self.attribute, self.name = owner.prefix, attribute, f"{owner.prefix}.{attribute}"
        self.unknown: Fact[Any] = Fact(None, None, name=self.name, about=self.about)
        SLOTS[self.name] = self
        setattr(owner, attribute, self.unknown)

    if TYPE_CHECKING:

        def __get__(self, group: Group, owner: type[Group]) -> Fact[T]: ...

        def __set__(self, group: Group, fact: Fact[T]) -> None: ...


def computed(raw: object) -> Any:
    """The parser of a fact that is only ever worked out."""
    raise ValueError("it is worked out from other facts, and cannot be set")
