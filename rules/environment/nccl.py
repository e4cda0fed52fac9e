"""How NCCL is told to reach the other GPUs."""

import re

from preflight import Environment, Finding, Findings, Machine, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.lazy import regex
from preflight.core.machine import release
from preflight.core.units import plural
from preflight.core.values import flag
from preflight_rules.environment import is_on, may_use_cuda, value_of

P2P, IB, SHM = "NCCL_P2P_DISABLE", "NCCL_IB_DISABLE", "NCCL_SHM_DISABLE"
CONNECTIONS = "CUDA_DEVICE_MAX_CONNECTIONS"
_SLOWEST_RDMA_GBIT = 25
_NVLINKED = regex(r"\b(V100|A100|A800|H100|H200|H800|H20|G?B[23]00)\b(?!.*(PCIE|NVL))", re.IGNORECASE)
_P2P_MENDED = (550, 40, 7)
_ASKS_DRIVER = (0, 29)  # accelerate refused any driver before this


def _gigabits(machine: Machine) -> float | None:
    match = re.match(r"\s*(\d+(?:\.\d+)?)\s*G(b|B)", machine.network.get(""))
    return float(match[1]) * (8 if match[2] == "B" else 1) if match else None


@rule("warning")
def nccl_transport_disabled(env: Environment, run: Run, machine: Machine) -> Findings:
    """With its fast transport switched off, NCCL still works, and every step waits longer for the gradients.

    NCCL_IB_DISABLE=1 turns off RoCE as well as InfiniBand, and has made steps on two nodes twice as long. It is a
    warning on a network of 25 Gbit/s or more, and a note where the network is unknown. NCCL_P2P_DISABLE=1 turns off
    NVLink, and is reported only on cards that have it.

    Example, bad (-) and good (+):

    ```diff train.sh
    - export NCCL_P2P_DISABLE=1
      torchrun --nproc_per_node 8 train.py --lr 1e-4 --batch_size 32 --epochs 10
    ```

        preflight check train.sh --target 8xH100

    Sources:
    - https://github.com/scottclowe/pytorch-experiment-template/issues/11
    """
    if not may_use_cuda(run, machine):
        return
    nodes = run.parallel.nodes
    by_socket = (value_of(env.get("NCCL_NET")) or "").lower() == "socket"
    if (by_socket or is_on(env, IB)) and nodes.get(1) > 1:
        variable, speed = env.get("NCCL_NET" if by_socket else IB), _gigabits(machine)
        if speed is None or speed >= _SLOWEST_RDMA_GBIT:
            yield Finding(
                f"{variable.key}={variable} leaves {nodes} nodes with TCP sockets between them",
                at=[variable, nodes, machine.network],
                help=f"remove {variable.key}, unless the cluster has neither InfiniBand nor RoCE",
                severity="note" if speed is None else None,
            )
    if not is_on(env, P2P) or run.parallel.processes.get(2) < 2 or len(cards := machine.gpus.value) < 2:
        return
    if (is_linked := _NVLINKED.search(cards[0].name)) or is_on(env, SHM):
        route = "sockets" if is_on(env, SHM) else "the host's memory"
        variable = env.get(P2P if is_linked else SHM)
        used = min(len(cards), run.parallel.processes.get(len(cards)))
        yield Finding(
            f"{variable.key}=1 sends the traffic between {used} {cards[0].name} cards through {route}",
            at=[variable, env.get(P2P), machine.gpus],
            help=f"remove {variable.key}, unless NCCL hangs without it",
        )


@rule("error")
def nccl_interface_is_local(env: Environment, run: Run, machine: Machine) -> Findings:
    """The loopback and Docker interfaces reach no other node, so the ranks never connect and the job times out.

    Example, bad (-) and good (+):

    ```diff train.sh
    - export NCCL_SOCKET_IFNAME=lo
    + export NCCL_SOCKET_IFNAME=eth0
      torchrun --nnodes 2 --nproc_per_node 8 --rdzv_backend c10d --rdzv_endpoint node1:29400 train.py --lr 1e-4
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/NVIDIA/nccl/issues/286
    """
    nodes = run.parallel.nodes
    for name in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"):
        variable = env.get(name)
        if (local := re.fullmatch(r"=?(lo0?|docker0?)", value_of(variable) or "")) and nodes.get(1) > 1:
            is_certain = name.startswith("NCCL") and local[1] == "lo" and nodes.span and may_use_cuda(run, machine)
            yield Finding(
                f"{name} is {local[1]}, but the job spans {plural(nodes.value, 'node')}",
                at=[variable, nodes],
                help=f"name the interface that joins the nodes (`ip route` shows it), or remove {name}",
                severity=None if is_certain else "warning",
            )


