"""What preflight reads, and the trainer's own loader does not."""

from os.path import basename

from preflight import Document, Finding, Findings, Fix, Machine, ReplaceText, Run, rule
from preflight.core.document import Liberty
from preflight.core.finding import Severity
from preflight.core.lazy import regex
from preflight_rules.schema.loaders import owner_of, yaml_loader

_ADVICE = {
    "byte order mark": "save the file as UTF-8 without a byte order mark",
    "wide encoding": "save the file as UTF-8",
    "byte that is not UTF-8": "save the file as UTF-8",
    "comment": "remove the comments",
    "trailing comma": "remove the comma",
    "line without its comma": "add the comma",
    "key without quotes": "put each key in double quotes",
    "string without quotes": "put each string in double quotes",
    "string in single quotes": "use double quotes",
    "number that only JSON5 allows": "write it in decimal, with no plus sign and a digit on each side of the dot",
    "second document": "remove the `---`, and merge what follows it into the first document",
    "tag": "write the value out, without the tag",
    "tab": "write a space",
    "repeated anchor": "give each anchor a name of its own",
    "list or mapping as a key": "put the key in quotes",
    "placeholder in double braces": "fill it in before the launch, or put it in quotes",
    "merge of what is no mapping": "give `<<` an alias of a mapping, as in `<<: *base`",
}
_REPLACEMENTS = {"trailing comma": "", "tab": " "}
_MOST_EDITS = 500  # each is compared with each other
_STRICT_ON_DEEPSPEED = ("axolotl", "llamafactory", "accelerate")  # they parse its file first, as plain JSON
_OWN_LOADERS = ("lightning", "generic", "yolov5")  # their scripts bring their own
_STRICT_TOML = ("prime", "torchtitan")
_ENCODINGS = ("wide encoding", "byte that is not UTF-8")
_CONTENT = regex(r"(?m)^\w")
_CODING_LINE = regex(r"(?:.*\n)?[ \t]*#.*coding[:=]")


def _harm_of_encoding(liberty: Liberty, document: Document, run: Run) -> Severity | None:
    owner, is_wide = owner_of(document, run), liberty.kind == "wide encoding"
    if document.format == "python":
        return "error" if is_wide else None if _CODING_LINE.match(document.source.text) else "warning"
    if owner in ("ultralytics", "yolov5"):  # both open their files with errors="ignore"
        return "warning" if is_wide else None
    if document.format in ("shell", "env"):  # see script-encoding; a shell takes any other byte
        return "note" if document.format == "env" and not is_wide else None
    return "error" if owner in (*_STRICT_TOML, "axolotl", "torchtune") else "warning"


def _is_named_to_accelerate(document: Document, run: Run) -> bool:
    leaves = run.configs["accelerate"].document.leaves if "accelerate" in run.configs else ()
    names = (str(node.value) for key, node in leaves if key.endswith("deepspeed_config_file"))
    return basename(document.source.name) in map(basename, names)


def _has_lenient_script(run: Run) -> bool:
    from preflight.dialects.hf.own_script import ScriptKeys

    return isinstance(keys := run.configs["hf"], ScriptKeys) and keys.usage.has_lenient_loader


def _harm_in_json(liberty: Liberty, document: Document, run: Run, machine: Machine) -> Severity | None:
    owner = owner_of(document, run)
    if owner == "deepspeed" and (run.dialect in _STRICT_ON_DEEPSPEED or _is_named_to_accelerate(document, run)):
        return "error"
    if owner == "accelerate":
        return "error"
    if owner == "llamafactory" and (version := machine.packages.release("llamafactory")) and version < (0, 9, 4):
        return "error"
    # The Trainer's parser is strict, but a script that is given comments may well read the file in its own way.
    is_for_lenient = any(each.kind == "comment" for each in document.liberties)
    if owner == "hf" or (owner == "deepspeed" and run.dialect == "hf"):
        is_slip = not is_for_lenient and liberty.kind != "byte order mark"
        is_slip &= not (owner == "hf" and _has_lenient_script(run))
        return "error" if is_slip and run.config.trainer.get(True) else "warning"
    if liberty.kind == "byte order mark":
        return "note" if owner in ("llamafactory", "deepspeed") else "warning"
    if liberty.kind in ("comment", "trailing comma") and document.source.name.lower().endswith(".jsonc"):
        return None
    # Many trainers read JSON5, and DeepSpeed itself Hjson. A comment shows that the file is written for such a loader.
    is_lenient = owner == "deepspeed" and run.dialect != "deepspeed"
    return "note" if is_lenient or is_for_lenient else "warning"


