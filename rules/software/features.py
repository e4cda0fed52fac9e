"""The options that need a package or a kind of GPU, in each framework's spelling."""

import re
from collections.abc import Callable, Iterator, Set
from functools import lru_cache
from typing import Any

from preflight import Fact, Run
from preflight.core.document import Node
from preflight.core.fact import shared_by_rules
from preflight.core.keys import node_fact
from preflight.core.matching import Names, name_pattern
from preflight.core.records import dataclass
from preflight.core.run import ON_THE_TRAINER
from preflight_rules.environment import is_on
from preflight_rules.trainer_keys import glance


@dataclass(frozen=True)
class Feature:
    title: str
    packages: str = ""  # the first is advised, and the others can take its place
    capability: tuple[int, int] | None = None  # the least, on NVIDIA
    needs_cuda: bool = False


FLASH_2 = Feature("FlashAttention 2", "flash-attn", (8, 0), needs_cuda=True)
FLASH_3 = Feature("FlashAttention 3", "flash-attn-3 flashattn-hopper", (8, 0), needs_cuda=True)
FLASH_4 = Feature("FlashAttention 4", "flash-attn-4", (9, 0), needs_cuda=True)
HUB_FLASH = Feature("a FlashAttention kernel from the Hub", "kernels", (8, 0))
FLASH = (FLASH_2, FLASH_3, FLASH_4)
FLEX = Feature("FlexAttention", "", (7, 0))
COMPILE = Feature(
    "torch.compile on a GPU", "triton triton-windows pytorch-triton pytorch-triton-rocm triton-rocm", (7, 0)
)
LIGER = Feature("Liger", "liger-kernel liger-kernel-nightly", (7, 0), needs_cuda=True)
UNSLOTH = Feature("Unsloth", "unsloth", (7, 0))
TF32 = Feature("TF32", "", (8, 0), needs_cuda=True)
FP8 = Feature("fp8", "", (8, 9), needs_cuda=True)
QUANTIZED = Feature("quantisation by bitsandbytes", "bitsandbytes")
BNB_OPTIMIZER = Feature("an optimizer of bitsandbytes", "bitsandbytes")
DEEPSPEED = Feature("DeepSpeed", "deepspeed deeperspeed")
APEX = Feature("Apex", "apex", needs_cuda=True)
XFORMERS = Feature("xFormers", "xformers", needs_cuda=True)
PEFT = Feature("LoRA", "peft")
ACCELERATE = Feature("the Trainer", "accelerate accelerate-kt")


@dataclass(frozen=True)
class Spelling:
    feature: Feature
    key: str  # a pattern for the end of the dotted key
    value: str = "true|1|yes"  # a pattern for its value, or for an item of its list
    obeyed_by: tuple[str, ...] = ON_THE_TRAINER  # these fail without it; others may fall back
    only: bool = False  # whether the key means nothing elsewhere


@dataclass(frozen=True, eq=False)
class Use:
    feature: Feature
    fact: Fact[Any]
    certain: bool  # whether the run fails where the feature cannot work


_OPTIMIZER = r"optim|optimizer(_name|_type|\.(_component_|_target_|class_path|name|type))?"
_LOGGER = r"report_to|(metric_)?logger(_name|(\.\w+)?\.(class_path|_target_|_component_))?"
_LOGGING = (*ON_THE_TRAINER, "lightning", "litgpt", "torchtune")
_COMPILING = (*ON_THE_TRAINER, "torchtune", "torchtitan", "prime", "generic")
_BNB_OPTIMIZERS = r"bitsandbytes\..*|bnb\..*|paged_?\w+|(adamw?|lion|ademamix|rmsprop)(_bnb)?_?8bit|\w+_bnb(_32bit)?"


def _trainer_optimizer(title: str, package: str, value: str) -> Spelling:
    return Spelling(Feature(title, package), "optim|optimizer", value, only=True)


