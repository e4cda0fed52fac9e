"""How each framework reads its keys."""

import re
from collections.abc import Callable, Iterator

from preflight import Document, Machine, Run
from preflight.catalog.schemas import Schema, table
from preflight.core.document import Node
from preflight.core.fact import shared_by_rules
from preflight.core.keys import NotApplicableError
from preflight.core.machine import release
from preflight.core.records import replace
from preflight.dialects.hf import scripts
from preflight_rules.schema.parser import Fate, Parser
from preflight_rules.trainer_keys import lightning_version, reaches_lightning

_TRAINER = ("trainer", "seq2seq")
_TORCHRUN = (
    "nproc_per_node nnodes node_rank master_addr master_port standalone rdzv_endpoint rdzv_id rdzv_conf local_addr"
    " start_method redirects local_ranks_filter run_path"
)
_AXOLOTL_COMMAND = "config launcher accelerate cloud sweep num_processes main_process_port debug shard prompter"
_ONLY_TRL = ("dataset_text_field", "dataset_num_proc", "use_peft", "num_generations", "assistant_only_loss")
_BEFORE_LIGHTNING_TABLE = (
    "automatic_optimization checkpoint_callback distributed_backend enable_pl_optimizer flush_logs_every_n_steps"
    " log_gpu_memory prepare_data_per_node process_position progress_bar_refresh_rate reload_dataloaders_every_epoch"
    " stochastic_weight_avg terminate_on_nan truncated_bptt_steps weights_save_path weights_summary"
)
_STRICT_DEEPSPEED = "0.7"  # from which pydantic reads `zero_optimization`
_TORCHTITAN_EXTENSIONS = ("job.custom_config_module", "experimental.custom_args_module")
_OTHER_LLAMAFACTORY_PARSERS = ("USE_MCA", "USE_V1", "USE_MEGATRON_BRIDGE")


@shared_by_rules
def parsers(run: Run, machine: Machine) -> list[Parser]:
    found = [
        parser
        for framework, keys in run.configs.items()
        if framework in _READERS
        for parser in _READERS[framework](keys.document, run, machine)
    ]
    if not found:
        raise NotApplicableError
    return found


def _schema(machine: Machine, package: str, *scopes: str) -> Schema:
    return Schema(package, scopes or ("train",), machine.packages.get(package).get(""))


def _is_on(run: Run, variable: str) -> bool:
    fact = run.env.get(variable)
    return not fact.known or (fact.firm and fact.value not in ("0", "", None))


