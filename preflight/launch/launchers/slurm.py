"""sbatch, its `#SBATCH` lines, salloc and srun. The options are those of sbatch(1) and srun(1)."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from preflight.core.fact import Fact, assume, derive
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.core.units import MIB, parse_size
from preflight.core.values import count, whole
from preflight.launch.context import Context
from preflight.launch.flags import Flag
from preflight.launch.launchers.distributed import started_by
from preflight.launch.launchers.step import Command, Options, Script, Step, read_options, variables
from preflight.launch.words import Word
from preflight.machine.visible import VISIBLE_DEVICES

_SWITCHES = (
    "exclusive exact overlap contiguous hold H k no_kill kill_on_bad_exit K l label u unbuffered v verbose Q quiet "
    "pty requeue no_requeue overcommit O oversubscribe s parsable test_only spread_job use_min_nodes reboot nice "
    "get_user_env ignore_pbs preserve_env E multi_prog immediate I X disable_status no_allocate Z propagate "
    "container_writable container_readonly container_mount_home no_container_mount_home container_remap_root "
    "no_container_remap_root container_entrypoint no_container_entrypoint no_shell x11 async"
)
_DIRECTIVE = regex(r"(?m)^#SBATCH[ \t]+([^\r\n]*)")
_FIRST_COMMAND = regex(r"(?m)^[ \t]*[^#\s]")
_DIRECTIVE_WORD = regex(r"""#.*|(?:"[^"]*"|'[^']*'|[^\s#])+""")
_TIME = regex(r"(?:(\d{1,6})-)?(\d{1,9})(?::(\d{1,6}))?(?::(\d{1,6}))?")
# The variables that a batch job is given, and the fact that each repeats.
_VARIABLES = {
    "SLURM_NNODES": "job.nodes",
    "SLURM_JOB_NUM_NODES": "job.nodes",
    "SLURM_GPUS_ON_NODE": "job.gpus",
}
_RANKS = ("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID")
_PER_NODE = "ntasks_per_node tasks_per_node"
_QUEUES = "p partition A account q qos"
# These are set only where their option is given.
_REPEATED = {
    "SLURM_CPUS_PER_TASK": "c cpus_per_task",
    "SLURM_GPUS_PER_NODE": "gpus_per_node",
    "SLURM_JOB_NAME": "J job_name",
    "SLURM_NTASKS": "n ntasks",
    "SLURM_NTASKS_PER_NODE": _PER_NODE,
}
# The options and variables that may bring a job GPUs: by asking, with whole nodes, or with nodes of a certain kind.
_MAY_BRING_GPUS = regex(r".*(gpu|gres|tres).*|G|exclusive|C|constraint")
_ASKING_VARIABLES = ("SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK", "SBATCH_EXCLUSIVE")


def sbatch(command: Command) -> Step:
    options = read_options(command.words[1:], switches=f"{_SWITCHES} W wait")
    if wrapped := options.word("wrap"):
        return Script(wrapped, (), command.context, batch_options=options)
    if options.rest:
        return Script(options.rest[0], options.rest[1:], command.context, is_file=True, batch_options=options)
    return Script(command.stdin, (), command.context, batch_options=options) if command.stdin else None


def salloc(command: Command) -> Step:
    options = read_options(command.words[1:], switches=_SWITCHES)
    return command.then(options.rest, _allocated(replace(command.context, elsewhere="salloc"), options))


def srun(command: Command) -> Step:
    options, context = read_options(command.words[1:], switches=_SWITCHES), command.context
    if context.allocation is not None or context.variable("SLURM_JOB_ID", command.words[0].span):
        options = replace(options, flags=(*_set_by_script(context, options), *options.flags))
        step = Options((*(context.allocation or ()), *options.flags), unseen=options.unseen)
        if options.has("n ntasks") and not options.has(_PER_NODE):
            step = replace(step, flags=tuple(flag for flag in step.flags if flag.name not in _PER_NODE.split()))
        facts = _facts(step)
        context = _with_exports(replace(context, host=None), options)
        context = context.exporting(_task_variables(step, facts) | _repeated(options))
        # The job's nodes stay what they were, whatever share of them this step takes.
        share, all_nodes = facts["job.nodes"], context.facts.get("job.nodes")
        covers_job = share is not None and all_nodes is not None and share.get(0) == all_nodes.get(-1)
        context = context.stating({name: fact for name, fact in facts.items() if name != "job.nodes"})
    else:
        facts, covers_job = _facts(options), True
        context = _allocated(replace(context, elsewhere="srun"), options)
    context = context.stating({"job.started_once": Fact(False, "derived") if covers_job else Fact.unknown()})
    context = context.exporting(dict.fromkeys(_RANKS, Word.unknown(command.words[0].span)))
    context = _with_own_devices(context, facts["job.gpus"], command.words[0].span)
    if options.has("container_image container"):
        context = replace(context, own_packages=True)
    tasks = facts["job.tasks"]
    # One task on a node may well start a process for each GPU itself.
    processes = tasks if tasks is not None and tasks.get(1) > 1 else None
    return command.then(options.rest, started_by("srun", context, processes, facts["job.nodes"]))


