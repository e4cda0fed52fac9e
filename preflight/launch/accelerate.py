"""`accelerate launch`: its file with its flags over it, and the counts that they give (`commands/launch.py`)."""

import os
from typing import Any, TypeVar

from preflight.core.document import Document, Node
from preflight.core.fact import Fact, derive
from preflight.core.keys import node_fact
from preflight.core.records import dataclass, field, replace
from preflight.core.tree import merged
from preflight.core.values import Parser, count, text
from preflight.launch.context import Context
from preflight.launch.files import Files
from preflight.launch.launchers.step import Options
from preflight.launch.rendezvous import torchrun_rendezvous
from preflight.launch.words import Word

T = TypeVar("T")

# The files that trl ships, which `--accelerate_config` takes by name.
_TRL_PRESETS: dict[str, dict[str, object]] = {
    "single_gpu": {"distributed_type": "NO", "num_processes": 1},
    "multi_gpu": {"distributed_type": "MULTI_GPU"},
    **{f"zero{stage}": {"use_deepspeed": True, "zero_stage": stage} for stage in (1, 2, 3)},
    **{f"fsdp{version}": {"use_fsdp": True, "fsdp_version": version} for version in (1, 2)},
}
_CHOOSES_DISTRIBUTION = "multi_gpu use_deepspeed use_fsdp use_megatron_lm cpu"
_RENAMED = {"master_addr": "main_process_ip", "node_rank": "machine_rank"}  # from torchrun's names


@dataclass(frozen=True, eq=False)
class Accelerate:
    settings: Document | None = None
    unread: bool = False  # whether a file that we have not seen may shape the run
    facts: dict[str, Fact[Any]] = field(default_factory=dict)
    gpu_ids: Word | None = None


def read_accelerate(context: Context, files: Files, *, here: bool) -> Accelerate:
    """`here` says that the job is about to start on this host, so that this user's default file is the one."""
    options, place = Options(context.launcher_flags), context.commands[-1]
    named = options.word("config_file accelerate_config")
    if named and (preset := _TRL_PRESETS.get(named.text)) and not files.folder.locate(named.text, named.span):
        keys = {key: Node(value, named.place) for key, value in preset.items()}
        file: Document | None = Document(place.source, "flags", Node(keys, named.place))
    elif named:
        file = files.open_named(named, "yaml")
    else:
        path = _default_file(context)
        file = files.open(path, None) if here and os.path.isfile(path) else None
    unread = file is None and (named is not None or not (here or options.has(_CHOOSES_DISTRIBUTION)))
    flags = Node({flag.name: flag.node() for flag in options.flags if flag.key}, place)
    settings = replace(file, root=merged(file.root, flags)) if file else Document(place.source, "flags", flags)

    nodes, total = _setting(settings, "num_machines", count), _setting(settings, "num_processes", count)
    if nodes is None and not unread:
        nodes = Fact(1, "default", key="num_machines")
    if nodes is not None and context.unread_launcher and not options.has("num_machines"):
        nodes = nodes.assumed("a flag that only running could tell may give more")
    facts: dict[str, Fact[Any]] = {} if nodes is None else {"parallel.nodes": nodes}
    kind = settings.find("distributed_type")
    if kind and kind.value in ("NO", False) and not options.has(_CHOOSES_DISTRIBUTION):
        facts["parallel.processes"] = Fact(1, "derived", kind.span)
    elif total is not None and nodes is not None and nodes.known:
        each = derive(lambda total, nodes: max(1, total // nodes), total, nodes)
        facts["parallel.processes"] = replace(each, key=total.key, span=total.span)
    elif total is not None:
        facts["parallel.gpus"] = total
    if _reaches_other_nodes(settings):
        facts["job.started_once"] = Fact.unknown()
    elif not unread and not context.unread_launcher:
        meeting = torchrun_rendezvous(lambda name, parse: _setting(settings, _RENAMED.get(name, name), parse), None)
        facts |= {name: fact for name, fact in meeting.items() if fact is not None and fact.span}
    elif options.has("main_process_ip") and (address := _setting(settings, "main_process_ip", text)) is not None:
        facts["job.address"] = address  # the flag wins over any file
    ids = settings.find("gpu_ids")
    has_ids = ids is not None and isinstance(ids.value, str) and ids.value not in ("all", "")
    return Accelerate(settings, unread, facts, Word.of(ids.value, ids.span, ids.doubt) if ids and has_ids else None)


def _setting(settings: Document, key: str, parse: Parser[T]) -> Fact[T] | None:
    node = settings.find(key)
    return None if node is None or node.value is None else node_fact(key, node, parse)


def _reaches_other_nodes(settings: Document) -> bool:
    """DeepSpeed's own launchers, such as pdsh, need not be started on each node."""
    keys = {path[-1]: node.value for path, node in settings.root.walk()}
    return keys.get("deepspeed_multinode_launcher") not in ("standard", "nossh") and any(
        key in keys for key in ("deepspeed_hostfile", "deepspeed_multinode_launcher")
    )


def _default_file(context: Context) -> str:
    env = context.environment()
    home = env.get("HF_HOME").get(None) or f"{env.get('XDG_CACHE_HOME').get(None) or '~/.cache'}/huggingface"
    return os.path.expanduser(f"{home}/accelerate/default_config.yaml")