@rule("error")
def rtx_40_peer_to_peer(run: Run, machine: Machine) -> Findings:
    """On several RTX 40 cards with a driver before 550.40, accelerate refuses to start until P2P and IB are off.

    `accelerate launch` switches them off itself, and other launchers do not. Before 0.29, accelerate refuses
    whatever the driver.

    Example, bad (-) and good (+):

    ```diff node.toml
      gpus = [{ name = "RTX 4090", count = 2, driver = "535.104" }]
    ```

    ```diff train.sh
    + export NCCL_P2P_DISABLE=1 NCCL_IB_DISABLE=1
      torchrun --nproc_per_node 2 run_clm.py --model_name_or_path gpt2 --per_device_train_batch_size 2 --do_train
    ```

        preflight check train.sh --target node.toml

    Sources:
    - accelerate, `state.py`, and `check_cuda_p2p_ib_support` in `utils/environment.py`.
    """
    launcher, accelerate = run.job.launcher.get(""), machine.packages.release("accelerate")
    if (
        run.dialect not in ("hf", "llamafactory", "axolotl")
        or launcher == "accelerate"
        or not may_use_cuda(run, machine)
    ):
        return
    cards = machine.gpus.get(())
    if len(cards) < 2 or "RTX 40" not in cards[0].name or "Ada" in cards[0].name or (accelerate or (1,)) < (0, 25):
        return
    unset = [variable for variable in map(run.env.get, (P2P, IB)) if variable.get("") is None]
    if unset and not cards[0].driver and (accelerate or (1,)) >= _ASKS_DRIVER:
        raise UnknownFactError("the driver's version")
    is_old_driver = cards[0].driver and release(cards[0].driver) < _P2P_MENDED
    if unset and (is_old_driver or (accelerate or (1,)) < _ASKS_DRIVER):
        cause = (
            f"driver {cards[0].driver} does not tell NCCL so"
            if is_old_driver
            else "this accelerate stops unless it is switched off"
        )
        yield Finding(
            f"the {cards[0].name} has no P2P, and {cause}",
            at=[run.parallel.processes, machine.gpus, cards[0].driver_span, machine.packages.get("accelerate")],
            help=f"set {P2P}=1 and {IB}=1, or upgrade {'the driver' if is_old_driver else 'accelerate'}",
            severity=None if launcher else "warning",
        )


@rule("warning")
def megatron_device_connections(run: Run, machine: Machine) -> Findings:
    """Megatron-LM asserts CUDA_DEVICE_MAX_CONNECTIONS=1 for sequence parallelism, and another value for FSDP.

    Recent releases drop the first demand on Blackwell. Some containers set the variable, so this is a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
    + export CUDA_DEVICE_MAX_CONNECTIONS=1
      torchrun --nproc_per_node 8 pretrain_gpt.py --tensor-model-parallel-size 2 --sequence-parallel --lr 1e-4
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `megatron/training/arguments.py`: `validate_args`.
    """
    if not re.search(r"(^|/)pretrain_\w+\.py$", run.job.program.get("")):
        return
    keys, variable = run.keys("generic"), run.env.get(CONNECTIONS)
    sharded, split = keys.get("use_torch_fsdp2 use_megatron_fsdp", flag), keys.get("sequence_parallel", flag)
    if sharded.get(False):
        if is_on(run.env, CONNECTIONS):
            yield Finding(f"{sharded.spelling} refuses {CONNECTIONS}=1", at=[variable, sharded], help="remove it")
        return
    is_blackwell = any((card.capability or (0,)) >= (10,) for card in machine.gpus.get(()))
    is_seen = variable.firm and not is_blackwell
    if is_seen and split.get(False) and run.parallel.tensor.get(1) > 1 and variable.value != "1":
        yield Finding(
            f"{split.spelling} needs {CONNECTIONS}=1",
            at=[variable, split, run.parallel.tensor],
            help=f"export {CONNECTIONS}=1",
        )
