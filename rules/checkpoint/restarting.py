"""Whether a job that is started again goes on from where it stopped."""

import re
from pathlib import PurePosixPath

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.checkpoint import NEWEST
from preflight.core.run import ON_THE_TRAINER
from preflight.dialects.hf.scripts import TRL_PROGRAMS


@rule("warning")
def output_folder_in_use(run: Run) -> Findings:
    """The run starts from step 0 in a folder that holds another run's checkpoints, and overwrites or deletes them.

    This is what a restarted job does when nothing tells it to resume. With a limit on the checkpoints kept, the Trainer
    also deletes some of either run's. It is only a note for a project's own script, which may resume by itself.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      output_dir: saved/run
      overwrite_output_dir: true
    + resume_from_checkpoint: saved/run/checkpoint-500
    ```

        preflight check train.yaml --target none

    Sources:
    - LLaMA-Factory, `hparams/parser.py`; transformers, `trainer_utils.py`: `rotate_checkpoints`.
    """
    saving = run.checkpoint
    if not saving.newest.known or saving.source.get(NEWEST) is not None or not saving.enabled.get(True):
        return
    overwrites = run.keys(*ON_THE_TRAINER).get("overwrite_output_dir", values.flag)
    yield Finding(
        f"the run starts afresh in {saving.dir}, which holds {saving.newest}",
        at=[overwrites, saving.dir],
        help=f"{saving.source.set_to(saving.newest.value)}, or give {saving.dir.spelling} a new folder",
        severity=None if overwrites.get(False) or run.dialect == "axolotl" else "note",
    )


@rule("warning")
def resume_from_weights_only(run: Run) -> Findings:
    """The run is set to resume from its own checkpoints, and they leave out the state that resuming needs.

    Under DeepSpeed the restart fails. Otherwise it goes on with a new optimizer, and with the schedule from its start.
    Where the checkpoint is on this host, `checkpoint-not-resumable` reads it instead.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      output_dir: out
      resume_from_checkpoint: out/checkpoint-4000
    - save_only_model: true
    ```

        preflight check train.yaml --target none

    Sources:
    - https://github.com/modelscope/ms-swift/issues/1132
    - transformers, `trainer.py`: `_load_optimizer_and_scheduler`.
    """
    saving = run.checkpoint
    if not saving.weights_only.get(False) or any(each.use == "resumed" for each in run.checkpoints):
        return
    source = saving.source.value if saving.source.origin == "written" else None
    if source and (source == NEWEST or PurePosixPath(source).is_relative_to(saving.dir.get("\0"))):
        yield Finding(
            f"the run resumes from checkpoints that {saving.weights_only.spelling} leaves without optimizer state",
            at=[saving.weights_only, saving.source],
            help=saving.weights_only.set_to(False),
        )


@rule("warning")
def resume_ignored(run: Run, machine: Machine) -> Findings:
    """Some releases of TRL's own scripts take `resume_from_checkpoint` and never pass it on, so the run starts afresh.

    Its saves then replace the checkpoints that it was meant to go on from.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-0.5B --output_dir out --resume_from_checkpoint out/checkpoint-500
    ```

    ```diff box.toml
      [packages]
    - trl = "1.9.0"
    + trl = "1.20.0"
    ```

        preflight check train.sh --target box.toml

    Sources:
    - TRL, `scripts/sft.py` and its siblings, between 1.9 and 1.20.
    """
    source = run.checkpoint.source
    if not re.fullmatch(TRL_PROGRAMS, run.job.program.get("")) or not source.get(None):
        return
    if (machine.packages.release("trl") or ()) < (1, 20):
        yield Finding(
            f"TRL's scripts ignore {source.spelling} in 1.9, and honour it in 1.20",
            at=[source, machine.packages.get("trl")],
            help="use TRL 1.20 or later, or a script that calls `trainer.train(resume_from_checkpoint=...)`",
        )


@rule("error")
def resume_needs_newer_torch(run: Run, machine: Machine) -> Findings:
    """transformers 4.52 and later load an optimizer's state only with torch 2.6 or later, so the run cannot resume.

    Training and saving work, so the fault shows only at the first restart. It is a warning unless the checkpoint is
    here, and is seen to hold that state.

    Example, bad (-) and good (+):

    ```diff train.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      resume_from_checkpoint: saved/run/checkpoint-500
    ```

    ```diff box.toml
      [packages]
      transformers = "4.52.1"
    - torch = "2.5.1"
    + torch = "2.6.0"
    ```

        preflight check train.yaml --target box.toml

    Sources:
    - transformers, `utils/import_utils.py`: `check_torch_load_is_safe`, and its calls in `trainer.py`.
    """
    source, packages = run.checkpoint.source, machine.packages
    resumed = [each for each in run.checkpoints if each.use == "resumed"]
    is_asked = source.get(None) not in (None, NEWEST) or (run.checkpoint.resume.firm and run.checkpoint.resume.value)
    if run.dialect not in ON_THE_TRAINER or not (resumed or is_asked) or not run.config.trainer.get(True):
        return
    if (packages.release("transformers") or ()) >= (4, 52) and (packages.release("torch") or (2, 6)) < (2, 6):
        torch = packages.get("torch")
        yield Finding(
            f"transformers {packages.get('transformers')} refuses to load the optimizer's state with torch {torch}",
            at=[source, torch, packages.get("transformers")],
            help="install torch 2.6 or later",
            severity=None if any(each.layout == "trainer" and each.optimizer for each in resumed) else "warning",
        )
