"""The frameworks that do not build on transformers' Trainer. Each reader gives the keys of one release, by scope."""

import ast
import re
from collections.abc import Iterator

import yaml
from classes import Code, Keys, name_of, texts, union, untyped

_DEEPSPEED_MODELS = {
    "zero_optimization": "DeepSpeedZeroConfig",
    "fp16": "DeepSpeedFP16Config",
    "bf16": "DeepSpeedBF16Config",
}
_DEEPSPEED_REMOVED = {"_REMOVED_TOP_LEVEL_CONFIG_KEYS": "", "_REMOVED_ZERO_CONFIG_KEYS": "zero_optimization."}
_ULTRALYTICS_KINDS = {"FLOAT": "<float>", "FRACTION": "<fraction>", "INT": "<int>", "BOOL": "<bool>"}


def _lookups(code: Code) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each table and key of `table[key]`, `table.get(key)`, `key in table` and `get_scalar_param(table, key)`."""
    for node in code.walk():
        if isinstance(node, ast.Subscript):
            yield node.value, node.slice
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
            table = node.comparators[0]
            yield getattr(table.func, "value", table) if isinstance(table, ast.Call) else table, node.left
        elif isinstance(node, ast.Call) and name_of(node) == "get" and node.args:
            yield getattr(node.func, "value", node), node.args[0]
        elif isinstance(node, ast.Call) and re.fullmatch(r"get_\w+_(param|type)", name_of(node)) and node.args[1:]:
            yield node.args[0], node.args[1]


def deepspeed(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)

    def text(node: ast.expr) -> str:
        value = getattr(code.assigned.get(name_of(node), node), "value", "")
        return value if isinstance(value, str) else ""

    keys: Keys = {}
    for table, key in _lookups(code):
        if name_of(table) in ("param_dict", "ds_config") and text(key).isidentifier():
            section = f"{text(table.slice)}." if isinstance(table, ast.Subscript) else ""
            if section in ("", "fp16.", "bf16.", "optimizer.", "scheduler."):
                keys[section + text(key)] = {"<any>"}
    # A section that is read key by key takes any other key in silence.
    keys |= {key.partition(".")[0]: {"<section>", "<dict>"} for key in keys if "." in key}
    for section, model in _DEEPSPEED_MODELS.items():
        by_key = {section: {"<section>", "<dict>"}, f"{section}.enabled": {"<any>"}}
        keys |= code.typed(section, ast.Name(model)) if model in code.classes else by_key
    if "pydantic_v1" in sources["deepspeed/runtime/config_utils.py"]:  # which rounds a fraction down
        keys |= {key: takes | {"<float>"} for key, takes in keys.items() if "<int>" in takes}
    keys["zero_optimization"] |= {"<bool>"}  # the oldest form
    for table, section in _DEEPSPEED_REMOVED.items():
        for key in getattr(code.assigned.get(table), "keys", ()):
            keys[section + text(key)] = {"<refused>"}
    return {"train": keys}


def ultralytics(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    defaults = next(yaml.safe_load(text) for path, text in sources.items() if path.endswith("default.yaml"))
    keys = untyped([*defaults, "save_dir"])
    for name, kind in _ULTRALYTICS_KINDS.items():
        keys |= {key: {kind} for key in texts(code.assigned.get(f"CFG_{name}_KEYS")) if key in keys}
    # A key that its checks name has a case of its own there.
    keys |= untyped(key for check in code.functions("check_cfg") for key in texts(check) if key in keys)
    tolerated = [text for function in code.functions("_handle_deprecation") for text in texts(function)]
    for node in code.walk():
        if isinstance(node, ast.Assign) and name_of(node.targets[0]) == "allowed_custom_keys":
            tolerated += texts(node.value)
        elif isinstance(node, ast.Assign) and name_of(node.targets[0]) == "optimizers":
            keys["optimizer"] = {*texts(node.value), "<checked>", "<anycase>"}
    words = (key for key in tolerated if re.fullmatch(r"[a-z]\w+", key) and key not in ("none", "false"))
    return {"train": untyped(words) | keys}


def lightning(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    arguments = code.parameters(next(code.functions("__init__", "trainer/trainer.py")))
    arguments["precision"] = {"<any>"}  # its aliases of types are spread over several modules
    return {"train": {"trainer": {"<section>"}} | {f"trainer.{key}": takes for key, takes in arguments.items()}}


def litgpt(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    return {"train": union(map(code.parameters, code.functions("setup")))}


def torchtitan(sources: dict[str, str]) -> dict[str, Keys]:
    return {"train": Code(sources).fields("JobConfig")}


def nanotron(sources: dict[str, str]) -> dict[str, Keys]:
    keys = Code(sources).fields("Config")
    # Its loader turns text into enums by hooks of its own, and each model may bring its own class.
    shown = {key: {"<section>", "<list>"} & takes | {"<any>"} for key, takes in keys.items()}
    return {
        "train": {key: takes for key, takes in shown.items() if ".model_config." not in key}
        | untyped(["model.model_config"])
    }


def zeroband(sources: dict[str, str]) -> dict[str, Keys]:
    return {"train": Code(sources).fields("Config")}
