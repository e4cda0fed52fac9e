"""mpirun and mpiexec of Open MPI and MPICH, and horovodrun. Their `-np` counts the processes of all nodes."""

import math
import re
from collections.abc import Sequence

from preflight.core.fact import Fact, derive
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.values import count
from preflight.launch.context import Context
from preflight.launch.flags import Flag
from preflight.launch.launchers.distributed import started_by
from preflight.launch.launchers.step import Command, Options, Step, variables
from preflight.launch.words import Word

_PROGRAM = regex(r"([^=]*/)?(python[\d.]*|bash|torchrun|accelerate|deepspeed)|[^=]*\.(py|sh)")
_TOTAL = "np n c num_proc"
_PER_NODE = "ppn perhost npernode N"
_HOSTS = "H host hosts hostlist"
_HOST_FILES = "f hostfile machinefile machine default_hostfile rf rankfile host_discovery_script"
_SWITCHES = (
    "allow_run_as_root oversubscribe use_hwthread_cpus report_bindings display_map tag_output timestamp_output "
    "prepend_rank l v verbose q quiet genvall envall gloo mpi"
)
_WITH_TWO_VALUES = "mca gmca env genv"
_FOLDERS = "wd wdir prefix"
# Any other option may bring in further nodes.
_KNOWN = f"{_TOTAL} {_HOSTS} {_SWITCHES} {_WITH_TWO_VALUES} {_FOLDERS} x bind_to map_by rank_by output_filename"
# MPI takes its hosts from a scheduler, or from a file that one of these names.
_HOST_VARIABLES = (
    "SLURM_JOB_ID PBS_NODEFILE LSB_HOSTS PE_HOSTFILE HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE "
    "OMPI_MCA_orte_default_hostfile"
)
_DIRECTIVE = regex(r"(?m)^#(PBS|BSUB|PJM|COBALT|\$)[ \t]+-")


def mpirun(command: Command) -> Step:
    words, context = command.words, command.context
    programs = (at for at in range(1, len(words)) if _PROGRAM.fullmatch(words[at].text))
    start = next((at for at in programs if words[at - 1].text.lstrip("-") not in _FOLDERS.split()), 0)
    if not start:
        return None
    options = _read(words[1:start])
    context = context.exporting(variables([word for flag in options.all("x") for word in flag.values], context))
    counts = _counts(options, context)
    context = started_by("mpirun", context, None, None).stating({"job.started_once": Fact.unknown(), **counts})
    return command.then(words[start:], context)


def _read(words: Sequence[Word]) -> Options:
    """An option has one dash or two, whatever its length, so `read_options` would take it apart."""
    flags: list[Flag] = []
    unseen, wanted = None, 0
    for word in words:
        if word.text.startswith("-"):
            written, equals, _ = word.text.partition("=")
            key = written.lstrip("-")
            flag = Flag(written.removesuffix(key), key, (word.cut(len(written) + 1),) if equals else (), word.span)
            flags.append(flag)
            wanted = (2 if key in _WITH_TWO_VALUES.split() else flag.name not in _SWITCHES.split()) - len(flag.values)
        elif wanted > 0:
            flags[-1], wanted = replace(flags[-1], values=(*flags[-1].values, word)), wanted - 1
        elif not word.known:
            unseen = word
    return Options(tuple(flags), unseen=unseen)


def _counts(options: Options, context: Context) -> dict[str, Fact[int] | None]:
    total, each = options.fact(_TOTAL, count), _per_node(options)
    if each is not None and each.known and total is not None and total.known:
        nodes = derive(lambda total, each: math.ceil(total / each), total, each)
        if each.value < total.value and total.value % each.value:
            nodes = nodes.assumed("the last node is not filled")
        return {"parallel.processes": total if total.value < each.value else each, "parallel.nodes": nodes}
    if each is not None or _has_other_hosts(options, context):
        place = next((fact.span for fact in (total, each) if fact is not None), None)
        nodes = replace(Fact.unknown(reason="MPI is given its hosts at launch"), span=place)
        if "job.nodes" in context.facts:
            nodes = context.facts["job.nodes"].assumed("MPI usually spreads over all of the job's nodes")
        return {
            "parallel.processes": each,
            "parallel.gpus": total if total is not None and total.known else None,
            "parallel.nodes": nodes,
        }
    strangers = [flag.prefix + flag.key for flag in options.flags if flag.name not in _KNOWN.split()]
    if total is not None and (stranger := options.unseen.shown if options.unseen else next(iter(strangers), "")):
        total = total.assumed(f"`{stranger}` may spread them over several nodes")
    return {"parallel.processes": total}


def _per_node(options: Options) -> Fact[int] | None:
    if (mapping := options.word("map_by")) and mapping.text.lower().startswith("ppr:"):
        return options.fact("map_by", _mapped_to_a_node)
    return options.fact(_PER_NODE, count)


def _mapped_to_a_node(text: object) -> int:
    """`ppr:8:node`. How many sockets a node has is not known."""
    match = re.match(r"ppr:(\d+):node\b", str(text).lower())
    return count(match[1] if match else "")


def _has_other_hosts(options: Options, context: Context) -> bool:
    hosts = {host.partition(":")[0] for flag in options.all(_HOSTS) for host in flag.text.split(",")}
    if len(hosts) > 1 or any(not word.known for flag in options.all(_HOSTS) for word in flag.values):
        return True
    if options.has(_HOST_FILES) or any("hostfile" in flag.text for flag in options.all("mca gmca")):
        return True
    return (
        context.allocation is not None
        or any(context.variable(name, context.commands[-1]) for name in _HOST_VARIABLES.split())
        or any(_DIRECTIVE.search(document.source.text) for document in context.documents)
    )
