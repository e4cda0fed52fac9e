"""cuDNN attention, which PyTorch tries first on H100-class GPUs in some of its releases."""

import re
from typing import Any

from preflight import Environment, Fact, Finding, Findings, Fix, Machine, Run, SetValue, Unset, rule
from preflight.catalog.models import EAGER_BY_DEFAULT
from preflight.core.machine import release
from preflight_rules.trainer_keys import glance

DEPRIORITIZED = "TORCH_CUDNN_SDPA_DEPRIORITIZED"
REMOVED_SWITCH = "TORCH_CUDNN_SDPA_ENABLED"
OFF_IN_CODE = (
    "call torch.backends.cuda.enable_cudnn_sdp(False) at start, and record that with --set attention.cudnn=false"
)

WIDEST_HEAD = 256
# Up to this many shapes, the plans are built within the first minutes and then reused.
FEW_SHAPES = 32


def _prefers_cudnn(torch: Fact[str]) -> bool:
    """From aten/src/ATen/native/transformers/cuda/sdp_utils.cpp. An unknown version is taken to be the newest."""
    version = release(build := torch.get(""))
    if not build or version >= (2, 11) or version == (2, 5, 0):
        return True
    return version[:2] == (2, 10) and "+cu13" in build  # it takes cuDNN above 9.15.0


def _has_switch(machine: Machine) -> bool:
    return (machine.packages.release("torch") or (2, 10)) >= (2, 10)


def _switched_off(run: Run, machine: Machine) -> bool:
    return not run.attention.cudnn.get(True) or (_has_switch(machine) and run.env.get(DEPRIORITIZED).value == "1")


def _affected_card(machine: Machine) -> str | None:
    majors = range(9, 100) if machine.packages.release("torch") == (2, 5, 0) else (9, 10)
    return next((gpu.name for gpu in machine.gpus.value if gpu.capability and gpu.capability[0] in majors), None)


def _card_that_picks_cudnn(run: Run, machine: Machine) -> str | None:
    """Whatever rules it out is tested before what may be unknown."""
    attention, head = run.attention, run.model.head_dim.get(64)
    # From 2.12, cuDNN is passed over for a dropout that it cannot represent, such as 0.1.
    odd_dropout = (machine.packages.release("torch") or (0,)) >= (2, 12) and attention.dropout.get(0) * 16 % 1
    if (
        run.hardware.device.get("cuda") != "cuda"
        or attention.backend.get("sdpa") != "sdpa"
        or (attention.backend.span is None and glance(run.model.architecture, "") in EAGER_BY_DEFAULT)
        or run.precision.compute.get("bf16") == "fp32"
        or head % 8
        or head > WIDEST_HEAD
        or odd_dropout
        or not _prefers_cudnn(machine.packages.get("torch"))
        or not _prefers_cudnn(run.config.torch)
        or _switched_off(run, machine)
    ):
        return None
    card = _affected_card(machine)
    return card if card and attention.backend.value == "sdpa" and run.precision.compute.value != "fp32" else None


def _who(machine: Machine, card: str) -> str:
    version = machine.packages.get("torch").get("")
    return f"{f'torch {version} tries' if version else 'torch 2.11 and later try'} cuDNN attention first on the {card}"


def _way_off(machine: Machine) -> str:
    return f"set {DEPRIORITIZED}=1 in the job's environment" if _has_switch(machine) else OFF_IN_CODE


def _switch_off(run: Run, machine: Machine, *others: Unset, safe: bool) -> Fix | None:
    """Another kernel rounds differently, so the edit is safe only where the user has already asked for it."""
    return Fix(*others, SetValue(run.env.get(DEPRIORITIZED), 1), safe=safe) if _has_switch(machine) else None


def backend_switch(run: Run, backend: str) -> SetValue | None:
    """The edit that picks `sdpa` or `eager`, where the framework has one key that names the backend."""
    fact = run.attention.backend
    key = re.split(r"[.]|^--", fact.key or "")[-1].replace("-", "_")
    if run.dialect == "llamafactory" and key == "flash_attn":
        is_v1 = not run.keys("llamafactory").document.has("model_name_or_path")
        return SetValue(fact, "disabled" if backend == "eager" and not is_v1 else backend)
    has_it = key == "attn_implementation" or (key == "_attn_implementation" and backend == "sdpa")  # nanotron's
    return SetValue(fact, backend) if has_it else None


def _or_eager(run: Run) -> str:
    backend = run.attention.backend
    if run.dialect == "axolotl" and not (
        backend.span and "attn" in (backend.key or "")
    ):  # the switch suits all releases
        return ", or set `eager_attention` to true" + (f" in place of {backend.spelling}" if backend.span else "")
    edit = backend_switch(run, "eager")
    return f", or {edit.fact.set_to(edit.value)}" if edit else ""


def _evidence(run: Run, machine: Machine, *first: Fact[Any]) -> list[Fact[Any]]:
    places = [*first, run.attention.backend, run.precision.compute, machine.packages.get("torch")]
    return places if any(fact.span for fact in places) else [*places, run.model.name]


