"""The DataLoader's workers."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core.fix import Fix, SetValue
from preflight.core.run import ON_THE_TRAINER
from preflight.core.units import plural
from preflight.estimate.evidence import ranks_on_node
from preflight.estimate.host import loader_workers, on_training_host

CROWDED = 1.5  # workers a CPU
ENOUGH_CPUS = 4  # a process, for workers to be worth starting


@rule("warning")
def more_workers_than_cpus(run: Run, machine: Machine) -> Findings:
    """Loader workers beyond the usable CPUs only compete with each other and with the trainer, while the GPU waits.

    The key counts the workers of one process, so a node has that many for each GPU. SLURM confines a job to the CPUs
    that it asked for, by default one a task. The rule warns from 1.5 workers a CPU, and from two workers too many.
    It is a note for a framework's default, and where the workers only hand over tokens and no process has more of
    them than the node has CPUs.

    Example, bad (-) and good (+):

    ```diff job.sbatch
      #!/bin/bash
      #SBATCH --gres=gpu:4
    - #SBATCH --cpus-per-task=4
    + #SBATCH --cpus-per-task=40
      torchrun --nproc_per_node 4 train.py --lr 1e-3 --batch_size 64 --image_size 224 --num_workers 8
    ```

        preflight check job.sbatch --target none

    Sources:
    - https://github.com/Lightning-AI/pytorch-lightning/issues/18650
    - PyTorch, `dataloader.py`: its own check sees one process, and no cgroup quota.
    """
    written = run.data.workers
    if not written.get(0):
        return
    cpus = on_training_host(machine.cpus, machine)
    each, processes = loader_workers(run, machine), ranks_on_node(run)
    total = each * processes
    if total < max(CROWDED * cpus.value, cpus.value + 2):
        return
    fitting = max(1, cpus.value // processes - 1)
    is_allotted = run.job.cpus.known and run.job.cpus.value == cpus.value
    is_light = run.data.seq_len.known and not run.data.image_size.known and each <= cpus.value
    asking = f"ask for {plural(total + processes, 'CPU')} a node ({cpus.spelling}), or " if is_allotted else ""
    yield Finding(
        f"{total} loader workers{f' ({each} for each of {processes} processes)' if processes > 1 else ''}"
        f" share {plural(cpus.value, 'CPU')}",
        at=[written, cpus, run.parallel.processes],
        help=asking + written.set_to(fitting),
        # Workers seed their own augmentations, so their number changes the run.
        fix=None if is_allotted else Fix(SetValue(written, fitting), safe=False),
        severity="note" if is_light or not (written.span or is_allotted) else None,
    )


@rule("warning")
def no_loader_workers(run: Run, machine: Machine) -> Findings:
    """Without workers, the training process decodes each image itself, and the GPU idles meanwhile.

    The rule is for images on a CUDA machine with four CPUs a process or more. It is silent on Windows, where workers
    are often switched off because they must be spawned, and for data that is cached in RAM.

    Example, bad (-) and good (+):

    ```diff train.yaml
      lr: 0.001
      batch_size: 128
      image_size: 224
    - num_workers: 0
    + num_workers: 8
    ```

    ```diff box.toml
      cpus = 16
      gpus = [{ name = "A100 40GB" }]
    ```

        preflight check train.yaml --target box.toml

    Sources:
    - PyTorch, `dataloader.py`: with `num_workers=0`, data is loaded in the main process.
    """
    workers = run.data.workers
    if workers.get(1) or not workers.key or not run.data.image_size.known or run.data.cached.get(False):
        return
    if run.hardware.device.value != "cuda" or machine.os.get("") == "windows":
        return
    cpus = on_training_host(machine.cpus, machine)
    if (each := cpus.value // ranks_on_node(run)) >= ENOUGH_CPUS:
        yield Finding(
            f"images are loaded without workers, though each process has {each} CPUs",
            at=[workers, cpus],
            help=workers.set_to(min(8, each - 1)),
            fix=Fix(SetValue(workers, min(8, each - 1)), safe=False),
            severity=None if workers.span else "note",
        )


@rule("error")
def loader_option_needs_workers(run: Run) -> Findings:
    """The DataLoader refuses persistent workers or a prefetch factor when it has no workers.

    It is built after the model has loaded. For a home-grown trainer this is a warning, since some drop the options
    themselves.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 4
      dataloader_persistent_workers: true
    - dataloader_num_workers: 0
    + dataloader_num_workers: 2
    ```

        preflight check sft.yaml --target none

    Sources:
    - PyTorch, `DataLoader.__init__`; transformers, `TrainingArguments._validate_args`.
    """
    data, workers = run.data, run.data.workers
    asked = [option for option in (data.persistent, data.prefetch) if option.span and option.known and option.value]
    if not asked or run.dialect == "torchtitan" or workers.value:  # torchtitan drops them
        return
    passes_both_on = run.dialect in ON_THE_TRAINER and run.config.trainer.get(True)
    for option in asked:
        yield Finding(
            f"{option.spelling} needs loader workers, and {workers.spelling} is 0",
            at=[option, workers],
            help=f"{workers.set_to(2)}, or remove {option.spelling}",
            fix=Fix(SetValue(option, False), safe=True) if option is data.persistent else None,
            severity=None if passes_both_on else "warning",
        )
