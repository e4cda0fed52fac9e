"""What a dry run learnt of its ranks, where it was started once a rank."""

from collections.abc import Callable, Iterable

from preflight import Finding, Findings, Run, Trial, rule
from preflight.core.ranks import TOLD_TO_STOP, Rank, name_members, name_ranks
from preflight.core.units import plural, show_size

# Packages whose versions change what is sent, or what is computed, so that ranks with different ones disagree.
TRAINING_PACKAGES = (
    "torch",
    "transformers",
    "accelerate",
    "deepspeed",
    "flash-attn",
    "peft",
    "trl",
    "megatron-core",
    "lightning",
    "pytorch-lightning",
    "nvidia-nccl-cu11",
    "nvidia-nccl-cu12",
    "nvidia-nccl-cu13",
)
SLOW_RATIO = 1.3
POOR_EFFICIENCY = 0.5
# Less than this is noise. A CPU is shared with all else on its machine.
NOTICEABLE_SECONDS = {"cuda": 0.05}
NOTICEABLE_ELSEWHERE = 1.0
_MOST_NAMED = 4


def _members(trial: Trial) -> tuple[Rank, ...]:
    return trial.ranks.members if trial.ranks else ()


def _grouped(members: Iterable[Rank], trait: Callable[[Rank], str | None]) -> dict[str, list[Rank]]:
    """Leaves out those of which it is unknown."""
    groups: dict[str, list[Rank]] = {}
    for member in members:
        if (value := trait(member)) is not None:
            groups.setdefault(value, []).append(member)
    return groups


def _some(texts: list[str], joint: str) -> str:
    rest = len(texts) - _MOST_NAMED
    return joint.join(texts[:_MOST_NAMED]) + (f"{joint}and {rest} more" if rest > 0 else "")


def _contrast(groups: dict[str, list[Rank]]) -> str:
    return _some([f"{value or 'none'} for {name_members(group)}" for value, group in groups.items()], "; ")


@rule("warning")
def dry_run_rank_missing(trial: Trial) -> Findings:
    """A rank never arrived, or went before the end. In the real job, all the others would wait for it and then fail.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      [ranks]
      world_size = 2
      address = "node1:29500"
    - members = [{ rank = 0 }]
    - missing = [1]
    + members = [{ rank = 0 }, { rank = 1 }]
    ```

    Sources:
    - PyTorch, `torch/distributed/rendezvous.py`: the store waits for `WORLD_SIZE` workers.
    """
    if (ranks := trial.ranks) is None:
        return
    advice = (
        f"see that every rank is started and can reach {ranks.address}, and allow more with --timeout; "
        "to dry-run one process alone, set WORLD_SIZE=1"
    )
    if ranks.missing:
        missing = name_ranks(ranks.missing)
        yield Finding(f"{missing} of {ranks.world_size} never arrived at {ranks.address}", help=advice)
    lost = _grouped(ranks.members, lambda member: member.lost)
    if len(lost) > 1:  # the launcher stops the others when one goes
        lost.pop(TOLD_TO_STOP, None)
    for how, group in lost.items():
        yield Finding(
            f"{name_members(group)} {how} during the dry run",
            help="look at that rank's own output, and at its host's log for a kill or a GPU fault",
        )
    if ranks.fault and not lost:
        yield Finding(f"the meeting with rank 0 at {ranks.address} failed: {ranks.fault[:240]}", help=advice)


@rule("warning")
def dry_run_ranks_differ(trial: Trial) -> Findings:
    """Ranks with different GPUs go at the pace of the slowest, and ranks with different libraries may hang or disagree.

    It also compares the size of the model, which shows a stale copy of the config on one node.
    It is only a note for the driver, for Python, and for packages other than torch, NCCL and the training frameworks.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      [ranks]
      world_size = 2
      [[ranks.members]]
      rank = 0
      packages = { torch = "2.11.0+cu128" }
      [[ranks.members]]
      rank = 1
    - packages = { torch = "2.9.1+cu128" }
    + packages = { torch = "2.11.0+cu128" }
    ```

    Sources:
    - docs/many-nodes.md says what is compared.
    """
    members = _members(trial)
    if len(gpus := _grouped(members, lambda member: member.gpu or "")) > 1:
        yield Finding(f"the GPUs differ: {_contrast(gpus)}", help="ask for nodes with one kind of GPU")
    if len(models := _grouped(members, lambda member: f"{member.parameters:,}" if member.parameters else None)) > 1:
        yield Finding(f"the models' parameters differ: {_contrast(models)}", help="give every node the same config")
    if len(drivers := _grouped(members, lambda member: member.driver)) > 1:
        yield Finding(f"the drivers differ: {_contrast(drivers)}", help="install one on all nodes", severity="note")
    same_everywhere, others = "start every rank from the same environment or image", []
    for name in sorted({name for member in members for name in member.packages}):
        versions = _grouped(members, lambda member: member.packages.get(name))  # noqa: B023
        if len(versions) > 1 and name in TRAINING_PACKAGES:
            yield Finding(f"{name} differs: {_contrast(versions)}", help=same_everywhere)
        elif len(versions) > 1:
            others.append(name)
    if others:
        yield Finding(
            f"the ranks have different versions of {_some(others, ', ')}", help=same_everywhere, severity="note"
        )


