"""Options of a CUDA recipe that a Mac or a CPU cannot take."""

import re

from preflight import Finding, Findings, Fix, Machine, Run, SetValue, rule
from preflight.core.machine import release
from preflight_rules.software import device_of, is_before
from preflight_rules.software.cards import half_precision, way_round
from preflight_rules.software.features import BNB_OPTIMIZER, DEEPSPEED, FLASH, QUANTIZED, TF32, Use, uses, written

_PLACES = {"mps": "a Mac's GPU", "cpu": "the CPU"}
_MPS_DROPPED, _MPS_AGAIN = (0, 30), (1, 11)  # releases of accelerate
_CHECKS_ARGUMENTS = ("hf", "llamafactory")  # axolotl adapts its precision to the device first


def _fails_there(use: Use, device: str, run: Run, machine: Machine) -> bool | None:
    """True if the option certainly fails on the device, False if it may, None if it works."""
    bitsandbytes = machine.packages.release("bitsandbytes")
    if use.feature in (QUANTIZED, BNB_OPTIMIZER):
        if bitsandbytes is not None and bitsandbytes < (0, 46):
            return use.certain
        if use.feature is BNB_OPTIMIZER and device == "mps":
            return use.certain and (bitsandbytes or (0,)) < (0, 51)
        return None if bitsandbytes is not None and bitsandbytes >= (0, 49) else False
    if use.feature is DEEPSPEED:
        return False if device == "mps" and run.dialect != "lightning" else None
    if not use.feature.needs_cuda or (use.feature is TF32 and run.dialect == "axolotl"):
        return None
    has_stand_in = run.dialect == "llamafactory" or bool(machine.packages.get("kernels").get(""))
    return use.certain and not (use.feature in FLASH and has_stand_in)


@rule("error")
def option_needs_cuda(run: Run, machine: Machine) -> Findings:
    """This option is built on CUDA kernels, and the run has no CUDA device.

    That holds for FlashAttention, Liger, xFormers, Apex, TF32 and fp8, and for fused optimizers before torch 2.4.
    bitsandbytes 0.50 quantises on a Mac and on the CPU, but has no optimizers for a Mac's GPU; older releases do less.
    A config that names no device is judged only against a declared machine, or by `preflight run`.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 1
    - optim: paged_adamw_8bit
    + optim: adamw_torch
    ```

        preflight check sft.yaml --target 'M4 Max 64GB'

    Sources:
    - bitsandbytes 0.50.2, `README.md`: the table of accelerators.
    - transformers, `modeling_flash_attention_utils.py` and `training_args.py`.
    - https://github.com/jbarnes850/deepseek-r1-finetune/issues/1
    """
    candidates = [use for use in uses(run) if any(_fails_there(use, on, run, machine) is not None for on in _PLACES)]
    fused = run.optim.fused
    is_fused = is_before(machine, "torch", 2, 4) and fused.origin == "written" and fused.value
    if not (candidates or is_fused) or (device := device_of(run, machine)) == "cuda":
        return
    where = [run.hardware.device, machine.gpus]
    for use in candidates:
        if (is_certain := _fails_there(use, device, run, machine)) is not None:
            advice, fix = way_round(use, run)
            yield Finding(
                f"{use.feature.title} {'does' if is_certain else 'may'} not run on {_PLACES[device]}",
                at=[use.fact, *where],
                help=advice,
                fix=fix,
                severity=None if is_certain else "warning",
            )
    if is_fused:
        torch = machine.packages.get("torch")
        yield Finding(
            f"torch {torch} has no fused optimizer for {_PLACES[device]}",
            at=[fused, torch, *where],
            help=f"change {fused.spelling} to the plain optimizer, or upgrade torch",
            severity=None if run.dialect != "generic" else "warning",
        )