def _logger(title: str, packages: str, word: str) -> Spelling:
    return Spelling(Feature(f"logging to {title}", packages), _LOGGER, rf"(.*\.)?{word}(logger)?", _LOGGING)


SPELLINGS = (
    Spelling(COMPILE, r"(use_)?torch_compile|compile(_model|\.enable|\.model)?", obeyed_by=_COMPILING),
    Spelling(LIGER, r"(use|enable)_liger(_kernel)?"),
    Spelling(LIGER, "plugins", r".*\.ligerplugin", ("axolotl",), only=True),
    Spelling(UNSLOTH, "use_unsloth"),
    Spelling(TF32, "tf32", only=True),
    Spelling(FP8, r"converters", r".*(float8|\bmx).*", ("torchtitan",)),
    Spelling(FP8, r"(use_|enable_)?(fp8|float8)(_training|_linear)?", obeyed_by=()),
    Spelling(FP8, r"(mixed_)?precision", r"(amp_)?fp8|transformer-engine.*", ()),
    Spelling(FP8, r"fp8_format", "e4m3|hybrid", ()),
    Spelling(QUANTIZED, r"load_in_[48]bit", obeyed_by=(*ON_THE_TRAINER, "generic")),
    Spelling(QUANTIZED, "quantize", r"bnb\..*", ("litgpt",)),
    Spelling(BNB_OPTIMIZER, _OPTIMIZER, _BNB_OPTIMIZERS, (*ON_THE_TRAINER, "torchtune", "litgpt")),
    Spelling(BNB_OPTIMIZER, "use_8bit_adam", obeyed_by=("hf", "generic")),
    Spelling(DEEPSPEED, "deepspeed", r".*\.json|zero\d.*"),
    Spelling(DEEPSPEED, r"distributed_type|strategy(\.class_path)?", ".*deepspeed.*", ("accelerate", "lightning")),
    Spelling(DEEPSPEED, "use_deepspeed", obeyed_by=("accelerate",)),
    Spelling(APEX, "optim|optimizer|half_precision_backend", "adamw_apex_fused|apex", only=True),
    Spelling(XFORMERS, "xformers_attention|enable_xformers_memory_efficient_attention"),
    Spelling(PEFT, "use_peft"),
    Spelling(Feature("generation by vLLM", "vllm"), "use_vllm"),
    Spelling(Feature("GaLore", "galore-torch"), "use_galore", only=True),
    _trainer_optimizer("GaLore", "galore-torch", "galore_.*"),
    _trainer_optimizer("APOLLO", "apollo-torch", "apollo_.*"),
    _trainer_optimizer("LOMO", "lomo-optim", "(ada)?lomo"),
    _trainer_optimizer("a schedule-free optimizer", "schedulefree", "schedule_free_.*"),
    _trainer_optimizer("an optimizer of torchao", "torchao", r"adamw_torch_[48]bit|ao_adamw_\w+"),
    _logger("Weights & Biases", "wandb", "wandb"),
    _logger("TensorBoard", "tensorboard tensorboardx tb-nightly", "tensorboard"),
    _logger("MLflow", "mlflow mlflow-skinny", "mlflow"),
    _logger("Comet", "comet-ml", "comet(_ml)?"),
    _logger("ClearML", "clearml", "clearml"),
    _logger("SwanLab", "swanlab", "swanlab"),
    _logger("Trackio", "trackio", "trackio"),
)
_ANY_KEY = "|".join(dict.fromkeys(row.key for row in SPELLINGS))
# Sections of a home-grown config that describe something other than the training itself.
_ELSEWHERE = ("eval", "infer", "export", "rollout", "vllm", "generat", "serv")


@shared_by_rules
def uses(run: Run) -> list[Use]:
    """Each feature once, with the surest sign of it."""
    found: dict[Feature, Use] = {}
    for use in sorted([*_by_facts(run), *_by_keys(run)], key=lambda use: not use.certain):
        found.setdefault(use.feature, use)
    if FP8 in found and _is_written(run, r"(.*\.)?emulate", "true"):
        del found[FP8]
    if COMPILE in found and _is_not_compiled(run):
        del found[COMPILE]
    return list(found.values())


