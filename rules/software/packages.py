"""Packages that the job's Python lacks, or has in versions that do not work together."""

import re
from collections.abc import Iterator
from functools import cache

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.catalog import read_table
from preflight.core.fact import UnknownFactError
from preflight.core.finding import Severity
from preflight.core.machine import release
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.software import is_before
from preflight_rules.software.cards import way_round
from preflight_rules.software.features import (
    ACCELERATE,
    BNB_OPTIMIZER,
    COMPILE,
    DEEPSPEED,
    FLASH,
    PEFT,
    QUANTIZED,
    uses,
)

_YOLO = ("ultralytics", "yolov5")
_LAST_BOUND = {"torchvision": (0, 28), "torchaudio": (2, 10)}  # later releases may work with several of torch


def _worst(version: Fact[str], machine: Machine) -> Severity:
    """Where a config is only checked, the Python at hand need not be the job's, and without a GPU it hardly is."""
    if version.firm:
        return "error"
    if not machine.packages.get("torch").get("") or not any(card.device == "cuda" for card in machine.gpus.get(())):
        raise UnknownFactError(version.name)
    return "warning"


@rule("error")
def package_missing(run: Run, machine: Machine) -> Findings:
    """The run needs a package that its Python lacks, which often shows only after the model or the data has loaded.

    The rule knows the options behind attention kernels, quantisation, optimizers, DeepSpeed, LoRA, vLLM and loggers.
    The packages are those of a machine file, `--set packages.NAME=`, or the Python that `preflight run` starts.
    Otherwise this host's Python counts only if it has torch and a CUDA GPU, and then gives a warning. In place of
    flash-attn, recent transformers can load a Hub kernel through `kernels`, and LLaMA-Factory takes a slower backend.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 1
      optim: adamw_bnb_8bit
    ```

    ```diff node.toml
    - packages = { bitsandbytes = "" }
    + packages = { bitsandbytes = "0.50.2" }
    ```

        preflight check sft.yaml --target node.toml

    Sources:
    - transformers, `trainer_optimizer.py`, `modeling_utils.py` and `integrations/integration_utils.py`.
    - LLaMA-Factory, `hparams/parser.py` and `model/model_utils/attention.py`.
    """
    unknown = None
    for use in uses(run):
        feature, is_certain = use.feature, use.certain
        if not feature.packages or (feature is COMPILE and run.hardware.device.get("") != "cuda"):
            continue
        versions = [machine.packages.get(name) for name in feature.packages.split()]
        wanted = versions[0]
        if any(version.get("") for version in versions):
            continue
        if not wanted.known:
            unknown = unknown if feature is ACCELERATE else wanted
            continue
        if feature in FLASH and run.dialect not in ("nanotron", "prime"):
            kernels, has_no_fallback = machine.packages.get("kernels"), is_before(machine, "transformers", 4, 56)
            if kernels.get("") and not has_no_fallback and run.dialect != "llamafactory":
                continue
            is_certain &= run.dialect != "llamafactory" and (kernels.known or has_no_fallback)
        worst, package = _worst(wanted, machine), feature.packages.split()[0]
        is_optional = feature not in (ACCELERATE, PEFT)
        yield Finding(
            f"{feature.title} needs {package}, which the job's Python lacks",
            at=[use.fact, wanted],
            help=f"install {package}" + (f", or {way_round(use, run)[0]}" if is_optional else ""),
            severity=worst if is_certain else "warning",
        )
    if unknown is not None:
        raise UnknownFactError(unknown.name)


