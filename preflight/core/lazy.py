"""Dataclasses and patterns that are built when they are first used.

Building all of them at import took longer than the rest of a check, which uses only a few.
"""

import dataclasses
import re
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass", "regex"]


class _Regex:
    def __init__(self, text: str, flags: int = 0) -> None:
        self.pattern, self._flags = text, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def _dataclass(cls: Any = None, /, **options: bool) -> Any:
    """As the standard one, save that `frozen` is left to mypy: at run time it makes each instance dear."""
    if cls is None:
        return partial(_dataclass, **options)
    if options.get("slots") or options.get("order") or "__init__" in vars(cls):
        is_hashable = options.pop("frozen", False) and options.get("eq", True)
        return dataclasses.dataclass(**options, unsafe_hash=is_hashable)(cls)

    def first_use(self: Any, *arguments: Any, **keywords: Any) -> None:
        for each in reversed(cls.__mro__):
            if "_options" in vars(each):
                _build(each)
        cls.__init__(self, *arguments, **keywords)

    cls.__init__, cls._options = first_use, options
    return cls


def _build(cls: Any) -> None:
    """Only `__init__` is generated, since each generated method costs a compilation."""
    options = cls._options
    del cls.__init__, cls._options
    cls.__doc__ = cls.__doc__ or cls.__name__  # or it would work out a signature to serve as one
    dataclasses.dataclass(eq=False, repr=False, kw_only=options.get("kw_only", False))(cls)
    cls.__repr__ = vars(cls).get("__repr__", _repr)
    if options.get("eq", True):
        values = attrgetter("__class__", *(field.name for field in dataclasses.fields(cls) if field.compare))
        cls.__eq__ = lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented
        cls.__hash__ = (lambda self: hash(values(self))) if options.get("frozen") else None


def _repr(self: Any) -> str:
    shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


if TYPE_CHECKING:
    from dataclasses import dataclass
    from re import compile as regex
else:
    dataclass, regex = _dataclass, _Regex