def _harm_of_tab(loader: str | None, owner: str | None, machine: Machine) -> Severity | None:
    """PyYAML's own scanner refuses it. Ultralytics, jsonargparse and OmegaConf 2.4 use libyaml."""
    if loader == "omegaconf":
        version = machine.packages.release("omegaconf")
        return "warning" if version is None else "error" if version < (2, 4) else None
    if loader == "jsonargparse" or owner == "ultralytics":
        return None
    return "note" if loader is None else "warning" if owner in (*_OWN_LOADERS, None) else "error"


def _is_bundle(liberty: Liberty, document: Document) -> bool:
    """A config that follows another document is likely cut out of the file before the trainer gets it."""
    is_later = liberty.kind == "second document" and document.root.span.start > liberty.span.start
    return is_later and bool(_CONTENT.search(document.source.text, 0, liberty.span.start))


def _harm_in_yaml(liberty: Liberty, document: Document, run: Run, machine: Machine) -> Severity | None:
    if liberty.kind == "byte order mark" or "pathlib." in liberty.span.text:
        return None
    owner, loader = owner_of(document, run), yaml_loader(document, run)
    if liberty.kind == "tab":
        return _harm_of_tab(loader, owner, machine)
    if liberty.kind == "placeholder in double braces":  # it may be filled in before the loader sees it
        return "warning" if loader else "note"
    if loader is not None:
        return "warning" if owner in _OWN_LOADERS or _is_bundle(liberty, document) else "error"
    return None if liberty.kind == "tag" else "note" if liberty.kind == "second document" else "warning"


def _harm(liberty: Liberty, document: Document, run: Run, machine: Machine) -> Severity | None:
    if liberty.kind in _ENCODINGS:
        return _harm_of_encoding(liberty, document, run)
    if document.format == "toml":
        return "error" if owner_of(document, run) in _STRICT_TOML else "warning"
    if document.format == "json":
        return _harm_in_json(liberty, document, run, machine)
    return _harm_in_yaml(liberty, document, run, machine) if document.format == "yaml" else None


def _fix(kind: str, document: Document) -> Fix | None:
    if kind not in _REPLACEMENTS:
        return None
    spans = [each.span for each in document.liberties if each.kind == kind][:_MOST_EDITS]
    return Fix(*(ReplaceText(span, _REPLACEMENTS[kind]) for span in spans), safe=True)


@rule("error")
def loader_refuses_file(document: Document, run: Run, machine: Machine) -> Findings:
    """preflight reads this file, but the loaders of most trainers stop at it.

    Python's `json` refuses a byte order mark, comments, a trailing comma and the rest of JSON5, and `tomllib` a byte
    order mark. `yaml.safe_load` and OmegaConf refuse a second document, even an empty one after a closing `---`, tags
    such as `!include`, an anchor that is defined twice, and a bare `{{ name }}`. `yaml.safe_load`, and OmegaConf before
    2.4, also refuse a tab outside quotes, blocks of text and comments. A file in UTF-16 or a Windows code page fails as
    it is decoded, and so does the trainer's own Python file.

    It is an error where the framework's loader is known, and otherwise a warning or a note. `{{ name }}` is at most a
    warning, since the file may be a template.

    Example, bad (-) and good (+):

    ```diff qlora.yaml
      base_model: Qwen/Qwen2.5-0.5B
      sequence_len: 2048
      micro_batch_size: 2
      datasets:
        - path: tatsu-lab/alpaca
          type: alpaca
    - ---
      learning_rate: 0.0002
    ```

        preflight check qlora.yaml --target none

    Sources:
    - Axolotl, `cli/config.py`; accelerate, `utils/deepspeed.py`; transformers, `hf_argparser.py`.
    - OmegaConf 2.3, `get_yaml_loader` in `_utils.py`; torchtitan 0.1, `config_manager.py`.
    - OmegaConf 2.4, `_yaml.py`; DeepSpeed, `runtime/config.py`; LLaMA-Factory 0.9.3, `hparams/parser.py`.
    """
    first_of_each_kind = {liberty.kind: liberty for liberty in reversed(document.liberties)}
    for kind, liberty in first_of_each_kind.items():
        if severity := _harm(liberty, document, run, machine):
            refuses = "the trainer's loader refuses" if severity == "error" else "a strict loader refuses"
            fault = "is in UTF-16 or UTF-32" if kind == "wide encoding" else f"has a {kind}"
            rest = f"; only the one at line {document.root.span.line} was checked" if kind == "second document" else ""
            yield Finding(
                f"the file {fault}, which {refuses}{rest}",
                at=[liberty.span],
                help=_ADVICE[kind],
                fix=None if severity == "note" else _fix(kind, document),
                severity=severity,
            )
