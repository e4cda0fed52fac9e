"""Keys that the framework does not have."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.catalog.schemas import Change
from preflight.core.finding import Severity
from preflight_rules.schema.parser import Entry, Parser
from preflight_rules.schema.strangers import guess, is_dropped, never_known, remedy, strangers

_SAYS_NOTHING: tuple[object, ...] = (None, False, "", [], {})


@rule("error")
def unknown_key(run: Run, machine: Machine) -> Findings:
    """The framework stops at a key that it does not know, often only after the job has waited for its GPUs.

    It is an error when the key is a slip for a real one, or the installed versions are known to lack it. Otherwise it
    may belong to a fork or a later release, and is a warning or a note. Your own script adds keys of its own, so there
    only a slip for a key that is not also set is reported, as a warning. [Schemas](schemas.md) lists the frameworks.
    DeepSpeed refuses only from 0.7, so there an error needs its version, or a framework or a key that is younger.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - gradient_acumulation_steps: 8
    + gradient_accumulation_steps: 8
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `hf_argparser.py`; LLaMA-Factory, `hparams/parser.py`; trl, `cli/commands/training.py`.
    - accelerate, `commands/config/config_args.py`; DeepSpeed, `runtime/config_utils.py`.
    - Ultralytics, `check_dict_alignment` in `cfg/__init__.py`; torchtitan, `config/manager.py`.
    """
    for parser, entry in never_known(run, machine):
        if is_dropped(parser, entry):
            continue
        meant = guess(parser, entry)
        if entry.fate == "own" and meant is None:
            continue
        is_certain = parser.is_complete or (meant is not None and meant.is_sure and not parser.is_outdated)
        is_likely = meant is not None and (meant.is_sure or not parser.may_be_fork)
        is_refused = entry.fate == "refused" and not parser.refuses_from
        severity: Severity = "error" if is_certain and is_refused else "warning" if is_likely else "note"
        when = f": {parser.refuses_from} and later refuse it, and older releases ignore it" * bool(parser.refuses_from)
        yield Finding(
            f"{parser.name} has no {'flag' if entry.is_flag else 'key'} {entry.shown}{when}",
            at=[entry.place],
            help=meant.advice if meant else "remove it" + ("" if is_certain else ", unless your version has it"),
            fix=meant.fix if meant else None,
            severity=severity,
        )


@rule("warning")
def ignored_key(run: Run, machine: Machine) -> Findings:
    """The framework drops a key that it does not know without a word, and trains with the default.

    Axolotl does so everywhere, with the keys of a plugin that is not listed too. So do trl's scripts when they are run
    as files, DeepSpeed at the top level of its file, and accelerate within its sections. A key that resembles no real
    one is a note, unless the installed version is known to lack it.

    Example, bad (-) and good (+):

    ```diff ds.json
      {
        "train_micro_batch_size_per_gpu": 4,
    -   "gradient_cliping": 1.0,
    +   "gradient_clipping": 1.0,
        "steps_per_print": 100,
        "bf16": {"enabled": true},
        "zero_optimization": {"stage": 2}
      }
    ```

        preflight check ds.json --target none

    Sources:
    - Axolotl, `validate_config` in `utils/config/__init__.py`; trl, `scripts/sft.py`; DeepSpeed, `runtime/config.py`.
    """
    for parser, entry in never_known(run, machine):
        if not is_dropped(parser, entry):
            continue
        meant = guess(parser, entry)
        is_sure = meant is not None and meant.is_sure
        if (entry.fate == "shared" and meant is None) or (entry.node.plain() in _SAYS_NOTHING and not is_sure):
            continue
        yield Finding(
            f"{parser.name} has no key {entry.shown}, and ignores it",
            at=[entry.place],
            help=meant.advice if meant else "remove it, unless your version has it",
            fix=meant.fix if meant else None,
            severity="warning" if is_sure or parser.is_complete else "note",
        )


@rule("error")
def removed_key(run: Run, machine: Machine) -> Findings:
    """The key belongs to another release than the one that is installed.

    With the version unknown there is no finding. It is a warning where the framework ignores the key, where your own
    script may define it, and where the version is newer than the [tables](schemas.md).

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
    - evaluation_strategy: epoch
    + eval_strategy: epoch
      val_size: 0.1
    ```

        preflight check sft.yaml --target none --set packages.transformers=4.52.4

    Sources:
    - The frameworks' released packages, compared release by release.
    - https://github.com/hiyouga/LlamaFactory/issues/7927
    """
    for parser, entry in strangers(run, machine):
        refuser = parser.refuser(entry.key)
        schema, change = parser.change(entry.key) or (refuser, None)
        if schema is None or not schema.version or not _matters(parser, entry, change):
            continue
        is_refused = refuser is not None or not is_dropped(parser, entry)
        meant = remedy(parser, entry, schema, change)
        when = f": {change}" if change else ""
        yield Finding(
            f"{schema.package} {schema.version} {'does not take' if is_refused else 'ignores'} {entry.shown}{when}",
            at=[entry.place, machine.packages.get(schema.package)],
            help=meant.advice + (", unless your script defines it" if entry.fate == "own" else ""),
            fix=meant.fix,
            severity="error" if is_refused and entry.fate != "own" and not parser.is_outdated else "warning",
        )


def _matters(parser: Parser, entry: Entry, change: Change | None) -> bool:
    if entry.fate == "own":  # a script may have had a key before the framework did
        return change is not None and change.is_removal
    if parser.refuser(entry.key):  # DeepSpeed refuses the key itself, and Axolotl only a value
        return parser.name == "DeepSpeed" or bool(entry.node.value)
    return entry.fate == "refused" or (entry.fate == "ignored" and entry.node.plain() not in _SAYS_NOTHING)
