"""Launchers that start a process for each GPU."""

from typing import Any

from preflight.core.fact import Fact, derive, restate
from preflight.core.records import replace
from preflight.core.values import Parser, count, whole
from preflight.launch.context import Context
from preflight.launch.launchers.step import Command, Options, Step, read_options, word_fact
from preflight.launch.launchers.wrappers import python_module, python_script
from preflight.launch.rendezvous import torchrun_rendezvous
from preflight.launch.words import Word
from preflight.machine.visible import VISIBLE_DEVICES

TORCHRUN_SWITCHES = "standalone m module no_python run_path virtual_local_rank use_env"
_ACCELERATE_SWITCHES = (
    "quiet q cpu multi_gpu tpu enable_cpu_affinity dynamo_use_fullgraph dynamo_use_dynamic use_deepspeed use_fsdp "
    "dynamo_use_regional_compilation use_parallelism_config use_megatron_lm same_network m module no_python debug "
    "tpu_cluster no_tpu_cluster tpu_use_sudo downcast_bf16 fp8_use_autocast_during_eval fp16 ipex"
)
_DEEPSPEED_SWITCHES = (
    "module no_python no_local_rank no_ssh no_ssh_check force_multi save_pid bind_cores_to_rank q quiet "
    "elastic_training"
)


def started_by(launcher: str, context: Context, processes: Fact[int] | None, nodes: Fact[int] | None) -> Context:
    """The innermost launcher's counts replace those of `srun` around it."""
    outer = {name: fact for name, fact in context.facts.items() if not name.startswith("parallel.")}
    context = replace(context, launcher=launcher, facts=outer)
    return context.stating({"parallel.processes": processes, "parallel.nodes": nodes})


def torchrun_context(options: Options, context: Context, default: Fact[int] | None) -> Context:
    """`default` is the process count where none is given."""

    def given(name: str, parse: Parser[Any]) -> Fact[Any] | None:
        least = name[:3] if name.startswith(("npr", "nno")) else name
        if (fact := options.fact(_shortened(name, least), parse)) is not None:
            return fact
        if options.unseen:
            return word_fact(options.unseen, f"--{name}", parse)
        variable = f"PET_{name.upper()}"
        word = context.variable(variable, context.commands[-1])
        return word_fact(word, variable, parse) if word else None

    processes, nodes = given("nproc_per_node", _fixed_count), given("nnodes", _fixed_count)
    context = started_by(
        "torchrun",
        context,
        default if processes is None else processes,
        Fact(1, "default", key="--nnodes") if nodes is None else nodes,
    )
    alone = next((Fact("localhost", "written", flag.span, "--standalone") for flag in options.all("standalone")), None)
    return context.stating(torchrun_rendezvous(given, alone))


def torchrun(command: Command) -> Step:
    options = read_options(command.words[1:], switches=TORCHRUN_SWITCHES)
    context = torchrun_context(options, command.context, Fact(1, "default", key="--nproc_per_node"))
    name = command.words[0].span
    if name.text == "torch.distributed.launch" and not (options.has("use_env") or options.unseen):
        context = replace(context, passes_rank=name)
    return _script(command, options, context)


def accelerate(command: Command) -> Step:
    """Its counts may stand in its file, so they are worked out once that is read: see launch/accelerate.py."""
    is_hyphenated = command.words[0].text.endswith("-launch")
    if not is_hyphenated and [word.text for word in command.words[1:2]] != ["launch"]:
        return None
    options = read_options(command.words[1 if is_hyphenated else 2 :], switches=_ACCELERATE_SWITCHES)
    context = started_by("accelerate", command.context, None, None)
    context = replace(context, launcher_flags=options.flags, unread_launcher=options.unseen is not None)
    return _script(command, options, context)


def deepspeed(command: Command) -> Step:
    options = read_options(command.words[1:], switches=_DEEPSPEED_SWITCHES)
    context = command.context
    processes = options.fact(f"{_shortened('num_gpus', 'num_g')} num_accelerators", count)
    nodes = options.fact(_shortened("num_nodes", "num_n"), count)
    hosts = options.word(f"H {_shortened('hostfile', 'ho')}")
    if include := options.word(f"i {_shortened('include', 'in')}"):
        slots = word_fact(include, "--include", lambda text: [host.partition(":")[2] for host in str(text).split("@")])
        nodes = restate(slots, len(slots.get([])))
        if all(listed := slots.get([""])):
            processes = restate(slots, listed[0].count(",") + 1)
        if include.text.count(":") == 1 and "@" not in include.text:
            context = context.exporting({VISIBLE_DEVICES: include.cut(include.text.index(":") + 1)})
    elif processes is not None or options.has("e exclude"):  # it then numbers the cards itself
        context = context.exporting({VISIBLE_DEVICES: None})
    elif not hosts and (visible := context.variable(VISIBLE_DEVICES, context.commands[-1])):
        processes = word_fact(visible, VISIBLE_DEVICES, lambda text: str(text).count(",") + 1) if visible.text else None
        if processes is not None and options.unseen:
            processes = processes.assumed(f"{options.unseen.shown} may set another count")
    if nodes is None and (unseen := hosts or options.unseen):
        nodes = replace(Fact.unknown(reason="the host file lists the nodes"), span=unseen.place)
    port = options.fact("master_port", whole)
    if port is None and not options.unseen:
        port = Fact(29500, "default", key="--master_port")
    context = context.stating({"job.port": port})
    return _script(command, options, started_by("deepspeed", context, processes, nodes))


def composer(command: Command) -> Step:
    """MosaicML's, whose `--world_size` counts the processes of all nodes (`composer/cli/launcher.py`)."""
    options = read_options(command.words[1:], switches="v verbose m module_mode c command_mode")

    def given(names: str, variable: str) -> Fact[int] | None:
        if (fact := options.fact(names, count)) is not None:
            return fact
        word = options.unseen or command.context.variable(variable, command.words[0].span)
        return word_fact(word, variable, count) if word else None

    processes, total = given("n nproc", "LOCAL_WORLD_SIZE"), given("world_size", "WORLD_SIZE")
    nodes: Fact[int] | None = Fact(1, "default", key="--world_size") if total is None else None
    if total is not None and processes is not None:
        nodes = derive(lambda total, each: max(1, total // each), total, processes)
    context = started_by("composer", command.context, processes, nodes)
    if options.has("c command_mode"):
        return command.then(options.rest, context)
    if options.has("m module_mode") or (options.rest and options.rest[0].text.endswith(".py")):
        return _script(command, options, context)
    return None  # PHP's package manager has the same name


def _script(command: Command, options: Options, context: Context) -> Step:
    inner = command.then(options.rest, replace(context, python=context.python or command.words[0].text))
    if options.has("no_python"):
        return inner
    return python_module(inner) if options.has("m module module_mode") else python_script(inner)


def _shortened(name: str, least: str) -> str:
    """argparse takes the start of an option's name, from the `least` that no other option shares."""
    return " ".join(name[:end] for end in range(len(least), len(name) + 1))


def _fixed_count(text: object) -> int:
    """`2:2` is two. A range, `gpu` and `auto` are settled at launch."""
    least, _, most = str(text).partition(":")
    return count(least if most in ("", least) else "")


def from_variables(context: Context, launcher: str, place: Word) -> Context:
    """For the commands that start torchrun themselves, with NNODES and NPROC_PER_NODE."""
    facts = [
        word_fact(word, name, count) if (word := context.variable(name, place.span)) else None
        for name in ("NPROC_PER_NODE", "NNODES")
    ]
    return started_by(launcher, context, *facts)