@rule("warning")
def dry_run_shared_gpu(trial: Trial) -> Findings:
    """Several ranks are on one GPU, which NCCL refuses with "Duplicate GPU detected".

    A rank's GPU is taken to be the one at its local rank, among those that it can see.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      [ranks]
      world_size = 2
    - members = [{ rank = 0, gpu_id = "GPU-a" }, { rank = 1, gpu_id = "GPU-a" }]
    + members = [{ rank = 0, gpu_id = "GPU-a" }, { rank = 1, gpu_id = "GPU-b" }]
    ```

    Sources:
    - NCCL, `src/init.cc`.
    """
    cards = _grouped(_members(trial), lambda member: member.gpu_id).values()
    if shared := [name_members(group) for group in cards if len(group) > 1]:
        yield Finding(
            f"one GPU is shared by {_some(shared, '; ')}",
            help="start no more ranks on a node than it has GPUs, and look at CUDA_VISIBLE_DEVICES",
        )


@rule("warning")
def dry_run_rank_slow(trial: Trial) -> Findings:
    """Every step waits for the slowest rank, so one throttled or busy GPU slows all of them.

    The rule speaks of a rank that takes 1.3 times as long as the median, and 0.05 s more. Off CUDA it takes a second
    more, and is only a note.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      device = "cuda"
      [ranks]
      world_size = 2
      [[ranks.members]]
      rank = 0
      outcome = "completed"
      step_seconds = 0.40
      [[ranks.members]]
      rank = 1
      outcome = "completed"
    - step_seconds = 0.95
    + step_seconds = 0.42
    ```

    Sources:
    - docs/many-nodes.md says what is timed.
    """
    timed = [(each.step_seconds, each) for each in _members(trial) if each.step_seconds and each.outcome == "completed"]
    if not timed:
        return
    usual = sorted(seconds for seconds, _ in timed)[(len(timed) - 1) // 2]
    limit = max(SLOW_RATIO * usual, usual + NOTICEABLE_SECONDS.get(trial.device, NOTICEABLE_ELSEWHERE))
    if slow := [member for seconds, member in timed if seconds > limit]:
        slowest = max(seconds for seconds, _ in timed)
        yield Finding(
            f"a step takes up to {slowest:.2f} s for {name_members(slow)}, and {usual:.2f} s for the others",
            help="look there for another job, or for throttling (nvidia-smi -q -d PERFORMANCE), or leave that node out",
            severity=None if trial.device == "cuda" else "note",
        )


@rule("warning")
def dry_run_all_reduce_failed(trial: Trial) -> Findings:
    """The ranks met, but could not add up a tensor, which the real job must do at every step.

    They meet over one port of rank 0's host. The all-reduce connects them to each other, over whichever interface
    the backend picks.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      [ranks]
      world_size = 2
    - all_reduce = { backend = "gloo", fault = "on rank 1: Unable to find address for: eth9" }
    + all_reduce = { backend = "gloo", seconds = 0.2 }
    ```

    Sources:
    - PyTorch, `docs/source/distributed.md`: "Choosing the network interface to use".
    """
    if trial.ranks and (reduced := trial.ranks.all_reduce) and (fault := reduced.fault):
        logs = "; NCCL_DEBUG=INFO says more" if reduced.backend == "nccl" else ""
        brief = fault if len(fault) < 400 else f"{fault[:150]} ... {fault[-240:]}"  # NCCL gives its reason last
        yield Finding(
            f"the all-reduce on {reduced.backend} failed {brief}",
            help=f"look at {reduced.backend.upper()}_SOCKET_IFNAME, the firewall between the nodes and --timeout{logs}",
        )


@rule("warning")
def dry_run_poor_scaling(trial: Trial, run: Run) -> Findings:
    """Sending the gradients takes so long that, at best, these ranks give less than half of their number in speed.

    It is a warning where they would be slower than one alone, on CUDA, and a note otherwise.
    A run that averages only now and then, as DiLoCo does, sends less than is taken here.

    Example, bad (-) and good (+), as measurements:

    ```diff trial.toml
      device = "cuda"
      [ranks]
      world_size = 8
      all_reduce = { backend = "nccl", gradient_bytes = 4_000_000_000, bytes_per_second = 5e8 }
    - speed_up = { low = 0.47, high = 0.49, compute_seconds = 0.5, sending_seconds = 8.0 }
    + speed_up = { low = 6.4, high = 6.45, compute_seconds = 32.0, sending_seconds = 8.0 }
    ```

    Sources:
    - docs/many-nodes.md gives the formula.
    """
    if not (ranks := trial.ranks) or not (gain := ranks.speed_up) or not (reduced := ranks.all_reduce):
        return
    noticeable = NOTICEABLE_SECONDS.get(trial.device, NOTICEABLE_ELSEWHERE)
    is_to_blame = gain.sending_seconds > max(noticeable, gain.compute_seconds)  # rather than a slow rank
    if is_to_blame and gain.high < POOR_EFFICIENCY * ranks.world_size:
        yield Finding(
            f"{plural(ranks.world_size, 'rank')} will be at most {gain.high:.1f} times as fast as one: a step computes "
            f"for {gain.compute_seconds:.2f} s and sends for {gain.sending_seconds:.2f} s, "
            f"at {show_size(reduced.bytes_per_second or 0)}/s",
            at=[*run.batch.forward_pass, run.batch.accumulation],
            help="do more work between steps, use fewer nodes, or see that the fast network is the one in use",
            severity=None if gain.high < 1 and trial.device == "cuda" else "note",
        )
