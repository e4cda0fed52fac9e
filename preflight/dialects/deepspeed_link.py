"""From the key with which a config names DeepSpeed's settings to those settings."""

from preflight.core.document import Document, KeyPath, Node
from preflight.core.fact import Fact, restate
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.dialects import deepspeed
from preflight.dialects.reader import Reader
from preflight.dialects.switches import lenient, says_no
from preflight.launch.files import Unread
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of

_NAMES_CONFIG = regex(r"(deepspeed|ds)[_.](config|cfg|configuration|json)(_(file|path|json))?|deepspeed(_(file|path))?")
_LAST_WORDS = r"(deepspeed|ds|config|cfg|json).*"  # with which the last part of such a key starts
_SWITCHES = ("deepspeed", "use_deepspeed", "enable_deepspeed", "deepspeed_enabled")
_PRESET = regex(r"(?:default-)?zero([0-3])([-_]offload)?")  # ms-swift's own files, by name
# These read the file as strict JSON, through the Trainer or accelerate. DeepSpeed itself takes Hjson.
_STRICT_DIALECTS = ("axolotl", "llamafactory", "accelerate")


def find_link(document: Document) -> KeyPath | None:
    """The key that names DeepSpeed's settings or, failing that, switches it on."""
    named = [
        (path, node)
        for path, node in document.named(_LAST_WORDS)
        if (_NAMES_CONFIG.fullmatch(path[-1].lower()) or _NAMES_CONFIG.fullmatch(".".join(path[-2:]).lower()))
        and not says_no(node)
        and not _is_switched_off(document.root, path)
    ]
    return min(named, key=lambda pair: (_vagueness(document, pair[1]), len(pair[0])))[0] if named else None


def read_named_config(reader: Reader, path: KeyPath) -> None:
    run, node = reader.run, reader.document.root.at(*path)
    if node is None:
        return
    name = lenient(reader).fact(".".join(path), node, lambda raw: raw if isinstance(raw, str) else "")
    if preset := _PRESET.fullmatch(name.get("")):
        offload = restate(name, bool(preset[2]))
        deepspeed.state_zero(run, restate(name, deepspeed.zero_stage(preset[1])), offload, offload)
    elif (settings := _settings(reader, node, name.get(""))) is not None:
        if "deepspeed" in ".".join(path).lower() or deepspeed.holds_settings(settings):  # `ds` is a data set too
            deepspeed.read(reader.of(settings))
        return
    else:
        forget_defaults(reader, f"DeepSpeed's settings, which {name.spelling} stands for, were not read", node)
        if (stage := lenient(reader).get("zero_stage", deepspeed.zero_stage)).known:
            run.parallel.sharding = stage
    if run.dialect != "generic" or isinstance(node.value, str):
        deepspeed.keep_master_weights(run)


def forget_defaults(reader: Reader, reason: str, cause: Node | None = None) -> None:
    """Settings that we have not read shape the run, so only what is written stands."""
    sheet = reader.run.sheet
    for name in ("parallel.sharding", "memory.offload"):
        if sheet[name].origin in ("default", "assumed") or not (sheet[name].known or sheet[name].span):
            sheet[name] = replace(Fact.unknown(reason=reason), span=cause.span if cause else None)
    if sheet["parallel.model_split"].origin == "default":
        sheet["parallel.model_split"] = sheet["parallel.model_split"].assumed(reason)


def _settings(reader: Reader, node: Node, name: str) -> Document | None:
    if node.children:
        table = replace(reader.document, root=node)
        return table if deepspeed.holds_settings(table) else None
    if not name or name.lower() in ("true", "yes", "1"):
        return None
    files, format = reader.job.files, "yaml" if format_of(name) == "yaml" else "json"
    if reader.run.dialect not in _STRICT_DIALECTS and (path := files.folder.locate(name, node.span)):
        try:
            if files.peek(path, format).broken:  # Hjson, or a template that the script fills in
                files.unread.append(Unread(name, "it is not plain JSON"))
                return None
        except UnreadableError:
            pass  # opening it says why
    document = files.open(name, node.span, format)
    return document if document is not None and document.root.children else None


def _is_switched_off(root: Node, path: KeyPath) -> bool:
    """As with `use_deepspeed: false` beside the key, or `enabled: false` in its table."""
    beside = [root.at(*path[:depth], switch) for depth in range(len(path)) for switch in _SWITCHES]
    tables = [path[: depth + 1] for depth, key in enumerate(path) if key == "deepspeed"]
    within = [root.at(*table, switch) for table in tables for switch in ("enabled", "enable")]
    return any(node is not None and node.value is False for node in beside + within)


def _vagueness(document: Document, node: Node) -> int:
    """A file's name or the settings themselves say more than a bare `--deepspeed`."""
    if node.children:
        return 0 if deepspeed.holds_settings(replace(document, root=node)) else 1
    return 2 if str(node.value).lower() in ("true", "yes", "1") else 0
