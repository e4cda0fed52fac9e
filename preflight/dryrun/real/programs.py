"""The programs that a wrapper may run in a dry run. Whatever is not here is not started."""

import re

from preflight.machine.packages import PYTHON

# They start the rest of their words on this machine, as descendants.
PASS_ON = re.compile(
    r"nohup|setsid|command|builtin|unbuffer|bash|sh|zsh|dash|ksh|time|nice|ionice|stdbuf|caffeinate|numactl|timeout|"
    r"taskset|env|uv|conda|mamba|micromamba|poetry|pdm|pipenv"
)
# Python programs themselves, so the probe guards them.
PYTHONS = re.compile(
    rf"{PYTHON.pattern}|torchrun|accelerate(-launch)?|deepspeed|ds|trl|axolotl|tune|litgpt|llamafactory-cli|lmf|yolo|"
    r"ultralytics|swift|megatron"
)
ELSEWHERE = re.compile(
    r"srun|sbatch|salloc|qsub|bsub|ssh|pdsh|mpirun|mpiexec|horovodrun|docker|podman|nvidia-docker|apptainer|singularity|"
    r"enroot|kubectl|ray|sky|modal|torchx|tmux|screen|sudo"
)
# Each changes nothing, if its words match the pattern.
_ANY = r".*"
READ_ONLY = {
    **dict.fromkeys(
        """echo printf cat ls pwd head tail cut tr wc grep egrep fgrep diff cmp jq seq expr bc sleep which type whoami
        id uname nproc df du free ps pgrep stat realpath readlink dirname basename printenv lscpu uptime getconf getent
        rev paste md5sum sha256sum test true false ulimit umask shopt alias hash disown squeue sinfo clear tput
        module ml deactivate trap""".split(),  # noqa: SIM905
        _ANY,
    ),
    "nvcc": r"--version|-V",
    "date": r"(?!.*(^| )(-s|--set)).*",
    "hostname": r"(-[sfiIAd]|--[a-z-]+)?",
    "sort": r"(?!.*(^| )(-\w*o|--output)).*",
    "shuf": r"(?!.*(^| )(-\w*o|--output)).*",
    "uniq": r"(-\w+ ?)*",
    "awk": r"(?!.*(system|[>|]|(^| )-[fi])).*",
    "sed": r"(-[nEre] )*(s(.)((?!\3).)*\3((?!\3).)*\3[gp\d]*|[\d,$]*[pdq])( [^-]\S*)*",
    "find": r"(?!.*(^| )-(delete|exec|ok|fprint|fls)).*",
    "git": r"(-C \S+ )?(rev-parse|describe|status|branch --show-current|log|diff|show)\b(?!.*--(output|dirty)).*",
    "nvidia-smi": r"((-L|-q|--list-gpus|--(query|format|id)\S*|-i \S+|topo -m) ?)*",
    "scontrol": r"show .*",
    "pip": r"(list|freeze|show|--version)\b.*",
    "pip3": r"(list|freeze|show|--version)\b.*",
    "pyenv": r"(init|which|version)\b.*",
    "conda": r"(info|list|env list|shell\.\w+|deactivate)\b.*",
    "mamba": r"(info|list|shell hook|deactivate)\b.*",
    "micromamba": r"(info|list|shell hook|deactivate)\b.*",
    "env": r"",
    "command": r"-[vV] .*",
}
# The probe guards their files, but their names say that they are meant to act on something else.
ACTS_OUTSIDE = re.compile(
    r"(?<![a-z])(upload|push|publish|deploy|notify|submit(it)?|sync|pip|wandb|hf|huggingface.cli|aws|gsutil|preflight)"
    r"(?![a-z])"
)
