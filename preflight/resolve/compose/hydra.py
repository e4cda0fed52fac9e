"""Composes a tree of config groups as Hydra 1.3 does (`hydra/_internal/defaults_list.py`)."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight.core.document import Document, KeyPath, Node
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.tree import MISSING, merged, put, removed
from preflight.launch.flags import Flag
from preflight.resolve.compose.defaults import SELF, Default, Place, entries_of, group_default, header_of
from preflight.resolve.compose.opener import Opener
from preflight.resolve.compose.primary import own_root, search_path, seat_of

_OTHER_CHOICE = regex(r"\$\{([^${}]+)\}")
# By custom, these name a dataclass in the ConfigStore, which types the file's keys.
SCHEMA = regex(r"base_\w+|\w*schema\w*")

Layer = tuple[KeyPath, Node]  # a file's values, and the package where they land


def compose_hydra(
    document: Document, opener: Opener, flags: Sequence[Flag], folders: Sequence[Path]
) -> tuple[Node, list[Flag], "Choices"]:
    """`folders` is the search path where the command sets it, and otherwise empty."""
    if document.format != "yaml" or not document.source.is_file:
        return document.root, list(flags), Choices([])
    if seat := None if folders else seat_of(document, opener.files):
        primary, root, group = opener.files.add(seat.primary), Path(seat.primary.source.name).parent, KeyPath()
    elif entries_of(document) or any(flag.prefix == "+" for flag in flags):
        primary, (root, group) = document, own_root(document)
    else:
        return document.root, list(flags), Choices(list(folders))
    tree = _Tree(opener, [*folders, root, *search_path(primary, opener.files)])
    asked = {flag: entry for flag in flags if (entry := entry_of(flag))}
    added = [entry for flag, entry in asked.items() if flag.prefix == "+" and tree.has_group(entry)]
    tree.choices = {entry.key(Place()): entry for flag, entry in asked.items() if flag.prefix in ("", "~")}
    if seat:
        added.insert(0, seat.choice)
    top = Place(group, Default("", ()).place(Place(), header_of(primary)).package)
    whole = replace(document.root, value={})
    for package, values in reversed(list(tree.layers((primary,), top, added))):
        whole = merged(whole, put(replace(values, value={}), package, values))
    used = {flag for flag, entry in asked.items() if entry.key(Place()) in tree.chosen or tree.has_group(entry)}
    return whole, [flag for flag in flags if flag not in used], tree


def entry_of(flag: Flag) -> Default | None:
    """What a flag would choose, if its key turns out to be a group."""
    if flag.prefix not in ("", "+", "~") or "." in flag.key.partition("@")[0]:
        return None
    return group_default(f"/{flag.key}", Node(None, flag.span) if flag.prefix == "~" else flag.node())


class Choices:
    """What became of the config groups."""

    def __init__(self, roots: list[Path]) -> None:
        self.roots = roots
        self.chosen: dict[str, tuple[str, ...]] = {}  # for each group met so far
        self.listed: list[tuple[str, Default]] = []  # each entry of a group, as it was chosen
        self.unmet: list[tuple[KeyPath, str, Default]] = []  # a group, its option that has no file, and who chose that

    def has_group(self, entry: Default) -> bool:
        group = entry.place(Place()).group
        if group[:1] == ("hydra",):
            return True
        return bool(group) and any(os.path.isdir(root.joinpath(*group)) for root in self.roots)


class _Tree(Choices):
    def __init__(self, opener: Opener, roots: list[Path]) -> None:
        super().__init__(roots)
        self.opener = opener
        self.choices: dict[str, Default] = {}  # by flags and overrides; the first one stands

    def layers(self, chain: tuple[Document, ...], place: Place, added: Sequence[Default] = ()) -> Iterator[Layer]:
        """The last file of the chain and all that it pulls in, strongest first, as later entries override earlier."""
        entries = entries_of(chain[-1])
        own = removed(chain[-1].root, ("defaults",)) if entries else chain[-1].root
        if not any(entry.is_self for entry in entries):
            entries.append(Default("", (SELF,), choosable=False))
        for entry in (*added, *entries):
            if entry.override:
                self.choices.setdefault(entry.key(place), entry)
        entries = [entry for entry in reversed([*entries, *added]) if not entry.override]
        found: dict[int, list[Layer]] = {}
        # A choice that refers to others waits until they are made.
        for index, entry in sorted(enumerate(entries), key=lambda pair: "${" in "".join(pair[1].options)):
            found[index] = [(place.package, own)] if entry.is_self else list(self._entry(entry, chain, place))
        for index in sorted(found):
            yield from found[index]

    def _entry(self, entry: Default, chain: tuple[Document, ...], parent: Place) -> Iterator[Layer]:
        chooser, key = entry, entry.key(parent)
        if entry.choosable:
            chooser = self.choices.get(key, entry)
            self.chosen[key] = chooser.options
            self.listed.append((key, chooser))
        group = entry.place(parent).group
        if group[:1] == ("hydra",) and len(group) > 1:  # Hydra's own settings, mostly from plugins
            return
        for option in reversed(chooser.options):
            option = _OTHER_CHOICE.sub(lambda match: (self.chosen.get(match[1]) or match)[0], option)
            name = "/".join((*group, option if option.endswith((".yaml", ".yml")) else f"{option}.yaml"))
            path = next((root / name for root in self.roots if os.path.isfile(root / name)), None)
            if path is not None:
                if (document := self.opener.open(Path(os.path.normpath(path)), chain)) is not None:
                    yield from self.layers((*chain, document), entry.place(parent, header_of(document)))
                continue
            if not (entry.optional or group == ("hydra",)):
                self.unmet.append((group, option, chooser))
            if option == MISSING:
                self.opener.note(f"{key}={MISSING}", "the option is left for the command to choose")
            elif "$" in option:
                self.opener.note(f"{key}={option}", "the option is settled at launch")
            elif not (entry.optional or group == ("hydra",) or SCHEMA.fullmatch(option)):
                self.opener.note(name, "it was not found")
