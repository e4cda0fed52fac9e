"""Which of a command's arguments are its config files. Others, such as `--deepspeed F`, are left to the dialect."""

from collections.abc import Callable, Sequence

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.dialects.dialect import Dialect
from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files, Unread
from preflight.launch.flags import Flag
from preflight.launch.launchers.step import Options
from preflight.launch.words import Word
from preflight.resolve.compose import compose, pulls_in_files
from preflight.resolve.jobs.hydra_start import hydra_start
from preflight.resolve.jobs.layers import Layer
from preflight.sources.errors import UnreadableError
from preflight.sources.load import format_of
from preflight.sources.resemblance import resembles_training_config

_CONFIG_KEYS = regex(r"(job\.|(train(ing)?|exp|base|yaml)_)?(configs?|conf|cfg|yaml)(_?(file|path))?|opt|base|c")
_OTHER_FILES = regex(
    r"deepspeed|ds_config|accelerate|fsdp|^hyp$|^(model|trainer|optimizer)$|config_name|"
    r"out|log|save|result|data|vocab|token|(train|val|valid|validation|eval|test)_file"
)
_FORMATS = ("toml", "yaml", "json")

Recogniser = Callable[[Document], Dialect | None]


def config_layers(
    flags: Sequence[Flag], files: Files, given: Word | None, code: EntryCode | None, recognise: Recogniser
) -> list[Layer]:
    """The flags in their order, with each config file in place of the flag that names it."""
    layers: list[Layer] = []
    options = Options(tuple(flags))
    start = hydra_start(flags, files, None if given else code)
    if primary := given or start.primary:
        layers += filter(None, [files.open_named(primary)])
        if code and layers and not given:  # Hydra's folder starts at the Python file
            files.doubt = files.doubt or code.doubt
    for flag in start.flags:
        names = _config_names(flag, options)
        documents = [each for name, sure in names if (each := _config(name, sure, files, layers, recognise))]
        is_used = documents or any(sure for _, sure in names)
        layers += [each for each in documents if each not in layers] if is_used else [flag]
    left = [layer for layer in layers if isinstance(layer, Flag)]
    for at, layer in enumerate(layers):
        if isinstance(layer, Document):
            layers[at], left = compose(layer, files, left, start.folders, None if given or at else code)
    return [layer for layer in layers if isinstance(layer, Document) or layer in left]


def _config_names(flag: Flag, options: Options) -> list[tuple[Word, bool]]:
    """The files that a flag may name, each with whether it is surely a config."""
    # YOLOv5's `--cfg` is the model's layers.
    if _OTHER_FILES.search(flag.name) or (flag.name == "cfg" and options.has("weights hyp")):
        return []
    names = []
    for word in flag.values:
        is_file, is_code = format_of(word.text) in _FORMATS, word.text.endswith((".py", ".gin"))
        if word.text.startswith("@"):
            names += [(word.cut(1), True)] if word.text != "@" else []
        elif _CONFIG_KEYS.fullmatch(flag.name) and (is_file or is_code or flag.name.endswith(("config", "file"))):
            names.append((word, not word.text.startswith("{")))
        elif is_file or (is_code and not flag.key):
            names.append((word, not flag.key and (is_code or format_of(word.text) != "json")))
    return names


def _config(name: Word, sure: bool, files: Files, earlier: Sequence[Layer], recognise: Recogniser) -> Document | None:
    try:
        document, doubt = files.peek_named(name)
    except UnreadableError as error:
        files.unread += [Unread(name.shown, str(error))] if sure else []
        return None
    if document.broken:
        wanted = sure or resembles_training_config(document)
    else:
        dialect = recognise(document)
        overrides = any(_shares_keys(layer, document) for layer in earlier if isinstance(layer, Document))
        wanted = not dialect.companion if dialect else sure or overrides or pulls_in_files(document)
    return files.admit(document, doubt) if wanted else None


def _shares_keys(config: Document, other: Document) -> bool:
    return any(config.root.at(*path) for path, node in other.root.walk() if not node.children)
