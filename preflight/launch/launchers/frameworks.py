"""The frameworks' own commands. Each gives the program under the name that its dialect knows."""

from collections.abc import Sequence

from preflight.core.fact import Fact
from preflight.core.records import replace
from preflight.launch.context import Context, Launch
from preflight.launch.flags import Flag, read_flags
from preflight.launch.launchers.distributed import TORCHRUN_SWITCHES, from_variables, started_by, torchrun_context
from preflight.launch.launchers.step import Command, Options, Step, base_name, read_options
from preflight.launch.words import Word, joined

_YOLO_TASKS = ("detect", "segment", "classify", "pose", "obb", "semantic")
_YOLO_MODES = ("train", "val", "predict", "export", "track", "benchmark")
_FOR_ACCELERATE = "accelerate_config num_processes num_machines machine_rank main_process_ip main_process_port gpu_ids"
_FOR_TORCHRUN = "nproc_per_node nnodes"


def trl(command: Command) -> Step:
    """What its script does not know goes to accelerate, or from trl 1.20 to torchrun."""
    given = Options(tuple(read_flags(command.words[2:])))
    if given.has(_FOR_TORCHRUN):
        return _launch(command, 2, torchrun_context(given, command.context, None))
    return _launch(command, 2, _accelerated(command.context, given.all(_FOR_ACCELERATE)))


def axolotl(command: Command) -> Step:
    """The words after `--` are the launcher's."""
    texts = [word.text for word in command.words]
    end = texts.index("--") if "--" in texts else len(texts)
    own, launchers = Options(tuple(read_flags(command.words[2:end]))), Options(tuple(read_flags(command.words[end:])))
    launcher = word.text if (word := own.word("launcher")) else "accelerate"
    context = command.context
    if launcher == "torchrun":
        context = torchrun_context(launchers, context, Fact(1, "default", key="--nproc_per_node"))
    elif launcher == "accelerate":
        context = _accelerated(context, [*own.all("num_processes main_process_port"), *launchers.flags])
    if own.has("cloud"):
        context = replace(context, elsewhere="axolotl --cloud", host=None)
    return _launch(command.then(command.words[:end]), 2, context)


def llamafactory(command: Command) -> Step:
    return _launch(command, 2, from_variables(command.context, "torchrun", command.words[0]), "llamafactory-cli")


def swift(command: Command) -> Step:
    return _launch(command, 2, from_variables(command.context, "torchrun", command.words[0]))


def tune(command: Command) -> Step:
    options = read_options(command.words[2:], switches=TORCHRUN_SWITCHES)
    if [word.text for word in command.words[1:2]] != ["run"] or not options.rest:
        return None
    # A recipe for one device is run in the command's own process.
    is_distributed = bool(options.flags or options.unseen)
    context = torchrun_context(options, command.context, Fact(1, "default", key="--nproc_per_node"))
    context = context if is_distributed else replace(context, launcher="python")
    return _launch(command.then((*command.words[:2], *options.rest)), 3, context)


def litgpt(command: Command) -> Step:
    return _launch(command, 2, command.context)


def yolo(command: Command) -> Step:
    """The task and the mode are bare words or keys, anywhere, and spaces may stand around `=`."""
    words: list[Word] = []
    for word in command.words[1:]:
        if words and (word.text.startswith("=") or words[-1].text.endswith("=")):
            words[-1] = joined([words[-1], word], "")
        else:
            words.append(word)
    for at, word in enumerate(words):
        if key := "task=" if word.text in _YOLO_TASKS else "mode=" if word.text in _YOLO_MODES else "":
            words[at] = joined([Word.of(key, word.span), word], "")
    modes = [word.text.removeprefix("mode=") for word in words if word.text.startswith("mode=")]
    has_file = any(word.text.startswith("cfg=") for word in words)
    if modes[-1:] != ["train"] and (modes or not has_file):
        return None
    return _launch(command.then((command.words[0], *words)), 1, command.context, "yolo train")


def _accelerated(context: Context, flags: Sequence[Flag]) -> Context:
    return replace(started_by("accelerate", context, None, None), launcher_flags=tuple(flags))


def _launch(command: Command, length: int, context: Context, name: str = "") -> Launch | None:
    """The first `length` words name the program. `name` stands for the first of them."""
    if len(command.words) < length:
        return None
    first, *verbs = command.words[:length]
    program = joined([Word.of(name or base_name(first), first.span), *verbs])
    return Launch(program, command.words[length:], replace(context, python=context.python or first.text))
