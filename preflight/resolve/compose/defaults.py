"""The syntax of Hydra 1.3: a file's defaults list and its package header."""

from preflight.core.document import Document, KeyPath, Node
from preflight.core.lazy import regex
from preflight.core.records import dataclass, field, replace
from preflight.core.span import Span

SELF = "_self_"

_GROUP_KEY = regex(r"((?:(?:optional|override) +)*)([\w./-]+)(?:@(\S*))?")
_CONFIG_PATH = regex(r"([^@\s]*/)?([^@\s/]+)(?:@(\S*))?")
_HEADER = regex(r"(?:[ \t]*(?:#.*)?\n)*?[ \t]*#[ \t]*@package[ \t]+(\S+)")


@dataclass(frozen=True)
class Place:
    """Where a config sits: its folder below the search path, and the keys under which its values land."""

    group: KeyPath = ()
    package: KeyPath = ()


@dataclass(frozen=True)
class Default:
    """An entry of a defaults list: `group@package: option`, or the path of a config."""

    group: str  # as written; a leading slash makes it absolute
    options: tuple[str, ...]
    package: str | None = None
    choosable: bool = True  # a bare path cannot be overridden
    optional: bool = False
    override: bool = False
    span: Span | None = field(default=None, compare=False)  # of its option

    @property
    def is_self(self) -> bool:
        return self.options == (SELF,) and not self.choosable

    def place(self, parent: Place, header: str | None = None) -> Place:
        """The entry's own package beats the file's header, which beats the group's name."""
        steps = _steps(self.group, "/")
        group = steps if self.group.startswith("/") else (*parent.group, *steps)
        if self.package is not None:
            package = (*parent.package, *_steps(self.package.replace("_group_", "_global_._group_"), "."))
        elif header not in (None, "_group_"):
            package = _steps(header or "", ".")
        else:
            # Hydra would file `../base` under an empty key, so whoever writes that has a loader of their own.
            package = parent.package if ".." in steps else (*parent.package, *steps)
        resolved: KeyPath = ()
        for step in package:
            resolved = () if step == "_global_" else resolved + {"_here_": (), "_group_": group}.get(step, (step,))
        return Place(group, resolved)

    def key(self, parent: Place) -> str:
        """What an override calls this entry."""
        place = self.place(parent)
        suffix = "" if place.package == place.group else f"@{'.'.join(place.package) or '_global_'}"
        return "/".join(place.group) + suffix


def _steps(path: str, separator: str) -> KeyPath:
    return tuple(step for step in path.split(separator) if step not in ("", "."))


def header_of(document: Document) -> str | None:
    match = _HEADER.match(document.source.text[:2000].replace("\r", ""))
    return match[1] if match else None


def entries_of(document: Document) -> list[Default]:
    """Empty unless `defaults` is a list that Hydra would accept."""
    node = document.root.at("defaults")
    if document.format != "yaml" or node is None or not isinstance(node.value, list):
        return []
    entries = [entry for item in node.value if (entry := _entry(item))]
    return entries if len(entries) == len(node.value) else []


def _entry(item: Node) -> Default | None:
    if isinstance(item.value, str) and (path := _CONFIG_PATH.fullmatch(item.value)):
        return Default(path[1] or "", (path[2],), path[3], choosable=False)
    if len(item.children) != 1:
        return None
    [(key, value)] = item.children.items()
    return group_default(key, value)


def group_default(key: str, value: Node) -> Default | None:
    if not (match := _GROUP_KEY.fullmatch(key)) or isinstance(value.value, dict):
        return None
    items = value.value if isinstance(value.value, list) else [value]
    options = (
        item.value if isinstance(item.value, str) else item.span.text for item in items if item.value is not None
    )
    entry = Default(match[2], tuple(options), match[3], span=value.span)
    return replace(entry, optional="optional" in match[1], override="override" in match[1])
