"""Apple Silicon: the allocator's watermarks, and the one pool of memory that the GPU shares with everything else."""

import math

from preflight import Environment, Finding, Findings, Fix, Machine, Run, SetValue, rule
from preflight.catalog.mps import HIGH, LARGEST_RATIO, LOW, strtod, watermark
from preflight.core.fact import UnknownFactError
from preflight.core.units import plural, show_size
from preflight.estimate.capacity import mac_room, mps_cap
from preflight_rules.memory import remedy_advice


def _may_use_mps(run: Run, machine: Machine) -> bool:
    """Elsewhere the variables are never read. A file that sets them is meant for a Mac, wherever it is checked."""
    in_a_file = any(run.env.get(name).span for name in (HIGH, LOW))
    if run.hardware.device.get("mps") != "mps":
        return False
    if machine.local and (in_a_file or run.hardware.device.known):
        return True
    return machine.os.get("macos") == "macos"


def _trains_on_mac(run: Run, machine: Machine) -> bool:
    return run.hardware.device.value == "mps" and any(gpu.device == "mps" for gpu in machine.gpus.value)


def _low_under(high: float) -> float:
    return float(f"{high * 0.75:.1g}") if high < 1 else round(high * 0.75, 1)


def _watermark_fix(env: Environment, name: str, ratio: float, *, is_meant: bool) -> Fix:
    """A high watermark takes the low one down with it. A ratio of our choosing is no safe fix."""
    edits = [SetValue(env.get(name), ratio)]
    low = watermark(env, LOW)
    if name == HIGH and ratio < low.get(0) <= LARGEST_RATIO:
        edits.append(SetValue(low, _low_under(ratio)))
    return Fix(*edits, safe=is_meant)


@rule("error")
def mps_watermark_pair(env: Environment, run: Run, machine: Machine) -> Findings:
    """PyTorch refuses a low MPS watermark above the high one, and the low one defaults to 1.4.

    So lowering only the high watermark, the natural way to cap memory, kills the run at its first allocation with
    "invalid low watermark ratio 1.4". A high watermark of 0 means no cap, and takes any low one.

    Example, bad (-) and good (+):

    ```diff mac.env
      PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7
    + PYTORCH_MPS_LOW_WATERMARK_RATIO=0.5
    ```

        preflight check mac.env --target none

    Sources:
    - PyTorch, `aten/src/ATen/mps/MPSAllocator.mm`: `init_allocator` and `setLowWatermarkRatio`.
    """
    if not _may_use_mps(run, machine):
        return
    high, low = watermark(env, HIGH), watermark(env, LOW)
    if 0 < high.value < low.value <= LARGEST_RATIO:
        low_is_set, lower = low.origin != "default", _low_under(high.value)
        yield Finding(
            f"the low watermark ({low}{'' if low_is_set else ', its default'}) is above the high watermark ({high})",
            at=[low, high],
            help=low.set_to(lower),
            fix=Fix(SetValue(low, lower), safe=True),
        )


@rule("error")
def mps_watermark_bounds(env: Environment, run: Run, machine: Machine) -> Findings:
    """PyTorch refuses an MPS watermark below 0 or above 2.

    A watermark is a ratio of Metal's recommended working set, not a percentage or a size: `70%` is read as 70.

    Example, bad (-) and good (+):

    ```diff mac.env
    - PYTORCH_MPS_HIGH_WATERMARK_RATIO=70%
    + PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7
      PYTORCH_MPS_LOW_WATERMARK_RATIO=0.5
    ```

        preflight check mac.env --target none

    Sources:
    - PyTorch, `aten/src/ATen/mps/MPSAllocator.mm`: `setHighWatermarkRatio` and `setLowWatermarkRatio`.
    """
    if not _may_use_mps(run, machine):
        return
    for name, usual in ((HIGH, 0.7), (LOW, 0.5)):
        ratio = watermark(env, name)
        if not 0 <= ratio.value <= LARGEST_RATIO:
            is_percentage = 10 <= ratio.value <= 100
            meant = ratio.value / 100 if is_percentage else usual
            yield Finding(
                f"{name} is read as {ratio}, outside 0 to 2",
                at=[ratio],
                help=ratio.set_to(meant),
                fix=_watermark_fix(env, name, meant, is_meant=is_percentage),
            )


@rule("warning")
def mps_watermark_reads_as_zero(env: Environment, run: Run, machine: Machine) -> Findings:
    """PyTorch reads an MPS watermark that is not a number as 0, which silently switches it off.

    The text goes through C's `strtod`, which stops at the first character that it does not understand. An empty value,
    a word, a decimal comma and quotes that were kept all give 0. For the high watermark that means no cap at all, so
    the Mac can freeze; for the low one, no garbage collection.

    Example, bad (-) and good (+):

    ```diff mac.env
    - PYTORCH_MPS_HIGH_WATERMARK_RATIO=0,7
    + PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7
      PYTORCH_MPS_LOW_WATERMARK_RATIO=0.5
    ```

        preflight check mac.env --target none

    Sources:
    - PyTorch, `aten/src/ATen/mps/MPSAllocator.mm`: `init_allocator`.
    """
    if not _may_use_mps(run, machine):
        return
    for name, usual, effect in ((HIGH, 0.7, "the memory cap"), (LOW, 0.5, "garbage collection")):
        variable = env.get(name)
        if (text := variable.value) is None:
            continue
        ratio, unread = strtod(text)
        if ratio == 0 and (unread.strip() or not text.strip()):
            meant = strtod(text.strip("\"' ").replace(",", "."))[0]
            is_meant = 0 < meant <= LARGEST_RATIO
            yield Finding(
                f"{name} is {text[:40]!r}, which PyTorch reads as 0: {effect} is off",
                at=[variable],
                help=variable.set_to(meant if is_meant else usual),
                fix=_watermark_fix(env, name, meant if is_meant else usual, is_meant=is_meant),
            )