def in_another_job(context: Context, submitter: str) -> Context:
    """For a run that gets a job of its own, of which this one's request says nothing."""
    context = context.exporting(dict.fromkeys(name for name in context.exports if name.startswith("SLURM_")))
    unseen = f"the job that {submitter} makes may set it"
    return replace(
        context, facts={}, allocation=None, elsewhere=submitter, host=None, unseen_exports=unseen, unread_launcher=True
    )


def _set_by_script(context: Context, own: Options) -> Iterator[Flag]:
    """srun learns its task counts from the job's variables, so a script that sets them gives it other ones."""
    if not context.allocation or own.has(f"n ntasks {_PER_NODE}"):
        return
    job = Options(context.allocation)
    given = _task_variables(job, _facts(job)) | _repeated(job)
    for name, key in (("SLURM_NTASKS", "ntasks"), ("SLURM_NTASKS_PER_NODE", "ntasks-per-node")):
        word = context.exports.get(name)
        if word and (name not in given or given[name].text != word.text):
            yield Flag("--", key, (word,), word.span)


def batch_context(text: Word, context: Context, given: Options | None) -> Context:
    """The context of a script that is submitted, or that is checked by itself and has directives."""
    flags = [flag for line in _directives(text) for flag in read_options(line, switches=f"{_SWITCHES} W wait").flags]
    if given is None:
        if not flags:
            return context
        given = Options(())
    else:
        context = replace(context, elsewhere="sbatch", alongside=(), facts={})  # nothing of a job around it holds
    options = Options((*flags, *given.flags), unseen=given.unseen)
    context = _allocated(context, options)
    context = _with_own_devices(context, context.facts.get("job.gpus"), text.span)
    without_gpus = _without_gpus(options, context)
    context = context.stating({"job.without_gpus": without_gpus})
    if without_gpus is not None and any("cpu" in flag.text.lower() for flag in options.all(_QUEUES)):
        context = context.stating({"hardware.device": assume("cpu", "the job goes to a queue for CPUs")})
    first = Word.of("0", replace(text.span, end=text.span.start))
    context = context.exporting(dict.fromkeys(_RANKS, first)).stating({"job.started_once": Fact(True, "derived")})
    return replace(context, shell="")  # SLURM runs a copy under another name


def _directives(text: Word) -> Iterator[list[Word]]:
    """sbatch reads none after the first command."""
    first_command = _FIRST_COMMAND.search(text.text)
    for line in _DIRECTIVE.finditer(text.text, 0, first_command.start() if first_command else len(text.text)):
        found = _DIRECTIVE_WORD.finditer(text.text, *line.span(1))
        yield [replace(text.cut(*word.span()), span=text.locate(*word.span())) for word in found if word[0][0] != "#"]


def _allocated(context: Context, options: Options) -> Context:
    facts = _facts(options)
    # All of one job is on the same nodes, but which those are is the scheduler's choice.
    context = replace(context, allocation=options.flags, host=f"job {id(options)}")
    context = _with_exports(context, options).stating(facts)
    given = _task_variables(options, facts) | _repeated(options)
    for name, fact in _VARIABLES.items():
        if word := _word_of(facts[fact]):
            given[name] = word
    if folder := options.word("D chdir"):
        context = context.entered(folder)
    return context.exporting(given)


def _repeated(options: Options) -> dict[str, Word]:
    return {name: word for name, flags in _REPEATED.items() if (word := options.word(flags))}


def _task_variables(options: Options, facts: Mapping[str, Fact[Any] | None]) -> dict[str, Word]:
    tasks, nodes = facts["job.tasks"], facts["job.nodes"]
    if options.unseen:
        return dict.fromkeys(("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE"), Word.unknown(options.unseen.span))
    if total := options.word("n ntasks"):
        return {"SLURM_NTASKS": total}
    if not (each := options.word(_PER_NODE)):
        return {}
    product = None if tasks is None or nodes is None else derive(int.__mul__, tasks, nodes)
    return {"SLURM_NTASKS": _word_of(product) or Word.unknown(each.span)}


def _word_of(fact: Fact[Any] | None) -> Word | None:
    if fact is None or not (fact.known and fact.span):
        return None
    return Word.of(str(fact.value), fact.span, "" if fact.firm else fact.reason)


def _with_own_devices(context: Context, gpus: Fact[int] | None, place: Span) -> Context:
    """SLURM lists the GPUs of each job and step anew, over what it inherits (`gres_common_gpu_set_env`)."""
    if not (inherited := context.variable(VISIBLE_DEVICES, place)):
        return context
    is_replaced = gpus is not None and gpus.get(0) > 0
    doubt = "SLURM replaces it on a cluster that hands out GPUs"
    return context.exporting({VISIBLE_DEVICES: None if is_replaced else inherited.doubted(doubt)})


