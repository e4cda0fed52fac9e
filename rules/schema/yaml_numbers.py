"""Numbers that YAML 1.1 does not read as they look."""

import re

from preflight import Document, Finding, Findings, Fix, ReplaceText, Run, rule
from preflight.core.finding import SEVERITIES, Severity
from preflight.core.lazy import regex
from preflight_rules.schema.loaders import Scalar, is_in_force, looks_like_omegaconf, scalars, stated_by, yaml_loader

_EXPONENT = regex(r"([-+]?(?:\d+\.?\d*|\.\d+))[eE]([-+]?\d{1,2})")
_HOLDS_TEXT = regex(r"(^|_)(name|dir|path|id|revision|commit|hash|tags?|version|suffix|prefix|group|notes?)$", re.I)
_PASSED_ON = regex(r".*_(kw)?args")  # a mapping that a schema hands on as it is


def _as_number(text: str) -> str:
    """A count in plain digits, and any other number with a dot and a signed exponent."""
    from decimal import Decimal

    digits, _, exponent = text.lower().partition("e")
    if 0 <= int(exponent) <= 15 and (number := Decimal(text)) == int(number):
        return str(int(number))
    return f"{digits if '.' in digits else digits + '.0'}e{exponent if exponent[0] in '+-' else '+' + exponent}"


def _harm(scalar: Scalar, document: Document, run: Run) -> Severity | None:
    loader = yaml_loader(document, run)
    numbers = [value for value in stated_by(scalar, run) if type(value) in (int, float)]
    if loader == "pyyaml":
        return "error" if numbers else "warning" if is_in_force(scalar, run) else "note"
    if loader == "pyyaml-typed":
        if numbers and all(isinstance(value, int) for value in numbers) and float(scalar.text) >= 1:
            return "error"
        return "warning" if any(map(_PASSED_ON.fullmatch, scalar.path[:-1])) else None
    if loader is None:
        has_own_loader = any(liberty.kind == "tag" for liberty in document.liberties)
        return None if has_own_loader or looks_like_omegaconf(document, run) else "note"
    return None if run.config.loader.firm else "note"


@rule("error")
def yaml_number_as_text(document: Document, run: Run) -> Findings:
    """PyYAML reads 1e-4 as text: it takes an exponent only after a dot, and with a sign.

    The run then fails when the number is first used, often once the model and the data are loaded. It is an error where
    the framework passes the text on: LLaMA-Factory before 0.9.4, nanotron, YOLOv5 and Ultralytics. Axolotl and TRL
    convert it, except in a count and in a mapping of further arguments. OmegaConf and jsonargparse read a number.

    For a trainer of your own it is a note. Name its loader with `facts = { "config.loader" = "pyyaml" }`, or
    `"omegaconf"`, in the settings.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - learning_rate: 1e-4
    + learning_rate: 1.0e-4
    ```

        preflight check sft.yaml --target none --set packages.llamafactory=0.9.3

    Sources:
    - LLaMA-Factory 0.9.3 and 0.9.4, `read_args` in `hparams/parser.py`; Ultralytics, `check_cfg` in `cfg/__init__.py`.
    - https://github.com/hiyouga/LlamaFactory/issues/4014
    """
    if document.format != "yaml":
        return
    texts = [each for each in scalars(document, str, _EXPONENT.fullmatch) if _EXPONENT.fullmatch(each.text)]
    harms = [(each, _harm(each, document, run)) for each in texts if not _HOLDS_TEXT.search(each.key)]
    for severity in SEVERITIES:
        if found := [each for each, harm in harms if harm == severity]:
            first, more = found[0], f" and {len(found) - 1} more" if found[1:] else ""
            reader = "PyYAML would read" if severity == "note" else "the loader reads"
            yield Finding(
                f"{reader} {first.shown} ({first.text}){more} as text",
                at=[each.span for each in found],
                help=f"write {_as_number(first.text)}",
                fix=Fix(*(ReplaceText(each.span, _as_number(each.text)) for each in found), safe=True),
                severity=severity,
            )


@rule("warning")
def yaml_number_misread(document: Document) -> Findings:
    """YAML 1.1 reads a number with a leading zero as octal, and one with colons in base 60.

    So `0500` is 320, and a time limit of `12:00:00` is the number 43200, which SLURM takes for minutes. PyYAML and
    OmegaConf both do this. A seed or a file mode is left alone.

    Example, bad (-) and good (+):

    ```diff train.yaml
      lr: 0.001
      batch_size: 32
    - warmup_steps: 0500
    + warmup_steps: 500
    ```

        preflight check train.yaml --target none

    Sources:
    - PyYAML, `resolver.py`, and `construct_yaml_int` in `constructor.py`.
    """
    if document.format != "yaml":
        return
    for scalar in scalars(document, int):
        text, value = scalar.text, scalar.node.value
        if text == str(value) or re.search(r"seed|mode$|mask$|perm", scalar.key.lower()):
            continue
        if re.fullmatch(r"0\d+", text) and int(text) != value:
            meant = text.lstrip("0")
        elif re.fullmatch(r"\d+(:\d+)+", text):
            meant = f'"{text}"'
        else:
            continue
        yield Finding(
            f"{scalar.shown} is written {text}, but is read as {value}",
            at=[scalar.span],
            help=f"write {meant}",
            fix=Fix(ReplaceText(scalar.span, meant), safe=False),
        )