def _hf(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    program = run.job.program.get("")
    trainer = _schema(machine, "transformers", "trainer")
    if match := re.fullmatch(scripts.TRL_PROGRAMS, program):
        command = next(group for group in match.groups() if group in table("trl").scopes)
        own = _schema(machine, "trl", command)
        if own.keys:
            # The command hands what it does not know to the launcher, which refuses it. The script alone drops it.
            is_command = program.startswith("trl ")
            yield Parser(
                f"trl {command}",
                document.root,
                (own, trainer),
                "refused" if is_command else "ignored",
                also=["config", "env", "accelerate_config", *(_TORCHRUN.split() if is_command else ())],
                lent=(Schema("accelerate", ("launch",)),) if is_command else (),
                argparse=True,
            )
            return
    if document.has(*scripts.LOOP_KEYS) or "no_trainer" in program:
        return
    trl = _schema(machine, "trl", *table("trl").scopes)
    trainer = replace(trainer, scopes=_TRAINER)
    # A name that trl has dropped, such as `max_seq_length`, is as likely the script's own.
    schemas, lent = ((trainer, trl), ()) if document.has(*_ONLY_TRL) else ((trainer,), (replace(trl, version=""),))
    if scripts.is_swift(document, program):  # it keeps and converts old names
        schemas, lent = (replace(trainer, version=""),), ()
    yield Parser("the Trainer", document.root, schemas, "own", lent=lent, argparse=True)


def _llamafactory(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    if not document.has("model_name_or_path") and document.has("model"):  # v1 has other keys
        return
    program = run.job.program.get("")
    is_stock = re.fullmatch(r"|(llamafactory-cli|lmf|llamafactory\.cli) .*|.*(launcher|src/train)\.py", program)
    is_megatron = any("model_parallel_size" in key for key in document.root.children)
    fate: Fate = "ignored" if _is_on(run, "ALLOW_EXTRA_ARGS") else "refused"
    if not is_stock or is_megatron or any(_is_on(run, name) for name in _OTHER_LLAMAFACTORY_PARSERS):
        fate = "own"
    schemas = (_schema(machine, "llamafactory"), _schema(machine, "transformers", *_TRAINER))
    yield Parser("LLaMA-Factory", document.root, schemas, fate, argparse=document.format == "flags")


def _axolotl(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    listed = document.find("plugins")
    plugins = [str(item.value) for item in listed.value] if listed and isinstance(listed.value, list) else []
    shipped = [re.sub(r"axolotl\.integrations\.(\w+).*", r"plugin.\1", plugin) for plugin in plugins]
    trainer = _schema(machine, "transformers", "trainer")
    yield Parser(
        "Axolotl",
        document.root,
        (_schema(machine, "axolotl", "train", *shipped),),
        "ignored" if table("axolotl").scopes.issuperset(shipped) else "shared",
        also=_AXOLOTL_COMMAND.split(),
        borrowed={"optimizer": (trainer, "optim"), "lr_scheduler": (trainer, "lr_scheduler_type")},
        checks_files=True,
        may_be_fork=not table("axolotl").scopes.issuperset(shipped),
    )


def _accelerate(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    """Its file, and the flags of `accelerate launch`, which lie over it."""
    if (where := document.find("compute_environment")) and where.value == "AMAZON_SAGEMAKER":
        return
    children = document.root.children
    file = {key: node for key, node in children.items() if not node.spelling}
    flags = {key: node for key, node in children.items() if (node.spelling or "").startswith("--")}
    if file:
        yield Parser("accelerate", _with(document, file), (_schema(machine, "accelerate", "file"),), "refused")
    if flags:
        schema = _schema(machine, "accelerate", "launch")
        also = ("accelerate_config",)
        yield Parser("accelerate launch", _with(document, flags), (schema,), "refused", also=also, argparse=True)


def _deepspeed(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    schemas = (_schema(machine, "deepspeed"),)
    root, trainers = document.root, run.configs.get(run.dialect)
    if run.dialect != "deepspeed" and trainers and trainers.document.root is root:  # the rest is the trainer's
        root = _with(document, {key: node for key, node in root.children.items() if key == "zero_optimization"})
    # Autotuning takes a list of values to try for any key.
    is_tuned = document.has("autotuning")
    installed = schemas[0].version
    is_strict = not installed or release(installed) >= release(_STRICT_DEEPSPEED)
    yield Parser(
        "DeepSpeed",
        root,
        schemas,
        "shared",
        fate_in_sections="refused" if is_strict else "ignored",
        checks_files=is_strict and not is_tuned,
        refuses_from="" if installed or _needs_strict_deepspeed(document, run) else _STRICT_DEEPSPEED,
    )


def _needs_strict_deepspeed(document: Document, run: Run) -> bool:
    """Whether the framework, or a key of the file, is younger than that release."""
    if run.dialect in ("axolotl", "llamafactory") or run.job.program.get("").startswith(("trl ", "trl.", "swift ")):
        return True
    zero, rows = document.find("zero_optimization"), table("deepspeed").rows
    listed = (rows.get(f"zero_optimization.{name}") for name in (zero.children if zero else ()))
    return any(each and all(row.releases.start > 0 for row in each) for each in listed)


def _ultralytics(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    program = run.job.program.get("")
    is_stock = re.fullmatch(r"|(yolo|ultralytics) train", program) and not document.has("trainer")
    # A Python file often sits in an edited copy of the package, and an args.yaml may come from one.
    may_be_fork = not program or document.source.name.endswith(".py")
    fate: Fate = "refused" if is_stock else "own"
    schemas = (_schema(machine, "ultralytics"),)
    yield Parser("Ultralytics", document.root, schemas, fate, checks_files=True, may_be_fork=may_be_fork)


def _lightning(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    from preflight.dialects.lightning.layout import as_parsed

    root = as_parsed(document.root)
    if (trainer := root.at("trainer")) is None or trainer.at("class_path"):
        return
    target = trainer.at("_target_")
    schema = Schema("lightning", ("train",), lightning_version(document, machine))
    older = _BEFORE_LIGHTNING_TABLE.split() if release(schema.version) < (1, 9) else ()
    yield Parser(
        "Lightning's Trainer",
        _with(document, {"trainer": trainer}),
        (schema,),
        "refused" if reaches_lightning(document) else "own",
        also=[f"trainer.{key}" for key in ("callbacks+", "logger+", "plugins+", *older)],
        checks_files=target is None,  # Hydra hands values on as they are
        argparse=target is None,
        may_be_fork=True,  # the script may give a Trainer of its own
    )


def _litgpt(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    schemas = (_schema(machine, "litgpt"),)
    yield Parser("litgpt", document.root, schemas, "refused", also=("config",), checks_files=True, argparse=True)


def _torchtitan(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    if document.has("module"):  # from 0.3 the config is Python
        return
    schema = replace(_schema(machine, "torchtitan"), from_clone=True)
    if document.has(*_TORCHTITAN_EXTENSIONS):  # which may bring back keys that have moved out of it
        schema = replace(schema, version="")
    is_strict = release(schema.version) >= (0, 2)
    is_stock = re.fullmatch(r"|.*torchtitan[./]train(\.py)?", run.job.program.get(""))
    yield Parser("torchtitan", document.root, (schema,), "refused" if is_strict and is_stock else "own")


def _nanotron(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    """Its version does not follow its commits. A script may load the file into a class of its own."""
    if document.format != "flags":
        file = {key: node for key, node in document.root.children.items() if not node.spelling}
        yield Parser("nanotron", _with(document, file), (Schema("nanotron", ("train",)),), "refused", may_be_fork=True)


def _prime(document: Document, run: Run, machine: Machine) -> Iterator[Parser]:
    schemas = (Schema("zeroband", ("train",)),)
    yield Parser("Prime", document.root, schemas, "refused", checks_files=True, may_be_fork=True)


def _with(document: Document, children: dict[str, Node]) -> Node:
    return replace(document.root, value=children)


_READERS: dict[str, Callable[[Document, Run, Machine], Iterator[Parser]]] = {
    "hf": _hf,
    "llamafactory": _llamafactory,
    "axolotl": _axolotl,
    "accelerate": _accelerate,
    "deepspeed": _deepspeed,
    "ultralytics": _ultralytics,
    "lightning": _lightning,
    "litgpt": _litgpt,
    "torchtitan": _torchtitan,
    "nanotron": _nanotron,
    "prime": _prime,
}