def _without_gpus(options: Options, context: Context) -> Fact[bool] | None:
    """A partition may hand out whole nodes, but hardly to a job that sizes its own share of one."""
    if options.unseen or not options.flags or any(_MAY_BRING_GPUS.fullmatch(flag.name) for flag in options.flags):
        return None
    partition = options.all("p partition")
    takes_share = any(flag.text != "0" for flag in options.all("mem mem_per_cpu"))
    place = (partition or options.flags)[0].span
    if (partition and not takes_share) or any(context.variable(name, place) for name in _ASKING_VARIABLES):
        return None
    return Fact(True, "assumed", place, reason="some clusters give GPUs unasked, and sbatch may be given more options")


def _with_exports(context: Context, options: Options) -> Context:
    """`--export=ALL,A=1`. Without ALL, only what it lists is passed on."""
    if not (listed := options.word("export")):
        return context
    words = [listed.cut(*match.span()) for match in re.finditer(r"[^,]+", listed.text)]
    found = variables([word for word in words if word.text not in ("ALL", "NONE", "NIL")], context)
    keeps_all = any(word.text == "ALL" or not word.known for word in words)
    return (context if keeps_all else context.without_variables()).exporting(found)


def _facts(options: Options) -> dict[str, Fact[Any] | None]:
    nodes = options.fact("N nodes", _fixed)
    total = options.fact("n ntasks", count)
    if nodes is None and not options.unseen and (total is None or total.get(2) == 1) and not _may_span(options):
        nodes = Fact(1, "default", key="--nodes")

    def each_node(fact: Fact[int] | None) -> Fact[int] | None:
        if fact is None or nodes is None:
            return None
        return replace(derive(lambda whole, nodes: math.ceil(whole / nodes), fact, nodes), key=fact.key)

    def times(fact: Fact[int] | None, other: Fact[int] | None) -> Fact[int] | None:
        if fact is None or other is None:
            return None
        return replace(derive(int.__mul__, fact, other), key=fact.key)

    tasks = _first(options.fact(_PER_NODE, count), each_node(total))
    one_or_more = _first(tasks, None if total is not None or options.unseen else Fact(1, "default"))
    gpus = _first(
        options.fact("gpus_per_node", _gpus),
        options.fact("gres", _gres),
        times(options.fact("gpus_per_task", _gpus), one_or_more),
        each_node(options.fact("G gpus", _gpus)),
    )
    cpus = _first(
        times(options.fact("c cpus_per_task", count), one_or_more), times(options.fact("cpus_per_gpu", count), gpus)
    )
    memory = _first(
        options.fact("mem", _memory),
        times(options.fact("mem_per_gpu", _memory), gpus),
        times(options.fact("mem_per_cpu", _memory), cpus),
    )
    return {
        "job.nodes": nodes,
        "job.tasks": tasks,
        "job.gpus": gpus,
        "job.cpus": None if options.has("exclusive") else cpus,  # the whole node, whatever was asked for
        "job.memory": memory,
        "job.time_limit": options.fact("t time", _seconds),
    }


def _may_span(options: Options) -> bool:
    """Whether the job may get several nodes without saying how many."""
    names_several = any(not re.fullmatch(r"[\w.-]+", flag.text) for flag in options.all("w nodelist"))
    return names_several or options.has("G gpus F nodefile")


def _first(*facts: Fact[int] | None) -> Fact[int] | None:
    return next((fact for fact in facts if fact is not None), None)


def _fixed(text: object) -> int:
    least, _, most = str(text).partition("-")
    return count(least if most in ("", least) else "")


def _gpus(text: object) -> int:
    """`4` or `a100:4`."""
    return whole(str(text).strip("\"'").rpartition(":")[2])


def _gres(text: object) -> int:
    """`gpu`, `gpu:4` or `gpu:a100:4`, among other resources."""
    if not (match := re.search(r"(?:^|[,/])gpu(?::[^:,]*[^\d:,][^:,]*)?(?::(\d+))?(?:,|$)", str(text).strip("\"'"))):
        raise ValueError("no GPUs")
    return whole(match[1] or 1)


def _memory(text: object) -> int:
    """A bare number is MiB, and 0 is all that the node has."""
    return count(whole(text) * MIB if str(text).isdecimal() else parse_size(text))


def _seconds(text: object) -> int:
    """`M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. 0 is no limit."""
    if not (match := _TIME.fullmatch(str(text).strip("\"'"))):
        raise ValueError("no time")
    days, *parts = (int(part or 0) for part in match.groups())
    units = (3600, 60, 1) if match[1] or match[4] else (60, 1, 0)
    return count(days * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=True)))
