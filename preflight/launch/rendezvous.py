"""Where the nodes of a run meet, as the options of torchrun and accelerate say (torch's `distributed/run.py`)."""

from collections.abc import Callable
from typing import Any

from preflight.core.fact import Fact
from preflight.core.values import Parser, text, whole

# The option of one of these names, or None when it is not given.
Lookup = Callable[[str, Parser[Any]], Fact[Any] | None]


def torchrun_rendezvous(given: Lookup, standalone: Fact[str] | None) -> dict[str, Fact[Any] | None]:
    if standalone is not None:
        return {"job.address": standalone}
    backend, endpoint = given("rdzv_backend", text), given("rdzv_endpoint", _host)
    if backend is not None and backend.get("") != "static":  # ranks are then handed out at the meeting
        return {"job.address": endpoint}
    address = endpoint if endpoint is not None else given("master_addr", text)
    rank = given("node_rank", whole)
    return {
        "job.address": Fact("127.0.0.1", "default", key="--master_addr") if address is None else address,
        "job.port": given("rdzv_endpoint", _port) if endpoint is not None else given("master_port", whole),
        "job.node_rank": Fact(0, "default", key="--node_rank") if rank is None else rank,
    }


def _host(endpoint: object) -> str:
    return text(str(endpoint).rpartition(":")[0] or endpoint)


def _port(endpoint: object) -> int:
    return whole(str(endpoint).rpartition(":")[2])
