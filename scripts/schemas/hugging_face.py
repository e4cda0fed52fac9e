"""transformers and the frameworks around its Trainer. Each reader gives the keys of one release, by scope."""

import ast
import re

from classes import Code, Keys, keyword, name_of, option, texts, union, untyped

_TRL_COMMANDS = ("sft", "dpo", "grpo", "kto", "reward", "rloo")
_ACCELERATE_SECTIONS = ("deepspeed", "fsdp", "megatron_lm")


def _closed(takes: set[str]) -> set[str]:
    """Where `Enum | str` is only so that the member may be given by its value."""
    return takes - {"<str>"} | {"<checked>"}


def transformers(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    keys = code.fields("TrainingArguments")
    converted = r"self\.(\w+) = (?:\w+Strategy|SchedulerType|OptimizerNames)\(self\.\1\)"
    for key in re.findall(converted, sources["transformers/training_args.py"]):
        if key in keys:
            keys[key] = _closed(keys[key])
    seq2seq = code.fields("Seq2SeqTrainingArguments")
    return {"trainer": keys, "seq2seq": {key: takes for key, takes in seq2seq.items() if key not in keys}}


def trl(sources: dict[str, str]) -> dict[str, Keys]:
    """A scope for each command, and `other` for what only the rest of its trainers take."""
    code, scopes = Code(sources), {}
    for command in _TRL_COMMANDS:
        for node in code.walk(f"trl/scripts/{command}.py"):
            if isinstance(node, ast.Assign) and name_of(node.targets[0]) == "dataclass_types":
                scopes[command] = union(code.fields(name_of(each)) for each in ast.walk(node.value))
    taken = union(scopes.values())
    configs = union(code.fields(name) for name in code.classes if name.endswith(("Config", "ScriptArguments")))
    scopes["other"] = {key: takes for key, takes in configs.items() if key not in taken}
    # Its parser hands a section to the class as it is written.
    return {
        scope: {key: {"<any>"} if "<section>" in takes else takes for key, takes in keys.items() if "." not in key}
        for scope, keys in scopes.items()
    }


def llamafactory(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    lists = [value for name, value in code.assigned.items() if re.fullmatch(r"_TRAIN_\w*ARGS", name)]
    keys = union(code.fields(name_of(each)) for value in lists for each in ast.walk(value))
    templates = [*code.calls("register_template"), *code.calls("_register_template")]
    keys["template"] = {name for call in templates for name in texts(keyword(call, "name"))}
    for key in ("stage", "finetuning_type"):
        keys[key] = _closed(keys[key])
    return {"train": keys}


def axolotl(sources: dict[str, str]) -> dict[str, Keys]:
    """A scope for its own keys, and one for each plugin that it ships."""
    code = Code({path: text for path, text in sources.items() if "/integrations/" not in path})
    keys = code.fields("AxolotlInputConfig")
    # Validators see the file before the model does, and move some keys or rewrite their values.
    validators = "\n".join(text for path, text in sources.items() if "/schemas/" in path)
    for key in re.findall(r"""data(?:\.get\(|\.pop\(|\[)\s*"(\w+)\"""", validators):
        keys.setdefault(key, {"<any>"})
    for function in code.walk("/schemas/"):
        for decorator in getattr(function, "decorator_list", ()):
            if name_of(decorator) != "field_validator":
                continue
            names = [name for each in decorator.args for name in texts(each) if name in keys]
            if any(
                isinstance(node, ast.Raise) and name_of(node.exc) == "DeprecationWarning" for node in ast.walk(function)
            ):
                keys |= {name: {"<refused>"} for name in names if name in code.fields("DeprecatedParameters")}
            if texts(keyword(decorator, "mode")) == ["before"]:
                keys |= {name: keys[name] | {"<any>"} for name in names if keys[name] != {"<refused>"}}
    keys = {key: takes for key, takes in keys.items() if not key.startswith("fsdp_config.")} | untyped(["fsdp_config"])
    # Any text passes the model. What Axolotl does not build itself goes to the Trainer, with its own choices.
    own_schedules = re.findall(r'lr_scheduler (?:==|in) (\[.*?\]|\(.*?\)|"\w+")', "\n".join(sources.values()))
    keys["lr_scheduler"] = _closed(keys["lr_scheduler"] - {"<any>"} | set(re.findall(r"\w+", " ".join(own_schedules))))
    keys["optimizer"] = _closed(keys["optimizer"] - {"<any>"})

    scopes = {"train": keys}
    for plugin in sorted({path.split("/")[2] for path in sources if "/integrations/" in path and path.count("/") > 2}):
        own = Code({path: text for path, text in sources.items() if f"/integrations/{plugin}/" in path})
        named = [text.rpartition(".")[2] for each in own.functions("get_input_args") for text in texts(each)]
        scopes[f"plugin.{plugin}"] = untyped(key for name in named for key in own.fields(name) if "." not in key)
    return scopes


def accelerate(sources: dict[str, str]) -> dict[str, Keys]:
    code = Code(sources)
    calls = list(code.calls("add_argument", "commands/launch.py"))
    flags = union(map(option, calls))
    fields = code.fields("ClusterConfig")
    # Types are not checked, and these two are converted from an older layout.
    file = untyped([*fields, "fp16", "dynamo_backend"])
    file["distributed_type"] = _closed(fields["distributed_type"])
    file["mixed_precision"] = flags["mixed_precision"] | {"<anycase>"}
    for section in _ACCELERATE_SECTIONS:
        group = union(option(call) for call in calls if name_of(call.func.value) == f"{section}_args")
        file |= {f"{section}_config": {"<section>", "<dict>"}} | untyped(f"{section}_config.{key}" for key in group)
    return {"file": file, "launch": flags}
