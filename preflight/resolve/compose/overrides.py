"""What Hydra 1.3 refuses in a command (`hydra/_internal/config_loader_impl.py` and `defaults_list.py`)."""

import os
import re
from collections.abc import Iterator, Sequence

from preflight.core.document import Document, KeyPath, Node
from preflight.core.errors import closest, did_you_mean
from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.script import Refusal
from preflight.core.span import Span
from preflight.core.tree import MISSING, merged, put, removed
from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files
from preflight.launch.flags import Flag
from preflight.resolve.compose.defaults import Place
from preflight.resolve.compose.hydra import SCHEMA, Choices, entry_of
from preflight.resolve.compose.includes import has_includes
from preflight.sources.errors import MAX_DEPTH
from preflight.sources.load import format_of
from preflight.sources.paths import real_path

# Code that gives Hydra keys or arguments of its own. A config that is annotated with a class most often has a schema.
_ADDS_TO_HYDRA = regex(
    r"ConfigStore|\bstore\(|hydra_zen|hydra_init|register_\w*(config|plugin|schema)|SearchPath|schema\s*="
    r"|hydra\.main\([^)]*\bstrict\s*=\s*False"  # Hydra 1.0 then takes any key
    r"|sys\.argv(\[[^]]*\])?(\s*\+?=[^=]|\.(append|extend|insert|pop|remove))"
    r"|hydra(\.main|_runner)\([^@]{0,400}?def \w+\(\s*\w+\s*:"
    r"(?![\s\"']*(\w+\.)*(DictConfig|OmegaConf|[Dd]ict|Any)\b)"
)
_MAIN = regex(r"(?m)^[^#\n]*\bhydra(\.main|_runner)\(")
_NAME = regex(r"[A-Za-z_][\w-]*")


def refusals(
    code: EntryCode,
    primary: Document,
    whole: Node,
    flags: Sequence[Flag],
    left: Sequence[Flag],
    choices: Choices,
    files: Files,
) -> Fact[list[Refusal]]:
    """Unknown where keys may come from a place that was not read. `left` are the flags that chose no file."""
    unseen: Fact[list[Refusal]] = Fact.unknown("all of Hydra's config")
    if not _is_all_in_files(code, primary, flags, choices) or files.doubt:
        return unseen
    found = [each for group, option, by in choices.unmet if by.span for each in _unmet(group, option, by.span, choices)]
    unchosen = sum(option == MISSING for _, option, _ in choices.unmet)
    if len(choices.unmet) > unchosen or len(files.unread) > unchosen:
        return Fact([replace(each, certain=False) for each in found], "derived") if found else unseen
    overrides = [flag for flag in flags if flag.key and not flag.prefix.startswith("-")]
    overrides = [flag for flag in overrides if not re.match(r"hydra\b", flag.key)]
    if not unchosen:
        found += _misused_groups(overrides, choices)
        found += _applied(whole, [flag for flag in overrides if flag in left and not _is_group(flag, choices)])
    is_certain = not any(_may_add_keys(flag, whole, is_left=flag in left) for flag in flags)
    # Hydra 1.0 files a group's keys elsewhere, and has no `version_base`.
    is_certain &= not choices.chosen or "version_base" in (code.hydra or ()) or "hydra_runner" in code.source.text
    return Fact([each if is_certain else replace(each, certain=False) for each in found], "derived")


def _is_all_in_files(code: EntryCode, primary: Document, flags: Sequence[Flag], choices: Choices) -> bool:
    text, folder = code.source.text, real_path(os.path.dirname(primary.source.name))
    is_on_top = any(real_path(root) == folder for root in choices.roots[:-1] or choices.roots)
    searches = primary.has("hydra.searchpath") or any(flag.key == "hydra.searchpath" for flag in flags)
    is_plain_code = len(_MAIN.findall(text)) == 1 and not _ADDS_TO_HYDRA.search(text)
    return is_on_top and is_plain_code and not searches and not has_includes(primary)


def _may_add_keys(flag: Flag, whole: Node, *, is_left: bool) -> bool:
    """Further arguments may choose other files, and `+name=word` a group that a plugin or another module registers."""
    if flag.doubt or ((not flag.key or not is_left) and any(word.doubt or not word.known for word in flag.values)):
        return True
    if not flag.key or flag.prefix.startswith("-"):
        return flag.key not in ("m", "multirun", "r", "run")
    old = whole.at(flag.key)
    may_be_group = is_left and flag.prefix == "+" and "." not in flag.key and (old is None or bool(old.children))
    is_word = bool(_NAME.fullmatch(flag.text)) and isinstance(flag.node().value, str)
    return may_be_group and (is_word or format_of(flag.text) == "yaml" or not flag.values[0].known)


