"""What preflight reads, and the trainer's own loader does not."""

from preflight import Document, Finding, Findings, Run, rule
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
    "second document": "remove the `---`, and merge what follows it into the first document",
    "tag": "write the value out, without the tag",
}
_STRICT_TOML = ("prime", "torchtitan")
_ENCODINGS = ("wide encoding", "byte that is not UTF-8")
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


def _harm(liberty: Liberty, document: Document, run: Run) -> Severity | None:
    if liberty.kind in _ENCODINGS:
        return _harm_of_encoding(liberty, document, run)
    owner = owner_of(document, run)
    if document.format == "toml":
        return "error" if owner in _STRICT_TOML else "warning"
    if document.format == "json":
        if owner == "deepspeed" and run.dialect in ("hf", "axolotl", "llamafactory"):
            # The Trainer parses it first. A script that only borrows the Trainer's flags may leave that to DeepSpeed.
            return "warning" if run.dialect == "hf" else "error"
        if owner in ("hf", "accelerate"):
            return "warning"
        if liberty.kind in ("comment", "trailing comma"):  # many trainers read JSON5, and DeepSpeed itself Hjson
            return None if document.source.name.endswith(".jsonc") else "note"
        return "note" if owner in ("llamafactory", "deepspeed") else "warning"
    if document.format != "yaml" or liberty.kind == "byte order mark" or "pathlib." in liberty.span.text:
        return None
    if yaml_loader(document, run) is not None:
        return "warning" if owner in ("lightning", "generic", "yolov5") else "error"  # scripts bring their own loaders
    return "note" if liberty.kind == "second document" else None


@rule("error")
def loader_refuses_file(document: Document, run: Run) -> Findings:
    """preflight reads this file, but the loaders of most trainers stop at it.

    Python's `json` refuses a byte order mark and comments, and `tomllib` a byte order mark. `yaml.safe_load` and
    OmegaConf refuse a second document, even an empty one after a closing `---`, and tags such as `!include`. A file in
    UTF-16 or a Windows code page fails as it is decoded, and so does the trainer's own Python file. It is an error
    where the framework's loader is known, and otherwise a warning or a note.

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
    """
    first_of_each_kind = {liberty.kind: liberty for liberty in reversed(document.liberties)}
    for kind, liberty in first_of_each_kind.items():
        if severity := _harm(liberty, document, run):
            refuses = "the trainer's loader refuses" if severity == "error" else "a strict loader refuses"
            fault = "is in UTF-16 or UTF-32" if kind == "wide encoding" else f"has a {kind}"
            yield Finding(
                f"the file {fault}, which {refuses}", at=[liberty.span], help=_ADVICE[kind], severity=severity
            )
