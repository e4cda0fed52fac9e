"""Flags that a project's own script does not take, or misreads."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.errors import did_you_mean
from preflight.core.finding import Severity


@rule("error")
def flag_not_in_script(run: Run) -> Findings:
    """The script's parser has no such flag, so it exits with "unrecognized arguments", after the job's wait in a queue.

    The rule applies where the script's own file builds its whole argparse parser, and calls `parse_args()`. It is a
    warning where the command may start another file of that name.

    Example, bad (-) and good (+):

    ```diff train.sh
    - python train.py --lr 2e-4 --batch-size 64
    + python train.py --lr 2e-4 --batch_size 64
    ```

    ```diff train.py
      import argparse
      parser = argparse.ArgumentParser()
      parser.add_argument("--lr", type=float)
      parser.add_argument("--batch_size", type=int)
      args = parser.parse_args()
    ```

        preflight check train.sh --target none

    Sources:
    - Python, `argparse`: "Invalid arguments" and "Argument abbreviations".
    """
    if parser := run.own_parser:
        for flag, _, place in parser.given:
            if not parser.takes(flag):
                yield Finding(
                    f"{parser.file} has no flag `{flag}`{did_you_mean(flag, sorted(parser.accepted or ()))}",
                    at=[place],
                    help="correct or remove it, or add it to the script's parser",
                    severity=None if parser.certain else "warning",
                )


@rule("error")
def hydra_override_refused(run: Run) -> Findings:
    """Hydra stops at an override that does not fit the config that it composes, before the script's first line.

    `key=value` needs the key to be there, `+key=value` needs it to be absent or null, and a group that is `???` needs a
    choice. It is a warning where further arguments may follow, for an option that has no file, and for config groups
    under a `@hydra.main` without `version_base`. A script that registers schemas or search paths is not checked.

    Example, bad (-) and good (+):

    ```diff train.sh
    - python train.py learning_rate=1e-4
    + python train.py lr=1e-4
    ```

    ```diff train.py
      import hydra
      @hydra.main(version_base="1.3", config_path=".", config_name="config")
      def main(cfg): ...
    ```

    ```diff config.yaml
      lr: 0.001
      batch_size: 32
      epochs: 10
    ```

        preflight check train.sh --target none

    Sources:
    - Hydra 1.3.2, `_internal/config_loader_impl.py` and `_internal/defaults_list.py`.
    """
    for refusal in run.refusals.value if run.refusals is not None else ():
        severity: Severity = "error" if refusal.certain else "warning"
        yield Finding(refusal.message, at=[refusal.span], help=refusal.help, severity=severity)


@rule("error")
def local_rank_not_in_script(run: Run, machine: Machine) -> Findings:
    """`torch.distributed.launch` hands each process a flag for its rank, and the script's parser refuses it.

    The flag is `--local-rank` from torch 2.0, and `--local_rank` before. With torch's version unknown, a script that
    takes only the older spelling gets a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
    - python -m torch.distributed.launch --nproc_per_node 2 train.py --lr 2e-4
    + torchrun --nproc_per_node 2 train.py --lr 2e-4
    ```

    ```diff train.py
      import argparse
      parser = argparse.ArgumentParser()
      parser.add_argument("--lr", type=float)
      args = parser.parse_args()
    ```

        preflight check train.sh --target none

    Sources:
    - PyTorch, `torch/distributed/launch.py`.
    - https://github.com/pmh9960/iColoriT/issues/13
    """
    if not (parser := run.own_parser) or parser.passes_rank is None:
        return
    torch = machine.packages.release("torch")
    flag, other = ("--local_rank", "--local-rank") if torch and torch < (2,) else ("--local-rank", "--local_rank")
    if not parser.takes(flag):
        is_certain = torch is not None or not parser.takes(other)
        yield Finding(
            f"{'' if is_certain else 'from torch 2.0, '}this launcher passes `{flag}`, which {parser.file} lacks",
            at=[parser.passes_rank, machine.packages.get("torch")],
            help=f"add `{flag}` to the script's parser, or use torchrun and read LOCAL_RANK from the environment",
            severity=None if is_certain and parser.certain else "warning",
        )


@rule("warning")
def false_read_as_true(run: Run) -> Findings:
    """The script parses this flag with `type=bool`, and to Python any text but the empty one is true.

    Example, bad (-) and good (+):

    ```diff train.sh
      python train.py --lr 2e-4 --amp False
    ```

    ```diff train.py
      import argparse
      parser = argparse.ArgumentParser()
      parser.add_argument("--lr", type=float)
    - parser.add_argument("--amp", type=bool)
    + parser.add_argument("--amp", type=lambda text: text == "True")
      args = parser.parse_args()
    ```

        preflight check train.sh --target none

    Sources:
    - Python, `argparse`, on `type`; https://github.com/jakezhaojb/ARAE/issues/13
    """
    if parser := run.own_parser:
        for flag, value, place in parser.given:
            if flag in parser.booleans and value.lower() in ("false", "0", "no", "off"):
                yield Finding(
                    f"`{flag} {value}` switches it on",
                    at=[place],
                    help=f"pass `{flag} ''`, or parse the flag with `action=argparse.BooleanOptionalAction`",
                )
