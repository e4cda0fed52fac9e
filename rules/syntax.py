"""Files that cannot be read as they are meant."""

from preflight import Document, Finding, Findings, Run, rule
from preflight.core.lazy import regex
from preflight.sources.resemblance import is_template

_GLUED_KEY = regex(r"\s*\w+(:[^\s/]|\s*=)")


@rule("error")
def syntax_error(document: Document) -> Findings:
    """A file that does not parse stops the trainer before its first step.

    A bad line in a .env file is only a warning: loaders skip it and read on, so the variable is silently unset. So is
    a template, which parses once placeholders such as `@LR@` or `%(lr)s` are filled in.

    Example, bad (-) and good (+):

    ```diff train.toml
      [train]
    - lr = 3e-4,
    + lr = 3e-4
      batch_size = 32
    ```

        preflight check train.toml --target none

    Sources:
    - TOML as tomli reads it, YAML as PyYAML does, and JSON as Python does, with the usual forms of JSON5 allowed.
    """
    for problem in document.problems:
        if problem.fatal and document.format in ("toml", "yaml", "json") and is_template(document):
            yield Finding(
                f"invalid {document.format.upper()} until its placeholders are filled in: {problem.message}",
                at=[problem.span],
                help="check the file that is made from it; nothing in this one was checked",
                severity="warning",
            )
            continue
        line = document.source.line(problem.span.line)
        hint = "; a key takes a colon and a space" if document.format == "yaml" and _GLUED_KEY.match(line) else ""
        yield Finding(
            f"invalid {'.env line' if document.format == 'env' else document.format.upper()}: {problem.message}{hint}",
            at=[problem.span],
            help="correct it; nothing else in this file was checked" if problem.fatal else "correct or remove the line",
            severity=None if problem.fatal else "warning",
        )


@rule("warning")
def invalid_value(run: Run) -> Findings:
    """The framework cannot use this value, and the rules that need it were not checked.

    Only keys whose meaning is certain are judged: a framework's own, and those mapped in the settings. Placeholders
    such as `${BATCH}`, `auto` and `???` are left alone.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    - per_device_train_batch_size: 0.5
    + per_device_train_batch_size: 1
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `training_args.py`; Prime, `config.py` and `models/llama/__init__.py`.
    """
    for problem in run.invalid:
        yield Finding(problem.message, at=[problem.span], help="correct the value")
