"""Whether a program trains. A script's other commands often take the same config and the same flags."""

import re
from collections.abc import Sequence

from preflight.core.document import Document
from preflight.launch.context import Launch
from preflight.launch.flags import Flag

_TRAINS = re.compile(r"train(?!ed)|fine[-_]?tun|distill|(?<![a-z])(sft|dpo|grpo|ppo|rlhf|kto|orpo|fit)(?![a-z])")
_DOES_SOMETHING_ELSE = re.compile(
    r"(?<![a-z])(eval|infer|generat|predict|tests?(?![a-z])|serv|deploy|export|merge|conver[ts]|preproc|prepar|tokeniz"
    r"|download|upload|demo|chat|bench|sampl|decod|recogni[zs]e|quantiz|scor|plot|visuali|extract|rollout|val(id|\b)"
    r"|detect\b|check|average|compute|estimate|dump|count|split|filter|make|build|create|gen(?![a-z])|data(set)?s?\b)"
)
_OTHER_VERBS = ("test", "validate", "predict", "eval", "evaluate", "infer", "export", "generate")
_EVALUATION_SWITCHES = ("eval", "evaluate", "eval_only", "only_eval", "test_only", "test", "do_eval", "do_predict")


def may_train(launch: Launch, flags: Sequence[Flag]) -> bool:
    name = _name(launch, flags)
    if flags and not flags[0].key and flags[0].text in _OTHER_VERBS:
        return False
    if " " in launch.program.text:  # a framework's command with a verb that its dialect does not list
        return False
    if _TRAINS.search(name):
        return True
    is_python = launch.is_module or launch.program.text.endswith(".py") or not launch.program.known
    return not _DOES_SOMETHING_ELSE.search(name) and (is_python or any(flag.key for flag in flags))


def surely_trains(launch: Launch, flags: Sequence[Flag]) -> bool:
    """By its name alone, for a command in which no dialect finds anything."""
    name = _name(launch, flags)
    is_python = launch.is_module or launch.program.text.endswith(".py")
    return is_python and bool(_TRAINS.search(name)) and not _DOES_SOMETHING_ELSE.search(name)


def only_evaluates(config: Document) -> bool:
    """A training script that is told to evaluate instead, and is given nothing to train with."""
    flags = {key: node for key, node in config.root.children.items() if node.spelling}
    evaluates = any(key in flags and flags[key].value is True for key in _EVALUATION_SWITCHES)
    trains = any(re.search(r"do_train|(^|_)lr($|_)|learning_rate|epochs|max_steps", key) for key in flags)
    return evaluates and not trains and (config.format == "flags" or not flags.keys() & {"do_eval", "do_predict"})


def _name(launch: Launch, flags: Sequence[Flag]) -> str:
    """The last part of its path, and its verb if it has one."""
    text = launch.program.shown.lower()
    name = text.rpartition("." if launch.is_module else "/")[2].removesuffix(".py")
    return f"{name} {flags[0].text}" if flags and not flags[0].key and flags[0].text.isalpha() else name