@rule("warning")
def cudnn_attention_varying_shapes(run: Run, machine: Machine) -> Findings:
    """cuDNN attention builds a plan for every new batch shape, which has made steps 14 times slower on an H100.

    A plan took 3.5 s where a step took 0.24 s, and a token-budget sampler or padding to the longest row makes hundreds
    of shapes. SDPA tries cuDNN first in half precision on compute capability 9 and 10 (H100, H200, GH200, B200):

    | torch            | cuDNN first          | way off                          |
    |------------------|----------------------|----------------------------------|
    | 2.5.0            | yes                  | upgrade, or the call below       |
    | 2.5.1 to 2.9     | no                   |                                  |
    | 2.10             | in CUDA 13 builds    | TORCH_CUDNN_SDPA_DEPRIORITIZED=1 |
    | 2.11 and later   | yes                  | TORCH_CUDNN_SDPA_DEPRIORITIZED=1 |

    `torch.backends.cuda.enable_cudnn_sdp(False)` works in all of them. If your code calls it, put
    `facts = { "attention.cudnn" = false }` in the settings. Where the target does not give torch's version, a project
    that pins one without this fault, as in `torch==2.4.1` in its requirements, gets no finding.

    Example, bad (-) and good (+):

    ```diff train.toml
      attention = "sdpa"
      precision = "bf16"
      sampler = "bucket"
      lr = 1e-4
    ```

    ```diff gpu.env
    + TORCH_CUDNN_SDPA_DEPRIORITIZED=1
    ```

        preflight check train.toml gpu.env --target 4xH100

    Sources:
    - PyTorch, `aten/src/ATen/native/transformers/cuda/sdp_utils.cpp`: `check_prefer_cudnn_attention`.
    - https://github.com/meta-pytorch/torchtune/issues/1652
    - A research cluster's incident log, November 2026.
    """
    data = run.data
    multiple = data.pad_multiple.get(None)
    few_shapes = multiple and not run.batch.token_budget.get(None) and data.seq_len.get(10**9) <= FEW_SHAPES * multiple
    if few_shapes or not data.varying.get(True):
        return
    if (card := _card_that_picks_cudnn(run, machine)) and data.varying.value:
        yield Finding(
            f"batches vary in shape, and {_who(machine, card)}",
            at=_evidence(run, machine, data.varying),
            help=_way_off(machine),
            fix=_switch_off(run, machine, safe=False),
        )


@rule("warning")
def cudnn_attention_padded_bf16(run: Run, machine: Machine) -> Findings:
    """With a padding mask in bf16, cuDNN attention has given NaN gradients within a few steps.

    The known trigger is a mask, a length of 64 modulo 128 and very negative scores, so it strikes some batches and not
    others. `preflight explain cudnn-attention-varying-shapes` lists the versions and GPUs that use cuDNN.

    Example, bad (-) and good (+):

    ```diff finetune.yaml
      model_name_or_path: FacebookAI/roberta-large
    - attn_implementation: sdpa
    + attn_implementation: eager
      bf16: true
      per_device_train_batch_size: 16
    ```

        preflight check finetune.yaml --target 4xH100

    Sources:
    - https://github.com/pytorch/pytorch/issues/196678
    - https://github.com/huggingface/trl/issues/7181
    - https://github.com/huggingface/diffusers/issues/9768 (torch 2.5.0)
    """
    if not run.data.padded.get(True) or run.precision.compute.get("bf16") != "bf16":
        return
    if (card := _card_that_picks_cudnn(run, machine)) and run.data.padded.value:
        yield Finding(
            f"batches are padded and in bf16, and {_who(machine, card)}",
            at=_evidence(run, machine),
            help=_way_off(machine) + _or_eager(run),
            fix=_switch_off(run, machine, safe=False),
        )


@rule("warning")
def cudnn_switch_ignored(env: Environment, run: Run, machine: Machine) -> Findings:
    """This setting looks as if it turns cuDNN attention off, but PyTorch ignores it.

    TORCH_CUDNN_SDPA_ENABLED was removed in torch 2.5.0, though advice to set it to 0 lives on.
    TORCH_CUDNN_SDPA_DEPRIORITIZED exists from 2.10, and takes exactly 0 or 1. The rule is silent where cuDNN attention
    is known not to be tried first anyway.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - TORCH_CUDNN_SDPA_ENABLED=0
    + TORCH_CUDNN_SDPA_DEPRIORITIZED=1
    ```

        preflight check gpu.env --target 4xH100

    Sources:
    - PyTorch, `aten/src/ATen/native/transformers/cuda/sdp_utils.cpp` and `c10/util/env.cpp`.
    """
    removed, current = env.get(REMOVED_SWITCH), env.get(DEPRIORITIZED)
    if not _prefers_cudnn(machine.packages.get("torch")) or (machine.gpus.known and not _affected_card(machine)):
        return
    if _switched_off(run, machine):
        return
    if removed.value not in (None, "1"):
        yield Finding(
            f"{REMOVED_SWITCH} does nothing from torch 2.5.0 on",
            at=[removed],
            help=_way_off(machine),
            fix=_switch_off(run, machine, Unset(removed), safe=True) if current.value is None else None,
        )
    if current.value not in (None, "0"):
        cause = "unless it is exactly 1" if _has_switch(machine) else "before torch 2.10"
        yield Finding(
            f"{DEPRIORITIZED} does nothing {cause}",
            at=[current],
            help=_way_off(machine),
            fix=_switch_off(run, machine, safe=(current.value or "").lower() in ("true", "yes", "on")),
        )