def _is_not_compiled(run: Run) -> bool:
    switched_off = any(is_on(run.env, name) for name in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"))
    return switched_off or _is_written(run, r".*(compile|dynamo)[._]backend", "(aot_)?eager|cudagraphs")


def _by_facts(run: Run) -> Iterator[Use]:
    backend = run.attention.backend
    if backend.firm and backend.value == "flash":
        yield from _flash(run, backend)
    elif backend.firm and backend.value == "flex":
        yield Use(FLEX, backend, certain=run.dialect != "generic")
    if run.dialect in ON_THE_TRAINER and glance(run.config.trainer, True):
        yield Use(ACCELERATE, run.model.name, certain=run.dialect != "hf" or run.job.program.known)
        if run.lora.rank.firm and run.lora.rank.value:
            yield Use(PEFT, run.lora.rank, certain=run.dialect != "hf")
    bits = run.model.quantized_bits
    by_default = run.dialect == "llamafactory" and not _is_written(run, "quantization_method", "(?!bnb|bitsandbytes).*")
    if by_default and bits.firm and bits.value:
        yield Use(QUANTIZED, bits, certain=True)
    if run.job.launcher.get("") == "deepspeed":
        yield Use(DEEPSPEED, run.job.launcher, certain=True)


def _flash(run: Run, backend: Fact[str]) -> Iterator[Use]:
    """In a home-grown trainer, `flash` often means SDPA's own kernel, which falls back by itself."""
    text = backend.span.text.lower() if backend.span else ""
    if "/" in text:
        yield from [Use(HUB_FLASH, backend, certain=True)] if re.search(r"flash-attn[23]?\b", text) else []
        return
    version = re.search(r"(?:flash_attention_|fa)([234])", text)
    is_known_to_call = run.dialect in ("axolotl", "llamafactory", "nanotron", "prime")
    is_known_to_call |= run.job.program.get("").startswith("swift ")
    is_certain = is_known_to_call or "flash_attention_" in text or backend.key == "use_flash_attention_2"
    yield Use(FLASH[int(version[1]) - 2] if version else FLASH_2, backend, is_certain)


def _by_keys(run: Run) -> Iterator[Use]:
    has_own_loop = "no_trainer" in run.job.program.get("") or not glance(run.config.trainer, True)
    for framework, key, node in _leaves(run, _ANY_KEY, Names.ending):
        for row in _spellings_of(key):
            is_obeyed = framework in row.obeyed_by and not (framework == "hf" and has_own_loop)
            if (is_obeyed or not row.only) and _holds(node, row.value):
                yield Use(row.feature, node_fact(key, node, str), is_obeyed)


@lru_cache(maxsize=1024)
def _spellings_of(key: str) -> list[Spelling]:
    return [row for row in SPELLINGS if name_pattern(row.key).ends(key)]


def written(run: Run, key: str, value: str) -> Fact[str] | None:
    """The first key that matches, with a value that matches. Both are patterns."""
    return next((node_fact(dotted, node, str) for _, dotted, node in _leaves(run, key) if _holds(node, value)), None)


def _is_written(run: Run, key: str, value: str) -> bool:
    return written(run, key, value) is not None


def _leaves(
    run: Run, pattern: str, find: Callable[[Names, str], Set[str]] = Names.matching
) -> Iterator[tuple[str, str, Node]]:
    for framework, keys in run.configs.items():
        found = find(keys.document.leaf_keys, pattern)
        for key, node in keys.document.leaves if found else ():
            if key in found and not any(map(key.rpartition(".")[0].__contains__, _ELSEWHERE)):
                yield framework, key, node


def _holds(node: Node, pattern: str) -> bool:
    items = node.value if isinstance(node.value, list) else [node]
    values = ((item.at("class_path") or item).value for item in items)
    return any(isinstance(each, str | int) and name_pattern(pattern).matches(str(each).lower()) for each in values)
