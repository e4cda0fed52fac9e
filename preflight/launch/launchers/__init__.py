"""Peels one launcher off a command. To add one, give it a row in `_LAUNCHERS`."""

from preflight.core.fact import Fact
from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.launch.context import Launch
from preflight.launch.launchers import distributed, frameworks, mpi, remote, slurm, wrappers
from preflight.launch.launchers.step import Command, Launcher, Script, Step, base_name
from preflight.launch.launchers.wrappers import managed, passing
from preflight.launch.words import UNKNOWN, Word, joined
from preflight.machine.packages import PYTHON
from preflight.sources.load import is_script_name

_UV_VALUED = (
    "with with_editable with_requirements extra no_extra group no_group only_group python p project directory package "
    "env_file index default_index index_url i extra_index_url find_links f index_strategy cache_dir config_file "
    "resolution prerelease exclude_newer link_mode C config_setting python_platform color P upgrade_package"
)
_LAUNCHERS: dict[str, Launcher] = {
    **dict.fromkeys(("nohup", "setsid", "command", "builtin", "unbuffer", "xvfb-run"), passing()),
    **dict.fromkeys(("bash", "sh", "zsh", "dash", "ksh"), wrappers.shell),
    **dict.fromkeys(("conda", "mamba", "micromamba"), managed("n name p prefix cwd r root_prefix")),
    **dict.fromkeys(("poetry", "pdm", "pipenv", "pixi", "hatch", "rye"), managed("e environment C P manifest_path")),
    **dict.fromkeys(("accelerate", "accelerate-launch"), distributed.accelerate),
    **dict.fromkeys(("deepspeed", "ds"), distributed.deepspeed),
    **dict.fromkeys(("mpirun", "mpiexec", "mpiexec.hydra", "horovodrun"), mpi.mpirun),
    **dict.fromkeys(("docker", "podman", "nvidia-docker"), remote.docker),
    **dict.fromkeys(("apptainer", "singularity"), remote.apptainer),
    **dict.fromkeys(("llamafactory-cli", "lmf"), frameworks.llamafactory),
    **dict.fromkeys(("yolo", "ultralytics"), frameworks.yolo),
    **dict.fromkeys(("swift", "megatron"), frameworks.swift),
    "time": passing("f o format output"),
    "nice": passing("n adjustment"),
    "ionice": passing("c n"),
    "stdbuf": passing("i o e"),
    "caffeinate": passing("t w"),
    "numactl": passing("C N m i p"),
    "sudo": passing("u g"),
    "timeout": passing("s k signal kill_after", skips=1),
    "taskset": passing(skips=1),
    "env": wrappers.env,
    "uv": managed(_UV_VALUED),
    "tmux": wrappers.tmux,
    "screen": wrappers.screen,
    "preflight": wrappers.preflight,
    "torchrun": distributed.torchrun,
    "composer": distributed.composer,
    "xargs": wrappers.xargs,
    "sbatch": slurm.sbatch,
    "salloc": slurm.salloc,
    "srun": slurm.srun,
    "ssh": remote.ssh,
    "trl": frameworks.trl,
    "axolotl": frameworks.axolotl,
    "tune": frameworks.tune,
    "litgpt": frameworks.litgpt,
}
# These start nothing, whatever their arguments look like.
_INERT = regex(
    r"echo|cat|cp|mv|rm|ln|ls|mkdir|touch|chmod|chown|tee|sed|awk|[ep]?grep|find|sort|head|tail|cut|tr|wc|diff|jq|yq|"
    r"sleep|date|which|type|trap|alias|ulimit|umask|shopt|tar|g?unzip|g?zip|curl|wget|git|rsync|scp|aws|gsutil|hf|"
    r"huggingface-cli|wandb|pip[\dx]?|apt(-get)?|yum|brew|make|pytest|ruff|nvidia-smi|scontrol|squeue|scancel|ps|vim?"
)
_STARTS_TRAINING = regex(rf"{PYTHON.pattern}|torchrun|accelerate|deepspeed|llamafactory-cli|axolotl")
_PYTHON_FILE = regex(r".+\.py")
_STARTS_BEHIND = regex(rf"{_STARTS_TRAINING.pattern}|{_PYTHON_FILE.pattern}")


def peel(command: Command) -> Step:
    if not command.words:
        return None
    first, name = command.words[0], base_name(command.words[0])
    if launcher := _LAUNCHERS.get(name):
        return launcher(command)
    if PYTHON.fullmatch(name):
        return wrappers.python(command)
    if is_script_name(name):
        return Script(first, command.words[1:], command.context, is_file=True, detached=command.detached)
    if _INERT.fullmatch(name) or name.startswith("-"):
        return None
    if first.text == UNKNOWN and (step := _after_unknown(command)):
        return step
    return Launch(first, command.words[1:], replace(command.context, python=command.context.python or first.text))


def submitted(launch: Launch) -> Step:
    """The command among the arguments of a submitter that we do not know: `ray job submit -- python train.py`."""
    words = launch.arguments
    is_python = launch.program.text.endswith(".py") or launch.is_module
    after = next((at + 1 for at, word in enumerate(words) if word.text == "--"), None if is_python else 0)
    if after is None:
        return None
    starts = (_STARTS_TRAINING, _PYTHON_FILE) if after else (_STARTS_TRAINING,)
    names = ((at, base_name(words[at])) for at in range(after, len(words) - 1))
    start = next((at for at, name in names if any(pattern.fullmatch(name) for pattern in starts)), None)
    if start is None:
        return None
    name = launch.program.shown
    context = replace(
        launch.context, elsewhere=launch.context.elsewhere or name, host=None, own_packages=True, python=""
    )
    context = replace(context, unseen_exports=f"{name} may set it", launcher="")
    context = context.stating({"job.started_once": Fact.unknown()})
    if after and any(word.text in ("&&", ";") for word in words[after:]):  # it hands the rest to a shell
        return Script(joined(words[after:]), (), context)
    return Command(words[start:], context)


def behind_unread(script: Script) -> Step:
    """The trainer among the arguments of a wrapper that is not here: `torchrun.sh --nnodes=2 train.py --lr 1e-4`."""
    name, context = script.text.shown, script.context
    context = replace(context, doubt=context.doubt or f"{name} is taken to start its arguments")
    context = replace(context, unseen_exports=f"{name} may set it", unread_launcher=True)
    if script.batch_options:
        context = slurm.in_another_job(context, "sbatch")
    # A Python file with hardly anything after it is more likely a config.
    starts = (at for at, word in enumerate(script.arguments[:-2]) if _STARTS_BEHIND.fullmatch(base_name(word)))
    start = next(starts, None)
    return None if start is None else _after_unknown(Command((script.text, *script.arguments[start:]), context))


def _after_unknown(command: Command) -> Step:
    """`$LAUNCHER train.py`, or `$PYTHON -m torch.distributed.run`."""
    command = replace(command, context=command.context.stating({"job.started_once": Fact.unknown()}))
    for at, word in enumerate(command.words[1:], 1):
        name = base_name(word)
        if name in _LAUNCHERS or PYTHON.fullmatch(name):
            return command.then(command.words[at:], replace(command.context, own_packages=True))
        if name == "-m" or name.endswith(".py"):
            context = replace(command.context, own_packages=True, unread_launcher=True)
            return command.then((Word.of("python", word.span), *command.words[at:]), context)
    return None
