"""Whether a program trains. A script's other commands often take the same config and the same flags."""

from collections.abc import Sequence

from preflight.core.document import Document
from preflight.core.lazy import regex
from preflight.launch.context import Launch
from preflight.launch.entry_code import EntryCode
from preflight.launch.files import Files
from preflight.launch.flags import Flag

_TRAINS = regex(r"train(?!ed)|fine[-_]?tun|distill|(?<![a-z])(sft|dpo|grpo|ppo|rlhf|kto|orpo|fit)(?![a-z])")
# These often get the trainer's flags, learning rate and all, since they share its parser.
_USES_A_MODEL = regex(
    r"(?<![a-z])(eval|infer|generat|predict|tests?(?![a-z])|serv|deploy|export|merge|conver[ts]|val(id|(?![a-z]))|detect\b"
    r"|reconstruct)"
)
_HANDLES_FILES = regex(
    r"(?<![a-z])(preproc|prepar|tokeniz|tok(?![a-z])|spm|download|upload|demo|chat|bench|sampl|decod|recogni[zs]e"
    r"|quantiz|scor|plot|visuali|extract|rollout|check|average|compute|estimate|dump|count|split|filter|make|build"
    r"|create|gen(?![a-z])|data(set)?s?(?![a-z]))"
)
_TRAINING_FLAG = regex(r"(do|is)_train(ing)?|(.*[._])?(lr|learning_rate|epochs?)|max_(train_)?steps|warmup.*")
_GENERATION_FLAG = regex(
    r"(max_)?(gen|generation|new|output)_(len|length|tokens)|num_beams|num_return_sequences|top_p|do_sample|greedy"
    r"|prompts?|prompt_(len|file)|kv_(cache|offload).*|(num_)?(inference|sampling)_steps|generat(ed|ion)_.*"
)
_OTHER_VERBS = ("test", "validate", "predict", "eval", "evaluate", "infer", "export", "generate")
_EVALUATION_SWITCHES = ("eval", "evaluate", "eval_only", "only_eval", "test_only", "test", "do_eval", "do_predict")
_MODE_KEYS = ("mode", "run_type", "run_mode")
_OTHER_MODE = regex(r"(?!.*(train|tun|fit))([a-z]+[_-])*(eval(uat(e|ion))?|test|infer(ence)?|predict)|sampl(e|ing)")
_OTHER_FOLDER = regex(
    r"(.*[/.])?(evals?|evaluation|infer(ence)?|sampl(e|ing)|generat(e|ion)|annotat(e|ion)(_\w+)?|demos?)[/.][^/.]+(\.py)?"
)
_MAKES_DATA = regex(r"(?<![a-z])(label$|pseudo[-_]?label|annotate|transcribe|get[-_])")
_CODE_INFERS = regex(r"\bno_grad\b|\binference_mode\b|\.eval\(\)|\.generate\(|\bpipeline\(")
# Wide, since the loop itself may be imported.
_CODE_TRAINS = regex(
    r"(?i)backward|optim|\bfit\b|learn|runner|solver|engine|agent|fine_?tun|trainer|train(?!ed)\w*(\(|\.\w| import)"
)
_FOR_TRAINING = ("torchrun", "accelerate", "deepspeed", "composer")


def may_train(launch: Launch, flags: Sequence[Flag]) -> bool:
    name = _name(launch, flags)
    if flags and not flags[0].key and flags[0].text in _OTHER_VERBS:
        return False
    if " " in launch.program.text:  # a framework's command, with a verb that no dialect lists
        return launch.program.text.rpartition(" ")[2] in ("sft", "pt", "rlhf")
    if _TRAINS.search(name) or any(flag.name == "do_train" for flag in flags):
        return True
    if _USES_A_MODEL.search(name):
        return False
    if _HANDLES_FILES.search(name):
        # A sampler counts steps too.
        telling = [flag for flag in flags if flag.name != "max_steps"] if _generates(flags) else flags
        if not _has_training_flag(telling):
            return False
    return _is_python(launch) or not launch.program.known or any(flag.key for flag in flags)


def surely_trains(launch: Launch, flags: Sequence[Flag], code: EntryCode | None) -> bool:
    """For a command that may train, but in which no dialect finds enough."""
    name = _name(launch, flags)
    if not _is_python(launch) or _USES_A_MODEL.search(name):
        return False
    # Launchers start inference too.
    is_for_use = _generates(flags) or _OTHER_FOLDER.fullmatch(launch.program.text) or _MAKES_DATA.search(name)
    is_launched = launch.context.launcher in _FOR_TRAINING and not is_for_use
    is_hinted = bool(_TRAINS.search(name)) or (is_launched and not (code and _only_infers(code.source.text)))
    return _has_training_flag(flags) or (is_hinted and not _HANDLES_FILES.search(name))


def only_evaluates(config: Document) -> bool:
    """A training script that is told to evaluate instead, and is given nothing to train with."""
    flags = {key: node.value for key, node in config.root.children.items() if node.spelling}
    if any(flags.get(key) in (False, "0") for key in ("is_training", "is_train")):
        return True
    if (switch := config.find("trainer.val_only")) and str(switch.value).lower() == "true":
        return True  # verl, which takes the whole training command with it
    if any(_OTHER_MODE.fullmatch(str(flags.get(key)).lower()) for key in _MODE_KEYS):
        return True
    evaluates = any(flags.get(key) is True for key in _EVALUATION_SWITCHES)
    trains = any(_TRAINING_FLAG.fullmatch(key) for key in flags)
    return evaluates and not trains and (config.format == "flags" or not flags.keys() & {"do_eval", "do_predict"})


def submits_itself(launch: Launch, flags: Sequence[Flag], files: Files) -> bool:
    """Whether a program in a SLURM job only hands the run to another, by submitit or by Hydra's launcher for it."""
    if launch.context.allocation is None:
        return False
    if "submitit" in _name(launch, flags):
        return True
    texts = [*(flag.text for flag in flags), *(document.source.text for document in files.read.values())]
    is_sweep = any(flag.key in ("m", "multirun") for flag in flags) or any("MULTIRUN" in text for text in texts)
    return is_sweep and any("submitit_slurm" in text or "SlurmLauncher" in text for text in texts)


def _only_infers(code: str) -> bool:
    return bool(_CODE_INFERS.search(code)) and not _CODE_TRAINS.search(code)


def _generates(flags: Sequence[Flag]) -> bool:
    return any(_GENERATION_FLAG.fullmatch(flag.name) for flag in flags)


def _has_training_flag(flags: Sequence[Flag]) -> bool:
    return any(_TRAINING_FLAG.fullmatch(flag.name) for flag in flags)


def _is_python(launch: Launch) -> bool:
    return launch.is_module or launch.program.text.endswith(".py")


def _name(launch: Launch, flags: Sequence[Flag]) -> str:
    """The last part of its path, and its verb if it has one."""
    text = launch.program.shown.lower()
    name = text.rpartition("." if launch.is_module else "/")[2].removesuffix(".py")
    return f"{name} {flags[0].text}" if flags and not flags[0].key and flags[0].text.isalpha() else name