def _loads_any_pickle(run: Run) -> bool:
    return (run.env.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD").get("") or "").lower() in ("1", "y", "yes", "true")


def _needs(run: Run) -> dict[str, bool]:
    """What the run does, in the words of package_conflicts.csv, each with whether that is certain."""
    used = {use.feature: use.certain for use in uses(run)}
    needs = {"numpy": run.dialect in (*ON_THE_TRAINER, *_YOLO)}
    for word, features in {
        "trainer": (ACCELERATE,),
        "lora": (PEFT,),
        "deepspeed": (DEEPSPEED,),
        "bitsandbytes": (QUANTIZED, BNB_OPTIMIZER),
    }.items():
        if found := [used[feature] for feature in features if feature in used]:
            needs[word] = any(found)
    if run.checkpoint.resume.firm and run.checkpoint.resume.value and not _loads_any_pickle(run):
        # A checkpoint of weights alone has no state of the random generators to refuse.
        needs["resume"] = any(each.use == "resumed" and each.optimizer for each in run.checkpoints)
    return needs


@cache
def _conflicts() -> list[dict[str, str]]:
    return read_table("package_conflicts.csv")


def _is_within(version: tuple[int, ...] | None, since: str, before: str) -> bool:
    return version is not None and release(since) <= version and (not before or version < release(before))


@rule("error")
def package_versions_conflict(run: Run, machine: Machine) -> Findings:
    """These releases do not work together, though pip may have installed them without complaint.

    The pairs are in `preflight/catalog/package_conflicts.csv`, and each is reported only for a run that uses it.
    torchvision and torchaudio must also be the releases that were built for this torch, and for the same CUDA.

    Example, bad (-) and good (+):

    ```diff train.sh
      python run_clm.py --model_name_or_path gpt2 --per_device_train_batch_size 2 --do_train
    ```

    ```diff node.toml
    - packages = { transformers = "4.37.2", accelerate = "1.2.1" }
    + packages = { transformers = "4.37.2", accelerate = "0.27.2" }
    ```

        preflight check train.sh --target node.toml

    Sources:
    - The wheels of transformers, accelerate and peft on both sides of each bound.
    - https://github.com/huggingface/transformers/issues/34714
    - https://github.com/pytorch/pytorch/issues/132179
    - https://github.com/bitsandbytes-foundation/bitsandbytes/pull/1493
    - https://github.com/deepspeedai/DeepSpeed/issues/5337
    - https://docs.pytorch.org/audio/2.11.0/installation.html
    """
    packages = machine.packages
    if not packages.versions:
        raise UnknownFactError("packages.torch")
    needs = _needs(run)
    for row in _conflicts():
        words = row["needs"].split()
        if (
            needs.keys() >= set(words)
            and _is_within(packages.release(row["package"]), row["since"], row["before"])
            and _is_within(packages.release(row["other"]), row["other_since"], row["other_before"])
        ):
            first, second = packages.get(row["package"]), packages.get(row["other"])
            worst = _worst(first, machine)
            yield Finding(
                f'{row["package"]} {first} with {row["other"]} {second} fails with "{row["symptom"]}"',
                at=[first, second, run.checkpoint.resume if "resume" in words else None],
                help=f"install '{row['remedy']}'",
                severity=worst if all(needs[word] for word in words) else "warning",
            )
    yield from _companions(run, machine)


def _companions(run: Run, machine: Machine) -> Iterator[Finding]:
    """torchvision and torchaudio, whose compiled operators load only into the torch that they were built for."""
    torch = machine.packages.get("torch")
    major, minor, _ = machine.packages.release("torch") or (0, 0, 0)
    if (major, minor) < (1, 8) or not re.fullmatch(r"[\d.]+(\+\w+)?", torch.value):
        return
    fitting = {"torchvision": (0, minor + (15 if major == 2 else 1)), "torchaudio": (major if major == 2 else 0, minor)}
    for name, fits in fitting.items():
        version = machine.packages.get(name)
        if not re.fullmatch(r"[\d.]+(\+\w+)?", version.get("")):
            continue
        own, theirs = (each.value.partition("+")[2][:4] for each in (version, torch))  # cu12, cpu or rocm
        if fits != release(version.value)[:2] <= _LAST_BOUND[name] or (
            own and theirs.startswith("cu") and own != theirs
        ):
            worst = _worst(version, machine)
            is_imported = name == "torchvision" and run.dialect in (*ON_THE_TRAINER, "generic", "lightning")
            yield Finding(
                f"{name} {version} was not built for torch {torch}, so its operators do not load",
                at=[version, torch],
                help=f"install {name} and torch together, from one index",
                severity=worst
                if name == "torchvision" and run.dialect in _YOLO
                else "warning"
                if is_imported
                else "note",
            )
