"""Where each trainer resumes from, and what its checkpoints leave out."""

from collections.abc import Callable

from preflight.core import values
from preflight.core.checkpoint import NEWEST
from preflight.core.fact import Fact, restate
from preflight.core.keys import node_fact
from preflight.core.records import replace
from preflight.dialects.reader import Reader
from preflight.dialects.switches import is_set, lenient

_SOURCE_KEYS = {
    "hf": "resume_from_checkpoint",
    "axolotl": "resume_from_checkpoint",
    "llamafactory": "resume_from_checkpoint",
    "lightning": "ckpt_path trainer.resume_from_checkpoint",
    "litgpt": "resume",
    "nanotron": "checkpoints.resume_checkpoint_path",
    "prime": "ckpt.resume",
    "ultralytics": "resume",
    "yolov5": "resume",
}
_SAVED = "(checkpoint|ckpt)"
_RESUMES = rf"resume(_from)?(_{_SAVED})?(_(path|file|dir))?|(load|restore)_(from_)?({_SAVED}(_path)?|path|file)"
# These name where checkpoints go as often as where one comes from.
_MAY_RESUME = rf"{_SAVED}(_(path|file))?"
_WEIGHTS_ONLY = r"save_only_model|save_weights_only|no_save_optim(izer_state)?"
_NEWEST_WORDS = ("true", "yes", "1", "auto", "last", "latest")


def read_resuming(reader: Reader) -> None:
    """Called after the dialect, whichever it is."""
    run, reader = reader.run, lenient(reader)
    if run.dialect == "generic":
        source = _home_grown(reader)
    elif run.dialect in _SOURCE_KEYS:
        source = reader.get(_SOURCE_KEYS[run.dialect], _source, None)
    else:
        source = Fact.unknown()
    if source.get(None) in (None, NEWEST) and (source.known or not source.span) and run.dialect in _IMPLIED:
        source = _IMPLIED[run.dialect](reader, source)
    run.checkpoint.source = source
    run.sheet.fill("checkpoint.weights_only", _first(reader, _WEIGHTS_ONLY, values.flag))


def _source(raw: object) -> str | None:
    if str(raw).lower() in ("false", "no", "0", "none"):
        return None
    return NEWEST if str(raw).lower() in _NEWEST_WORDS else values.text(raw)


def _first(reader: Reader, names: str, parse: values.Parser[object]) -> Fact[object]:
    """The one key that has such a name. Of several, we cannot tell which is the run's."""
    found = reader.document.named(names)
    facts = [node_fact(".".join(path), node, parse) for path, node in found if node.value is not None]
    return facts[0] if len(facts) == 1 else Fact.unknown()


def _home_grown(reader: Reader) -> Fact[str | None]:
    switch = _first(reader, "resume", _source)
    if switch.get("") is None:
        return restate(switch, None)
    is_switch = switch.get(None) == NEWEST
    named = _first(reader, f"(?!resume$)({_RESUMES}|{_MAY_RESUME})" if is_switch else _RESUMES, _source)
    found = named if named.get(None) else switch
    return restate(found, _source(found.value) if found.known else None)


def _ultralytics(reader: Reader, source: Fact[str | None]) -> Fact[str | None]:
    return reader.get("model", values.text) if source.get(None) else source


def _yolov5(reader: Reader, source: Fact[str | None]) -> Fact[str | None]:
    return Fact.unknown(reason="it resumes the newest run of any project") if source.get(None) else source


def _own_folder(reader: Reader) -> Fact[str | None]:
    return replace(restate(reader.run.checkpoint.dir, NEWEST), origin="default")


def _axolotl(reader: Reader, source: Fact[str | None]) -> Fact[str | None]:
    automatic = reader.get("auto_resume_from_checkpoints", _source)
    return automatic if automatic.get(None) else source


def _llamafactory(reader: Reader, source: Fact[str | None]) -> Fact[str | None]:
    return source if source.get(None) or is_set(reader, "overwrite_output_dir") else _own_folder(reader)


def _torchtitan(reader: Reader, source: Fact[str | None]) -> Fact[str | None]:
    is_newest = reader.get("checkpoint.load_step", str, "-1").get("") == "-1"
    return _own_folder(reader) if is_newest and reader.run.checkpoint.enabled.get(False) else source


# What a trainer does when no path is given.
_IMPLIED: dict[str, Callable[[Reader, Fact[str | None]], Fact[str | None]]] = {
    "ultralytics": _ultralytics,
    "yolov5": _yolov5,
    "axolotl": _axolotl,
    "llamafactory": _llamafactory,
    "torchtitan": _torchtitan,
}
