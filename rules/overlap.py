"""Runs that one script starts at the same time."""

import re
from collections import defaultdict

from preflight import Finding, Findings, Overlap, rule
from preflight.core.fact import UnknownFactError
from preflight.core.lazy import regex
from preflight.core.overlap import Member
from preflight.core.units import show_size
from preflight.machine.visible import VISIBLE_DEVICES

_RANK_VARIABLES = ("LOCAL_RANK", "RANK")
_PICKS_A_GPU = regex(r"(gpu|device|cuda)(s|_?ids?|_?index|_?num|_?devices?)?|(local_)?rank")


def _cards(member: Member) -> list[str]:
    """The GPUs that it takes, as the host numbers them."""
    run = member.run
    if any(run.env.get(name).span for name in _RANK_VARIABLES):  # one process of several, which picks its own
        return []
    picks = (node for path, node in run.keys(run.dialect) if _PICKS_A_GPU.fullmatch(path[-1]))
    if not run.hardware.index.known and any(re.search(r"\d", str(node.plain())) for node in picks):
        return []  # by a key whose meaning we do not know
    listed = run.env.get(VISIBLE_DEVICES).value
    if index := run.hardware.index.get(0):
        return [listed.split(",")[index]] if listed and listed.count(",") >= index else [str(index)]
    visible = listed.split(",") if listed is not None else [str(at) for at in range(len(member.machine.gpus.value))]
    # Whether a plain `python` spreads out is up to its code, so only its first GPU is certain.
    return [card.strip() for card in visible[: run.parallel.processes.get(1)]]


@rule("warning")
def jobs_share_a_gpu(overlap: Overlap) -> Findings:
    """Jobs in the background add up on the GPU that they share, so runs that each fit can together run out of memory.

    Without CUDA_VISIBLE_DEVICES or a device index, each one takes the first GPU.

    Example, bad (-) and good (+):

    ```diff sweep.sh
      for GPU in 0 1; do
    -   python train.py --config train.toml --seed $GPU &
    +   CUDA_VISIBLE_DEVICES=$GPU python train.py --config train.toml --seed $GPU &
      done
      wait
    ```

    ```diff train.toml
      n_layers = 34
      d_model = 1536
      n_heads = 24
      vocab_size = 32000
      max_len = 512
      max_tokens = 12288
      precision = "bf16"
      lr = 3e-5
    ```

        preflight check sweep.sh --target 2xH100

    Sources:
    - A research cluster's incident log, November 2026: two runs that each fit an 80 GB card were started on one.
    """
    by_card: dict[str, list[Member]] = defaultdict(list)
    for member in overlap.members:
        if member.run.hardware.device.value == "cuda":
            for card in _cards(member):
                by_card[card].append(member)
    for card, members in by_card.items():
        if len(members) < 2:
            continue
        estimates = [member.run.estimate.value for member in members]
        if (room := estimates[0].capacity) is None:
            raise UnknownFactError("machine.gpus")
        if (together := sum(estimate.device for estimate in estimates)) > room.free:
            yield Finding(
                f"{len(members)} runs at once on GPU {card} need about {show_size(together)}, "
                f"and {show_size(room.free)} is free",
                at=[member.command for member in reversed(members)],
                help=f"give each its own GPU with {VISIBLE_DEVICES}, or run them one after another",
            )
            return


@rule("warning")
def mps_jobs_at_once(overlap: Overlap) -> Findings:
    """The MPS cap is for each process, so trainers that a script starts together can take more than the Mac's RAM.

    The Mac then freezes, where one job alone would have stopped with an error.

    Example, bad (-) and good (+):

    ```diff chain.sh
    - python train.py --device mps --lr 1e-4 --batch_size 32 &
    + python train.py --device mps --lr 1e-4 --batch_size 32
      python train.py --device mps --lr 3e-4 --batch_size 32
    ```

        preflight check chain.sh --target 'M4 Max 64GB'

    Sources:
    - A research cluster's incident log, November 2026: two jobs capped at 0.7 each took a node down.
    """
    on_mac = [member for member in overlap.members if member.run.hardware.device.value == "mps"]
    if len(on_mac) > 1:
        yield Finding(
            f"{len(on_mac)} runs train on the Mac's GPU at the same time",
            at=[member.command for member in reversed(on_mac)],
            help="run them one after another: drop the `&`, or `wait` between them",
        )
