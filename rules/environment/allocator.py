"""The settings of PyTorch's CUDA allocator."""

from preflight import Environment, Finding, Findings, Fix, Machine, Run, SetValue, rule
from preflight.catalog.allocator import CUDA_NAME, HIP_NAME, NEW_NAME, NEW_NAME_SINCE, entries, refusal, respelt
from preflight.core.values import flag
from preflight_rules.environment import may_use_cuda, value_of

_SLEEP_KEYS = "vllm_enable_sleep_mode trl.vllm_enable_sleep_mode vllm_enable_sleep"


def _read_name(env: Environment, torch: tuple[int, ...] | None) -> str | None:
    """The first that is set is the only one that is read."""
    names = (CUDA_NAME, HIP_NAME) if torch is not None and torch < NEW_NAME_SINCE else (CUDA_NAME, HIP_NAME, NEW_NAME)
    return next((name for name in names if value_of(env.get(name)) is not None), None)


@rule("error")
def allocator_setting_refused(env: Environment, run: Run, machine: Machine) -> Findings:
    """PyTorch raises when it cannot parse the allocator's settings, so the job dies at its first use of the GPU.

    The form is `option:value,option:value`. Booleans are exactly `True` and `False`, and an option that the installed
    release lacks is refused too. Where a .env file is read by `docker --env-file`, quotes stay in the value.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - PYTORCH_CUDA_ALLOC_CONF=expandable_segments=true
    + PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    ```

        preflight check gpu.env --target none

    Sources:
    - PyTorch, `c10/core/AllocatorConfig.cpp` and `c10/cuda/CUDAAllocatorConfig.cpp`.
    """
    torch = machine.packages.release("torch")
    if not may_use_cuda(run, machine) or (name := _read_name(env, torch)) is None:
        return
    variable = env.get(name)
    text = variable.value or ""
    if (refused := refusal(text, torch)) is None:
        return
    is_mended = refusal(meant := respelt(text), torch) is None
    is_read = name == CUDA_NAME or (name == NEW_NAME and torch is not None)
    yield Finding(
        f"PyTorch{'' if is_read or name == HIP_NAME else ' 2.10 and later'} cannot use {name}: {refused.cause}",
        at=[variable, machine.packages.get("torch")],
        help=variable.set_to(meant)
        if is_mended
        else "correct the option or remove it: expandable_segments:True is one",
        fix=Fix(SetValue(variable, meant), safe=True) if is_mended else None,
        severity=None if refused.certain and is_read else "warning",
    )


@rule("warning")
def allocator_setting_ignored(env: Environment, run: Run, machine: Machine) -> Findings:
    """These allocator settings are never read, so the fragmentation that they were meant to cure remains.

    The CUDA allocator reads PYTORCH_ALLOC_CONF only from torch 2.10, though 2.9 already calls the old name deprecated.
    Where both are set, PYTORCH_CUDA_ALLOC_CONF wins and the two are not merged.

    Example, bad (-) and good (+):

    ```diff gpu.env
    - PYTORCH_ALLOC_CONF=expandable_segments:True
    + PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    ```

        preflight check gpu.env --target none --set packages.torch=2.9.1

    Sources:
    - PyTorch, `c10/core/AllocatorConfig.cpp`: `AcceleratorAllocatorConfig::instance`.
    - https://github.com/huggingface/trl/pull/5794
    """
    new, old = env.get(NEW_NAME), env.get(CUDA_NAME)
    if not may_use_cuda(run, machine) or not (text := value_of(new)) or not old.known:
        return
    if (winner := value_of(old)) is not None:
        if not set(entries(text) or ()) <= set(entries(winner) or ()):
            yield Finding(
                f"{NEW_NAME} is not read, since {CUDA_NAME} is set",
                at=[new, old],
                help=f"put all the options in {CUDA_NAME}",
            )
    elif (machine.packages.release("torch") or NEW_NAME_SINCE) < NEW_NAME_SINCE:
        torch = machine.packages.get("torch")
        yield Finding(
            f"the CUDA allocator of torch {torch} does not read {NEW_NAME}",
            at=[new, torch],
            help=f"name it {CUDA_NAME}, which every release reads",
        )


@rule("error")
def expandable_segments_with_vllm_sleep(run: Run, machine: Machine) -> Findings:
    """Before 0.20, vLLM's sleep mode refuses expandable segments, once the model to train has been loaded.

    Example, bad (-) and good (+):

    ```diff grpo.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      per_device_train_batch_size: 8
      use_vllm: true
      vllm_enable_sleep_mode: true
    ```

    ```diff gpu.env
    - PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
    + PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:512
    ```

        preflight check grpo.yaml gpu.env --target none --set packages.vllm=0.10.2

    Sources:
    - https://github.com/vllm-project/vllm/pull/14189
    - https://github.com/vllm-project/vllm/pull/40812
    """
    variable, vllm = run.env.get(CUDA_NAME), machine.packages.release("vllm")
    if "expandable_segments:True" not in (value_of(variable) or "") or (vllm is not None and vllm >= (0, 20)):
        return
    sleeps = run.keys(run.dialect).get(_SLEEP_KEYS, flag)
    if sleeps.get(False):
        yield Finding(
            f"{sleeps.spelling} is on, and vLLM before 0.20 cannot sleep with expandable segments",
            at=[variable, sleeps, machine.packages.get("vllm")],
            help=f"take expandable_segments out of {CUDA_NAME}, or upgrade vllm",
            severity=None if vllm is not None and vllm >= (0, 8) else "warning",
        )