@rule("warning")
def mps_no_cap(run: Run, machine: Machine) -> Findings:
    """A Mac that runs out of unified memory freezes instead of raising an error, unless MPS is capped below its RAM.

    The default cap is 1.7 times Metal's working set, which is more than the machine has. The rule fires when the run
    may take three quarters of the RAM, or 95% together with what others hold, and no cap would stop it first.

    Example, bad (-) and good (+):

    ```diff train.toml
      n_layers = 12
      d_model = 768
      n_heads = 12
      vocab_size = 32000
      max_len = 512
      max_tokens = 51200
      lr = 1e-4
    ```

    ```diff mac.env
    + PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7
    + PYTORCH_MPS_LOW_WATERMARK_RATIO=0.5
    ```

        preflight check train.toml mac.env --target 'M4 Max 64GB'

    Sources:
    - PyTorch, `aten/src/ATen/mps/MPSAllocator.h`: `default_high_watermark_ratio`.
    - A research cluster's incident log, November 2026: a 130M model took 62.9 GB of 64, and nodes froze.
    """
    if not _trains_on_mac(run, machine):
        return
    ram, others = machine.memory.value, machine.memory_used.get(0)
    room, cap = mac_room(machine), mps_cap(run, machine)
    if cap is not None and cap <= room:
        return
    estimate = run.estimate.value
    if (estimate.counted_high or estimate.device) > room:
        beside = f", beside {show_size(others)} that others hold," if others else ""
        limit = "MPS has no cap" if cap is None else f"MPS may take {show_size(cap)}"
        # The largest ratio, up to the usual one, that still leaves the system room.
        ratio = max(0.1, min(0.7, math.floor(10 * room / machine.working_set.value) / 10))
        yield Finding(
            f"the run needs about {show_size(estimate.device)}{beside} on a Mac with {show_size(ram)}, and {limit}",
            at=[*run.batch.forward_pass, watermark(run.env, HIGH), machine.memory],
            help=f"set {HIGH}={ratio:g} and {LOW}={0.75 * ratio:.1g}, so that it fails instead of freezing; "
            f"then {remedy_advice(estimate)}",
        )
    elif estimate.high is None:
        raise UnknownFactError(estimate.needs)


@rule("warning")
def mps_cap_too_tight(run: Run, machine: Machine) -> Findings:
    """The high watermark multiplies Metal's working set, not the RAM, so it allows less than it seems to.

    The working set is two thirds to five sixths of the RAM. A ratio of 0.7 that suits a 64 GB Mac allows only about
    26 GiB on one with 48 GB, and a run that needs more stops with "MPS backend out of memory".

    Example, bad (-) and good (+):

    ```diff train.toml
      n_layers = 12
      d_model = 768
      n_heads = 12
      vocab_size = 32000
      max_len = 512
    - max_tokens = 28672
    + max_tokens = 8192
      lr = 1e-4
    ```

    ```diff mac.env
      PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7
      PYTORCH_MPS_LOW_WATERMARK_RATIO=0.5
    ```

        preflight check train.toml mac.env --target 'M4 Pro 48GB'

    Sources:
    - PyTorch, `aten/src/ATen/mps/MPSAllocator.mm`: `max_device_size` is `recommendedMaxWorkingSetSize`.
    - A research cluster's incident log, November 2026.
    """
    high = watermark(run.env, HIGH)
    if high.origin == "default" or not _trains_on_mac(run, machine):
        return
    cap = mps_cap(run, machine)
    if cap is None or cap >= machine.memory.value:
        return
    estimate = run.estimate.value
    need = estimate.counted_high or estimate.device
    if need > cap:
        advice = remedy_advice(estimate)
        if need < mac_room(machine):
            advice = f"{high.set_to(math.ceil(20 * need / machine.working_set.value) / 20)}, or {advice}"
        yield Finding(
            f"a high watermark of {high} allows {show_size(cap)}, and the run needs about {show_size(estimate.device)}"
            + ("" if estimate.device > cap else f", perhaps {show_size(need)}"),
            at=[high, *run.batch.forward_pass],
            help=advice,
        )
    elif estimate.high is None:
        raise UnknownFactError(estimate.needs)


@rule("warning")
def mps_other_trainer(run: Run, machine: Machine) -> Findings:
    """The MPS cap is for each process, so two trainers on one Mac can together take more than its RAM and freeze it.

    Trainers are recognised by the name of the Python script or launcher that they run.

    Example, bad (-) and good (+), as `preflight machine` records it:

    ```diff mac.toml
      memory = "64 GiB"
    - other_trainers = 1
    + other_trainers = 0
      gpus = [{ name = "Apple M4 Max" }]
    ```

    ```diff train.toml
      device = "mps"
      lr = 3e-4
    ```

        preflight check train.toml --target mac.toml

    Sources:
    - A research cluster's incident log, November 2026: two jobs capped at 0.7 each took a node down.
    """
    if _trains_on_mac(run, machine) and (others := machine.other_trainers.value):
        yield Finding(
            f"this Mac is already running {plural(others, 'other training job')}",
            at=[run.hardware.device, machine.other_trainers],
            help="wait for it to end, or run on another machine",
        )
