"""Words that YAML does not read as they look."""

import re
from operator import not_
from types import NoneType

from preflight import Document, Finding, Findings, Fix, ReplaceText, Run, rule
from preflight.core.finding import Severity
from preflight.core.lazy import regex
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.schema.loaders import Scalar, is_in_force, owner_of, scalars, stated_by, yaml_loader

_TRAINER_WORDS = ("save_strategy", "eval_strategy", "logging_strategy")
_TAKES_A_WORD = regex(r"\w*_strategy|mixed_precision|distributed_type|dynamo_backend|(\w+_)?lang(uage)?s?")
# These hand a value to Python as the loader gave it.
_UNTYPED = ("llamafactory", "torchtune", "yolov5")
_NAMES_A_FILE = regex(r"resume\w*|deepspeed|adapter|\w*_(path|dir|checkpoint)")
_GLUED = regex(r"([A-Za-z_][\w.]*)(?::(?![\s/\\:])|[ \t]*=[ \t]*)(\S+)")


def _harm_of_boolean(scalar: Scalar, document: Document, run: Run) -> Severity:
    owner = owner_of(document, run)
    if owner in ON_THE_TRAINER and scalar.path in [(key,) for key in _TRAINER_WORDS] and is_in_force(scalar, run):
        return "error"
    if owner == "accelerate" and scalar.path == ("mixed_precision",) and is_in_force(scalar, run):
        return "warning" if run.dialect == "accelerate" else "error"  # alone, a flag may yet override it
    return "note"


@rule("error")
def yaml_word_as_boolean(document: Document, run: Run) -> Findings:
    """YAML 1.1 reads a bare no or off as false, even where the key takes that word.

    The Trainer refuses False as a strategy, and `accelerate launch` as a precision. For other keys that usually take a
    word, such as a language, it is a note.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
    - eval_strategy: no
    + eval_strategy: "no"
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers 4.57, `__post_init__` in `training_args.py`; accelerate, `utils/launch.py`.
    - Axolotl, `utils/schemas/config.py`.
    """
    if document.format != "yaml":
        return
    for scalar in scalars(document, bool, not_):
        text = scalar.text
        if text.lower() in ("no", "off") and _TAKES_A_WORD.fullmatch(scalar.key):
            severity = _harm_of_boolean(scalar, document, run)
            word = "no" if severity != "note" else text
            yield Finding(
                f"{scalar.shown} is read as false, not as the word `{text}`",
                at=[scalar.span],
                help=f'write "{word}", with the quotes',
                fix=Fix(ReplaceText(scalar.span, f'"{word}"'), safe=severity != "note"),
                severity=severity,
            )


@rule("warning")
def yaml_none_as_text(document: Document, run: Run) -> Findings:
    """YAML has no None: it reads the word as text, which Python takes for true, or for a file's name.

    It is a warning where a framework gets it for a path, a checkpoint or an adapter. Elsewhere it is a note, since many
    trainers test for the word.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - resume_from_checkpoint: None
    + resume_from_checkpoint: null
    ```

        preflight check sft.yaml --target none

    Sources:
    - PyYAML, `resolver.py`: only `null`, `~` and nothing at all are null.
    """
    if document.format != "yaml":
        return
    if not (found := [scalar for scalar in scalars(document, str, "None".__eq__) if scalar.text == "None"]):
        return
    is_framework = owner_of(document, run) in (*ON_THE_TRAINER, *_UNTYPED, "nanotron")
    harmful = [each for each in found if is_framework and _NAMES_A_FILE.fullmatch(each.key) and is_in_force(each, run)]
    places = {each.span for each in harmful}
    for group in filter(None, (harmful, [each for each in found if each.span not in places])):
        more = f" and {len(group) - 1} more" if group[1:] else ""
        yield Finding(
            f'{group[0].shown}{more} will be the text "None"',
            at=[each.span for each in group],
            help="write null",
            fix=Fix(*(ReplaceText(each.span, "null") for each in group), safe=False),
            severity=None if group is harmful else "note",
        )


@rule("warning")
def quoted_boolean(document: Document, run: Run) -> Findings:
    """A quoted "false" is text, and Python takes any text for true, so the option is switched on.

    Axolotl, TRL, DeepSpeed's sections and jsonargparse convert it. LLaMA-Factory, torchtune and YOLOv5 do not. For a
    trainer of your own it is a note, on the switches that preflight knows.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - packing: "false"
    + packing: false
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers 4.57, `parse_dict` in `hf_argparser.py`, which hands the values on unconverted.
    """
    if document.format not in ("yaml", "json", "toml"):
        return
    for scalar in scalars(document, str, ("false", "False").__contains__):
        if scalar.key.isupper() or scalar.text[0] not in "'\"":
            continue
        owner = owner_of(document, run)
        is_untyped = owner in _UNTYPED and is_in_force(scalar, run)
        is_switch = any(value is False for value in stated_by(scalar, run))
        if is_untyped or (is_switch and owner in ("generic", "hf") and yaml_loader(document, run) != "pyyaml-typed"):
            yield Finding(
                f"{scalar.shown} is the text {scalar.text}, which counts as true",
                at=[scalar.span],
                help="write false, without quotes",
                fix=Fix(ReplaceText(scalar.span, "false"), safe=False),
                severity=None if is_untyped else "note",
            )


@rule("warning")
def yaml_key_not_read(document: Document) -> Findings:
    """`key:value` without a space, or `key=value`, is one piece of text to YAML, so the key is not set.

    Among other keys it is a syntax error. But it parses as the only line of a section, and between braces.

    Example, bad (-) and good (+):

    ```diff train.yaml
      batch_size: 32
      epochs: 10
      optimizer:
    -   lr:0.001
    +   lr: 0.001
    ```

        preflight check train.yaml --target none

    Sources:
    - PyYAML, `check_value` and `scan_plain` in `scanner.py`.
    """
    if document.format != "yaml":
        return
    for scalar in (*scalars(document, NoneType), *scalars(document, str, _GLUED.match)):
        key, value = scalar.node.key_span, scalar.node.value
        if key and value is None and not scalar.text and _GLUED.fullmatch(key.text):
            if key.source.text[key.end :].lstrip()[:1] not in (",", "}"):
                continue
            span = key
        elif key and isinstance(value, str) and _GLUED.match(scalar.text) and scalar.span.line > key.line:
            span = scalar.span
        else:
            continue
        lines = [_GLUED.fullmatch(line.strip()) for line in span.text.splitlines()]
        if all(lines) and not re.search(r"args|opts|options|overrides|command|cmd|image|url|uri|device", scalar.key):
            meant = _GLUED.sub(r"\1: \2", span.text)
            yield Finding(
                f"`{span.text.splitlines()[0]}` is read as text, and sets no key",
                at=[span],
                help=f"write `{meant.splitlines()[0]}`",
                fix=Fix(ReplaceText(span, meant), safe=False),
            )