@rule("error")
def precision_not_on_device(run: Run, machine: Machine) -> Findings:
    """A Mac's GPU has no float64, and takes 16-bit training only from certain releases; the Trainer checks a CPU too.

    On MPS, bf16 needs macOS 14. Autocast needs torch 2.5 for fp16 and 2.6 for bf16; before that accelerate raises, and
    plain PyTorch raises or stays in fp32. accelerate 0.30 to 1.10 refuses fp16 there on any torch, and refuses or drops
    bf16. Later releases need torch 2.8 for fp16's scaler. Without a GPU, the Trainer refuses bf16 unless `use_cpu` is
    set.

    Example, bad (-) and good (+):

    ```diff train.toml
      device = "mps"
    - dtype = "float64"
    + dtype = "float32"
      lr = 3e-4
    ```

        preflight check train.toml --target 'M4 Max 64GB'

    Sources:
    - PyTorch, `torch/amp/autocast_mode.py`; accelerate, `accelerator.py` and `utils/modeling.py`.
    - transformers, `training_args.py`, and `is_torch_bf16_gpu_available` in `utils/import_utils.py`.
    """
    double = written(
        run,
        r"((model|train(er|ing)?)\.)?(precision|(torch_|default_)?dtype)",
        r"(torch\.)?(fp|float)?64(-true)?|double",
    )
    half = half_precision(run)
    if (double is None and half is None) or (device := device_of(run, machine)) == "cuda":
        return
    where = [run.hardware.device, machine.gpus]
    if double is not None and device == "mps":
        yield Finding("MPS has no float64", at=[double, *where], help=f"make {double.spelling} 32 bits, or use the CPU")
    if half is None:
        return
    advice = f"train in fp32, without {half.spelling}"
    is_checked = run.dialect in _CHECKS_ARGUMENTS and run.config.trainer.get(True)
    is_mixed = half is run.precision.compute and not (
        run.precision.weights.firm and run.precision.weights.value != "fp32"
    )
    accelerate = machine.packages.release("accelerate")
    is_accelerated = (is_checked or run.job.launcher.get("") == "accelerate") and "deepspeed" not in run.configs
    has_scaler = is_accelerated and (accelerate is None or accelerate >= _MPS_AGAIN)
    least = 6 if half.value == "bf16" else 8 if has_scaler else 5
    if device == "cpu":
        if is_checked and half is run.precision.compute and half.value == "bf16" and not run.hardware.device.span:
            yield Finding(
                "the Trainer refuses bf16 where it finds no GPU",
                at=[half, *where],
                help=f"{advice}, or set `use_cpu` to true",
                severity=None if (machine.packages.release("transformers") or (0,)) >= (4, 57) else "warning",
            )
    elif half.value == "bf16" and (0,) < release(machine.os_version.get(""))[:1] < (14,):
        yield Finding(
            f"bf16 on MPS needs macOS 14, and this Mac has {machine.os_version}",
            at=[half, machine.os_version, *where],
            help=f"{advice}, or upgrade macOS",
            severity=None if run.dialect != "axolotl" else "warning",
        )
    elif is_mixed and is_accelerated and accelerate and _MPS_DROPPED <= accelerate < _MPS_AGAIN:
        version = machine.packages.get("accelerate")
        # It refuses bf16 only as an argument, which the Trainer passes from 5, and otherwise trains in fp32.
        is_refused = half.value == "fp16" or (machine.packages.release("transformers") or (0,)) >= (5,)
        yield Finding(
            f"accelerate {version} has no mixed precision in {half} on MPS",
            at=[half, version, *where],
            help=f"{advice}, or install 'accelerate>=1.11' and 'torch>=2.8'",
            severity=None if is_checked and is_refused else "warning",
        )
    elif is_mixed and is_before(machine, "torch", 2, least):
        torch, is_certain = machine.packages.get("torch"), accelerate is not None or least < 8
        yield Finding(
            f"mixed precision in {half} on MPS needs torch 2.{least}, and the job has {torch}",
            at=[half, torch, *where],
            help=f"{advice}, or upgrade torch",
            severity=None if is_checked and (is_certain or is_before(machine, "torch", 2, 5)) else "warning",
        )


@rule("error")
def distributed_backend_unavailable(run: Run, machine: Machine) -> Findings:
    """NCCL exists only for CUDA GPUs on Linux, and Lightning refuses every parallel strategy on a Mac's GPU.

    Lightning does so even with one device. A backend that is named is judged only where a launcher starts processes.

    Example, bad (-) and good (+):

    ```diff fit.yaml
      trainer:
        accelerator: mps
    -   strategy: ddp_spawn
    +   strategy: auto
        max_epochs: 10
      model:
        class_path: models.Classifier
    ```

        preflight check fit.yaml --target none

    Sources:
    - Lightning 2.6, `trainer/connectors/accelerator_connector.py`.
    - https://github.com/Lightning-AI/pytorch-lightning/issues/16148
    """
    where = [run.hardware.device, machine.gpus]
    strategy = written(run, r"trainer\.strategy(\.class_path|\._target_)?", r".*(ddp|deepspeed|fsdp).*")
    if strategy is not None and device_of(run, machine) == "mps":
        is_named = bool(re.fullmatch(r"\w+", strategy.value))
        yield Finding(
            f"Lightning cannot use the strategy {strategy} on MPS",
            at=[strategy, *where],
            help=strategy.set_to("auto") if is_named else "remove the strategy",
            fix=Fix(SetValue(strategy, "auto"), safe=True) if is_named else None,
            severity="warning"
            if is_before(machine, "lightning", 1, 9) or is_before(machine, "pytorch-lightning", 1, 9)
            else None,
        )
    backend = written(run, r"(.*[._])?backend", "nccl")
    is_launched = run.job.launcher.get("python") not in ("python", "srun") or run.parallel.processes.get(1) > 1
    if backend is None or not is_launched:
        return
    is_windows = machine.final and machine.os.get("") == "windows"
    if is_windows or (device := device_of(run, machine)) != "cuda":
        yield Finding(
            f"NCCL does not run on {'Windows' if is_windows else _PLACES[device]}",
            at=[backend, machine.os if is_windows else None, *where],
            help=backend.set_to("gloo"),
            fix=Fix(SetValue(backend, "gloo"), safe=False),
        )
