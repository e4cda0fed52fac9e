"""Launchers that take a command into a container or to another machine."""

import os
import re

from preflight.core.fact import Fact
from preflight.core.records import replace
from preflight.core.span import Span
from preflight.core.units import MIB, parse_size
from preflight.core.values import count, number, whole
from preflight.launch.context import Context
from preflight.launch.files import Folder
from preflight.launch.launchers.step import Command, Options, Script, Step, read_options, variables
from preflight.launch.launchers.wrappers import with_env_file
from preflight.launch.words import joined

_DOCKER_SWITCHES = (
    "d detach i interactive t tty rm privileged init P publish_all read_only q quiet no_healthcheck oom_kill_disable "
    "sig_proxy disable_content_trust use_api_socket replace"
)
_APPTAINER_VALUED = "B bind env env_file H home o overlay pwd cwd W workdir S scratch mount network no_mount"


def ssh(command: Command) -> Step:
    valued = " ".join("BbcDEeFIiJLlmOoPpQRSWw")
    before = read_options(command.words[1:], valued=valued)
    if not before.rest:
        return None
    host, after = before.rest[0], read_options(before.rest[1:], valued=valued)
    context = replace(
        _away(command.context),
        elsewhere="ssh",
        host=host.text.rpartition("@")[2] if host.known else None,
        unseen_exports=f"the login on {host.shown} may set it",
    )
    context = context.stating({"job.started_once": Fact.unknown()})
    detached = command.detached or before.has("f") or after.has("f")
    if command.stdin and re.fullmatch(r"((/usr)?/bin/)?(ba)?sh( -\w+)*|", " ".join(word.text for word in after.rest)):
        return Script(command.stdin, (), context, detached=detached)
    return Script(joined(after.rest), (), context, detached=detached) if after.rest else None


def docker(command: Command) -> Step:
    verb = [word for word in read_options(command.words[1:], switches="D debug").rest if word.text != "container"]
    if not verb or verb[0].text not in ("run", "exec"):
        return None
    options, outer = read_options(verb[1:], switches=_DOCKER_SWITCHES), command.context
    context = replace(_away(outer), container=outer.commands[-1], unseen_exports="the container's image may set it")
    for flag in options.all("env_file"):
        context = with_env_file(context, flag.values[0]) if flag.values else context
    context = context.exporting(variables([word for flag in options.all("e env") for word in flag.values], outer))
    is_known = verb[0].text == "run" and not options.unseen
    context = replace(context, folder=Folder(None, _volumes(options, outer.folder), all_volumes=is_known))
    if folder := options.word("w workdir"):
        context = context.entered(folder)
    if is_known:
        context = context.stating(_limits(options, command.words[0].span))
    # A container numbers the cards that it is given from 0, so which ones they are is lost.
    context = replace(context, host=None)
    words = options.rest[1:]
    if (entry_point := options.word("entrypoint")) and entry_point.text:
        words = (entry_point, *words)
    return replace(command.then(words, context), detached=command.detached or options.has("d detach"))


def apptainer(command: Command) -> Step:
    """It keeps the host's variables, folder and /dev/shm, so only the Python is another."""
    verb = read_options(command.words[1:], valued="").rest
    if not verb or verb[0].text not in ("exec", "run"):
        return None
    options, context = read_options(verb[1:], valued=_APPTAINER_VALUED), command.context
    if options.has("e cleanenv C containall"):
        context = context.without_variables()
    context = context.exporting(variables([word for flag in options.all("env") for word in flag.values], context))
    context = replace(context, own_packages=True, unseen_exports="the container's image may set it")
    return command.then(options.rest[1:], replace(context, elsewhere=context.elsewhere or command.words[0].text))


def _away(context: Context) -> Context:
    return replace(context.without_variables(), folder=Folder(None), own_packages=True, python="")


def _volumes(options: Options, outside: Folder) -> tuple[tuple[str, str], ...]:
    """A path in the container, and the same place on the host. That is empty for a named volume, or when unknown."""
    pairs = [(flag.text.split(":")[:2], flag) for flag in options.all("v volume")]
    for flag in options.all("mount"):
        fields = dict(field.partition("=")[::2] for field in flag.text.split(","))
        target = fields.get("target") or fields.get("dst") or fields.get("destination") or ""
        pairs.append(([fields.get("source") or fields.get("src") or "", target], flag))
    volumes = []
    for paths, flag in pairs:
        is_path = len(paths) == 2 and paths[0].startswith(("/", ".", "~")) and all(word.known for word in flag.values)
        volumes.append((os.path.normpath(paths[-1]), (outside.on_host(paths[0]) or "") if is_path else ""))
    return tuple(volumes)


def _limits(options: Options, place: Span) -> dict[str, Fact[int] | None]:
    shm = options.fact("shm_size", _size)
    shares_shm = options.has("ipc") or any("/dev/shm" in flag.text for flag in options.all("v volume mount tmpfs"))
    if shm is None and not shares_shm:
        shm = Fact(64 * MIB, "default", place, "--shm-size")
    gpus = options.fact("gpus", _gpus)
    return {
        "job.shm": None if options.has("ipc") and (ipc := options.word("ipc")) and ipc.text == "host" else shm,
        "job.memory": options.fact("m memory", _size),
        "job.cpus": options.fact("cpus", lambda text: count(max(1, round(number(text))))),
        "job.gpus": gpus if gpus is not None and gpus.known else None,
    }


def _size(text: object) -> int:
    return count(text) if str(text).isdecimal() else parse_size(text)


def _gpus(text: object) -> int:
    """`2`, `count=2` or `"device=0,1"`. `all` sets no limit."""
    written = str(text).strip("\"'")
    if devices := re.search(r"device=(\d+(?:,\d+)*)", written):
        return devices[1].count(",") + 1
    return whole(written.removeprefix("count="))