def _options(group: KeyPath, choices: Choices) -> list[str]:
    folders = filter(os.path.isdir, (root.joinpath(*group) for root in choices.roots))
    return sorted({path.stem for folder in folders for path in folder.glob("*.yaml")})


def _unmet(group: KeyPath, option: str, span: Span, choices: Choices) -> Iterator[Refusal]:
    name, options = "/".join(group), _options(group, choices)
    listed = f"; its options are {', '.join(options[:8])}{', ...' * (len(options) > 8)}" if options else ""
    if option == MISSING:
        message = f"no option is chosen for the group `{name}`"
        yield Refusal(message, f"add `{name}=OPTION` to the command{listed}", span)
    elif group and options and re.fullmatch(r"[\w.-]+", option) and not SCHEMA.fullmatch(option):  # not a sweep
        message = f"the group `{name}` has no file for `{option}`{did_you_mean(option, options)}"
        yield Refusal(message, f"choose another{listed}", span, certain=False)


def _is_group(flag: Flag, choices: Choices) -> bool:
    return (entry := entry_of(flag)) is not None and choices.has_group(entry)


def _misused_groups(flags: Sequence[Flag], choices: Choices) -> Iterator[Refusal]:
    """A plain override chooses only among the groups of a defaults list, and `+` adds only another."""
    # A list of options counts as so many files, and not as a choice.
    single = [
        key for key, entry in choices.listed if entry.span and not entry.span.text.startswith(("[", "-", "'", '"'))
    ]
    deleted = {flag.key for flag in flags if flag.prefix == "~"}
    for flag in flags:
        if (entry := entry_of(flag)) is None or not _options(entry.place(Place()).group, choices):
            continue
        key = entry.key(Place())
        if flag.prefix == "" and key not in choices.chosen:
            moved = next((other for other in choices.chosen if other.startswith(f"{flag.key}@")), None)
            advice = f"write `{moved}=`, as the list has it" if moved else f"write `+{flag.key}=`, which adds it"
            yield Refusal(f"`{flag.key}` is a config group that no defaults list has", advice, flag.span)
        elif flag.prefix == "+" and single.count(key) > 1 and key not in deleted and _is_scalar(flag.node()):
            yield Refusal(f"`+{flag.key}` adds a group that is in a defaults list already", "drop the `+`", flag.span)


def _applied(root: Node, flags: Sequence[Flag]) -> Iterator[Refusal]:
    """The overrides in their order, each on the config as those before it have left it."""
    for flag in flags:
        path, new = tuple(flag.key.split(".", MAX_DEPTH // 2)), flag.node()
        old = root.at(*path)
        if flag.prefix == "+" and old is not None and _is_set(old) and _is_scalar(new):
            message = f"`+{flag.key}` adds a key that the config has already"
            yield Refusal(message, "drop the `+`, or write `++` to set it either way", flag.span)
        elif flag.prefix in ("", "~") and (lack := _lack(root, path)):
            meant = closest(*lack, 0.7)
            advice = "remove it" if flag.prefix else f"write `+{flag.key}=` to add it"
            yield Refusal(
                f"Hydra cannot {'delete' if flag.prefix else 'override'} `{flag.key}`: the config has no such key",
                (f"did you mean `{meant}`? Otherwise " if meant else "") + advice,
                flag.span,
            )
        if flag.prefix == "~":
            root = removed(root, path)
        elif old is not None or flag.prefix:
            root = put(root, path, merged(old, new) if old else new)


def _lack(node: Node, path: KeyPath) -> tuple[str, list[str]] | None:
    """The first step that its mapping lacks, and the keys there. A list or an interpolation is not looked into."""
    for step in path:
        if not isinstance(node.value, dict):
            return (step, []) if _is_set(node) and not isinstance(node.value, list) else None
        if step not in node.value:
            return None if step.isdecimal() else (step, list(node.value))
        node = node.value[step]
    return None


def _is_set(node: Node) -> bool:
    """An interpolation may come to null."""
    if isinstance(node.value, str):
        return node.value != MISSING and "${" not in node.value and not node.doubt
    return isinstance(node.value, dict | list | int | float)


def _is_scalar(node: Node) -> bool:
    return isinstance(node.value, bool | str) and not str(node.value).startswith(("[", "{")) and not node.doubt
