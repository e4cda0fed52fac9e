"""`dataclass` and its helpers for the classes that every check loads. To mypy and to `dataclasses` they are standard.

The standard decorator took a sixth of a cold check. This one compiles only `__init__`, once it is called often, and
leaves `frozen` to mypy, since at run time that makes each instance dear.
"""

from functools import partial
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["KW_ONLY", "dataclass", "field", "replace"]

_MISSING: Any = object()
_KW_ONLY = object()
_MOST_UNCOMPILED = 12  # instances; by then, compiling would have been cheaper


class _Field:
    """A bare annotation's, unless options are given. They are those of `dataclasses.field`."""

    default = default_factory = _MISSING
    init = repr = compare = True
    kw_only = False

    def __init__(self, **options: Any) -> None:
        self.__dict__ = options


def _dataclass(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, kw_only: bool = False, slots: bool = False
) -> Any:
    if cls is None:
        return partial(_dataclass, frozen=frozen, eq=eq, kw_only=kw_only, slots=slots)
    fields = getattr(cls, "_fields", {}) | _own_fields(cls, kw_only)
    if slots:
        kept = {name: value for name, value in vars(cls).items() if name not in (*fields, "__dict__", "__weakref__")}
        cls = type(cls.__name__, cls.__bases__, kept | {"__slots__": tuple(fields)})

    uses = count()

    def first_uses(self: Any, *arguments: Any, **keywords: Any) -> None:
        if not (next(uses) < _MOST_UNCOMPILED and _filled(self, cls, arguments, keywords)):
            cls.__init__ = _compiled_init(cls)
            cls.__init__(self, *arguments, **keywords)

    cls._fields, cls.__dataclass_fields__ = fields, _STANDARD_FIELDS
    cls._arguments = tuple(name for name, each in fields.items() if each.init)
    cls.__match_args__ = tuple(name for name in cls._arguments if not fields[name].kw_only)  # type: ignore[misc]
    cls.__init__, cls.__repr__ = vars(cls).get("__init__", first_uses), vars(cls).get("__repr__", _repr)
    if eq:
        values = attrgetter("__class__", *(name for name, each in fields.items() if each.compare))
        cls.__eq__ = lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented
        cls.__hash__ = (lambda self: hash(values(self))) if frozen else None
    return cls


def _own_fields(cls: Any, kw_only: bool) -> dict[str, _Field]:
    fields = {}
    for name, kind in cls.__annotations__.items():
        if kind is _KW_ONLY:
            kw_only = True
            continue
        default = vars(cls).get(name, _MISSING)
        if isinstance(default, _Field):
            fields[name] = default
        else:
            fields[name] = _Field() if default is _MISSING else _Field(default=default)
        fields[name].kw_only = kw_only
    return fields


def _filled(record: Any, cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """False for a call that does not fit, so that the compiled `__init__` says why."""
    given = dict(zip(cls.__match_args__, arguments, strict=False)) | keywords
    if len(given) != len(arguments) + len(keywords) or given.keys() - cls._arguments:
        return False
    for name, each in cls._fields.items():
        value = given.get(name, each.default)
        if value is _MISSING and each.default_factory is _MISSING:
            return False
        setattr(record, name, each.default_factory() if value is _MISSING else value)
    if hasattr(cls, "__post_init__"):
        record.__post_init__()
    return True


def _compiled_init(cls: Any) -> Any:
    by_place: list[str] = []
    by_name: list[str] = []
    body, scope = [], {"MISSING": _MISSING}
    for name, each in cls._fields.items():
        is_made = each.default_factory is not _MISSING
        scope[f"_{name}_"] = each.default_factory if is_made else each.default
        if each.init:
            default = "=MISSING" if is_made else "" if each.default is _MISSING else f"=_{name}_"
            (by_name if each.kw_only else by_place).append(name + default)
            body.append(f"self.{name} = " + (f"_{name}_() if {name} is MISSING else {name}" if is_made else name))
        else:
            body.append(f"self.{name} = _{name}_" + "()" * is_made)
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    parameters = ["self", *by_place, *(["*", *by_name] if by_name else [])]
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    init: Any = scope["__init__"]
    init.__qualname__ = f"{cls.__name__}.__init__"
    return init


class _StandardFields:
    """What `dataclasses.asdict` and its like look for, made when they do."""

    def __get__(self, _: object, cls: Any) -> Any:
        import dataclasses

        fields = [
            (name, cls.__annotations__.get(name, Any), dataclasses.field(**vars(each)))
            for name, each in cls._fields.items()
        ]
        page = {"__doc__": cls.__name__}  # or it would work out a signature to serve as one
        twin: Any = dataclasses.make_dataclass(cls.__name__, fields, namespace=page, init=False, repr=False, eq=False)
        cls.__dataclass_fields__ = twin.__dataclass_fields__
        return twin.__dataclass_fields__


_STANDARD_FIELDS = _StandardFields()


def _repr(self: Any) -> str:
    shown = (f"{name}={getattr(self, name)!r}" for name, each in self._fields.items() if each.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _replace(record: Any, /, **changes: Any) -> Any:
    for name in record._arguments:
        if name not in changes:
            changes[name] = getattr(record, name)
    return type(record)(**changes)


if TYPE_CHECKING:
    from dataclasses import KW_ONLY, dataclass, field, replace
else:
    KW_ONLY, dataclass, field, replace = _KW_ONLY, _dataclass, _Field, _replace
