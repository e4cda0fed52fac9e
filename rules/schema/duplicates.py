"""A key or a flag that is given twice."""

from preflight import Document, Finding, Findings, Fix, Run, rule
from preflight.core.document import Node, Repeat
from preflight.core.finding import Severity
from preflight.core.fix import RemoveKey
from preflight.core.span import Span
from preflight_rules.schema.loaders import looks_like_omegaconf, owner_of, yaml_loader

_MOST_NAMED = 4
# DeepSpeed opens its file itself only where no Trainer or accelerate hands it a parsed one.
_PARSE_DEEPSPEED_FIRST = ("hf", "axolotl", "llamafactory", "accelerate")


def _lost_keys(repeat: Repeat) -> list[str]:
    """Those of an earlier section that the later one does not have."""
    leaves = (path for path, node in repeat.earlier.walk() if not node.children)
    return [".".join(path) for path in leaves if repeat.later.at(*path) is None]


def _is_same(repeat: Repeat) -> bool:
    return bool(repeat.earlier.plain() == repeat.later.plain())


def _key_place(node: Node) -> Span:
    return node.key_span or node.span


def _without_earlier(repeat: Repeat) -> Fix:
    """The run stays as it is. But of two values, the user may have meant the earlier."""
    return Fix(RemoveKey(_key_place(repeat.earlier), repeat.earlier.span), safe=_is_same(repeat))


@rule("error")
def duplicate_key(document: Document, run: Run) -> Findings:
    """Of two equal keys, most loaders keep the last and say nothing, and OmegaConf refuses the file.

    A repeated section is not merged: all of the first one is dropped. That is a warning, and so is a key with two
    values that the run depends on. It is an error where the loader is known to refuse it: torchtune, and LLaMA-Factory
    from 0.9.4. Any other repeat is a note.

    Example, bad (-) and good (+):

    ```diff full.yaml
      model:
        _component_: torchtune.models.llama3_2.llama3_2_1b
      optimizer:
        _component_: torch.optim.AdamW
        lr: 2e-5
    - epochs: 1
      batch_size: 4
      epochs: 3
    ```

        preflight check full.yaml --target none

    Sources:
    - OmegaConf 2.3, `get_yaml_loader` in `_utils.py`; DeepSpeed, `dict_raise_error_on_duplicate_keys`.
    - https://github.com/facebookresearch/maskrcnn-benchmark/pull/545
    """
    for repeat in document.repeats:
        lost, line = _lost_keys(repeat), _key_place(repeat.earlier).line
        matters = any(fact.span and repeat.later.span.holds(fact.span) for fact in run.sheet.known())
        severity: Severity = "warning" if lost or (matters and not _is_same(repeat)) else "note"
        if lost:
            more = f" and {len(lost) - _MOST_NAMED} more" if lost[_MOST_NAMED:] else ""
            effect = f"which drops {', '.join(f'`{key}`' for key in lost[:_MOST_NAMED])}{more}"
        else:
            effect = "with the same value" if _is_same(repeat) else f"so the value on line {line} is dropped"
        if yaml_loader(document, run) == "omegaconf":
            severity, effect = "error", "which OmegaConf refuses"
        elif document.format == "yaml" and looks_like_omegaconf(document, run):
            severity, effect = "warning", f"{effect}; Hydra and OmegaConf refuse that"
        elif owner_of(document, run) == "deepspeed" and run.dialect not in _PARSE_DEEPSPEED_FIRST:
            severity, effect = "warning", f"{effect}; DeepSpeed refuses that when it opens the file itself"
        elif document.format == "env" and not _is_same(repeat):
            severity = "warning"
        yield Finding(
            f"`{repeat.key}` is given twice, {effect}",
            at=[_key_place(repeat.later), _key_place(repeat.earlier)],
            help="merge the two into one" if lost else "keep the one that is meant",
            fix=None if lost else _without_earlier(repeat),
            severity=severity,
        )


@rule("warning")
def duplicate_flag(run: Run) -> Findings:
    """Of a flag that is given twice, only the last counts, so an edit to the first changes nothing.

    A flag after a variable or an array of common flags overrides them on purpose, and is not reported. Nor is a flag
    that a home-grown trainer may collect, such as `--tag`. The same value twice is a note.

    Example, bad (-) and good (+):

    ```diff train.sh
      python train.py \\
    -   --lr 1e-4 \\
        --batch_size 32 \\
        --lr 3e-4
    ```

        preflight check train.sh --target none

    Sources:
    - Python, `argparse`: the default action, `store`, replaces the earlier value.
    """
    for repeat in run.keys(run.dialect).document.repeats:
        first, second = repeat.earlier.key_span, repeat.later.key_span
        if not (repeat.later.spelling and first and second and _are_in_one_list(first, second)):
            continue
        is_fact = any(fact.span == repeat.later.span for fact in run.sheet.known())
        if is_fact or _is_same(repeat) or run.dialect in ("hf", "llamafactory"):
            effect = "with the same value" if _is_same(repeat) else f"so `{repeat.earlier.plain()}` is dropped"
            yield Finding(
                f"`{repeat.later.spelling}` is given twice, {effect}",
                at=[second, first],
                help="keep the one that is meant",
                fix=_without_earlier(repeat),
                severity="note" if _is_same(repeat) else None,
            )


def _are_in_one_list(first: Span, second: Span) -> bool:
    """Written in one command, one variable or one array."""
    if first.source is not second.source or first.end > second.start:
        return False
    lines = first.source.text[first.end : second.start].splitlines()
    is_continued = all(line.endswith("\\") for line in lines[:-1])
    return is_continued or all(line.strip()[:1] in ("", "-", "#") for line in lines[1:])
