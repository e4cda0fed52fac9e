"""From a model's name to its shape: a local folder, the Hugging Face cache, the catalogue, the size in the name."""

import re
from typing import Any

from preflight.catalog import models
from preflight.catalog.architectures import find_architecture
from preflight.catalog.model_names import method_in_name
from preflight.core.fact import Fact, UnknownFactError, assume, derive
from preflight.core.run import ON_THE_TRAINER, Run
from preflight.estimate.dimensions import pick_model
from preflight.estimate.picker import Picker
from preflight.launch.job import Job
from preflight.resolve.model_config import ModelConfig, adapter_base, read_model_config
from preflight.resolve.model_folders import model_folders

_SHAPE_FACTS = ("model.layers", "model.hidden", "model.heads", "model.ffn", "model.vocab", "model.gated", "model.tied")
_NAMES_CONFIG = r"(model|hf)_(config|cfg)(_(file|path|name|json|name_or_path))?|config_name(_or_path)?"
_ADDS_A_HEAD = "backbone|encoder|hidden_dim|hidden_size|proj_dim"
_MOST_ADAPTERS = 4  # stacked on one another; more is a loop


def resolve_model(run: Run, job: Job) -> None:
    model = run.model
    if not model.transformer.get(True):
        return
    own_shape = model.layers.known or model.hidden.known
    if known := models.find_model(model.base.get("")):  # stated, so it holds whatever folder the weights are in
        _state(run, _catalogue_facts(known, with_size=not own_shape), model.base)
    if model.name.known:
        _look_up(run, job, own_shape=own_shape)
    if not model.transformer.get(True):
        return
    if not (model.layers.known or model.params.firm) and run.dialect in ("generic", "hf"):
        _look_up_config(run, job)
    if not model.params.known:
        _count(run)
    if model.type.known:
        dropout = models.ATTENTION_DROPOUT.get(model.type.value, 0.0)
        run.sheet.fill("attention.dropout", assume(dropout, f"the usual one in {model.type} models"))
    if run.dialect == "hf":
        backend = "eager" if model.type.get("") in models.EAGER_BY_DEFAULT else "sdpa"
        run.sheet.fill("attention.backend", assume(backend, "the default of transformers for this model"))


def _look_up(run: Run, job: Job, *, own_shape: bool) -> None:
    model = run.model
    name, config = _on_disk(model.name, job)
    bits = config.bits if config else models.bits_in_name(name)  # a config.json outranks what its folder is called
    if bits and not model.quantized_bits.get(None):
        model.quantized_bits = derive(lambda _: bits, model.name)
    if run.dialect in ON_THE_TRAINER or (run.dialect == "generic" and not own_shape):
        _state_traits(run, name, config)
    if model.params.firm and model.layers.known:
        return
    known = models.find_model(name)
    if _state_other(run, name, config, is_listed=known is not None, own_shape=own_shape):
        return
    if config and config.facts:
        _state(run, config.facts, model.name, config.doubt)
        if known and _agree(config, known):  # the catalogue has the exact count, and what the file leaves to defaults
            _state(run, _catalogue_facts(known, with_size=not own_shape), model.name)
    elif known:
        # A namesake of another size than the one that the user has given is another model.
        if not model.params.firm or 0.5 < known.params / model.params.value < 2:
            doubt = "" if _is_certain(run, known, own_shape=own_shape) else f"its name is like {known.hub_id}"
            _state(run, _catalogue_facts(known, with_size=not own_shape), model.name, doubt)
    elif not own_shape and (size := models.size_in_name(name)):
        _state(run, {"model.params": size}, model.name, "a rough guess from the size in its name")
    if models.is_classic(name) and not own_shape:
        _state(run, {"model.pretrained": True}, model.name, "the file names a published model")


def _state_other(run: Run, name: str, config: ModelConfig | None, *, is_listed: bool, own_shape: bool) -> bool:
    """Whether it is a model of images or sound, to which no formula or limit for tokens applies."""
    model = run.model
    if model.transformer.known or model.params.firm or (config and config.facts):
        return False
    listed = None if is_listed else models.find_other(name)
    if not (domain := config.domain if config and config.domain else listed[0] if listed else ""):
        return False
    article = "an" if domain[0] == "i" else "a"
    _state(run, {"model.transformer": False}, model.name, f"`{model.name}` is taken to be {article} {domain} model")
    keys = run.configs.get(run.dialect)
    if listed and listed[1] and not (own_shape or (keys and keys.document.named(_ADDS_A_HEAD))):
        _state(run, {"model.params": listed[1]}, model.name, "that of the published model, with its own head")
    return True


def _look_up_config(run: Run, job: Job) -> None:
    if not run.keys(run.dialect).document.named(_NAMES_CONFIG):
        return
    from preflight.resolve.named_config import named_config

    if found := named_config(run, job, _NAMES_CONFIG):
        name, config = found
        doubt = "" if "model.type" in config.facts else f"{name.spelling} is taken to be a transformer's config"
        _state(run, config.facts, name, config.doubt or doubt)


def _state_traits(run: Run, name: str, config: ModelConfig | None) -> None:
    """What transformers will build from this name."""
    evidence = run.model.name
    if run.dialect == "generic":
        evidence = evidence.assumed("the trainer may build the model with code of its own")
    if config:
        listed = find_architecture(str(config.traits.get("model.architecture")))
        is_replaced = config.own_code and listed is not None and listed.since is not None
        _state(run, config.traits, evidence, "the model's folder has code of its own" if is_replaced else "")
        return
    doubt = "" if models.is_published(name) else "going by the model's name"
    traits: dict[str, object] = {"model.prequantized": method_in_name(name)}
    if family := models.find_family(name):
        traits |= {"model.architecture": family.type, "model.positions": family.positions}
        traits["model.chat_format"] = family.chat_format
    elif known := models.find_model(name):
        traits["model.architecture"] = known.type
    _state(run, {fact: value for fact, value in traits.items() if value}, evidence, doubt)


def _on_disk(written: Fact[str], job: Job) -> tuple[str, ModelConfig | None]:
    """The name of the model that holds the weights, which for an adapter is its base, and that model's config."""
    name = written.value
    for _ in range(_MOST_ADAPTERS):
        for folder in model_folders(name, written.span, job):
            if config := read_model_config(folder):
                return name, config
            if base := adapter_base(folder):
                name = base
                break
        else:
            break
    return name, None


def _is_certain(run: Run, known: models.KnownModel, *, own_shape: bool) -> bool:
    """In a home-grown trainer, `model: gpt2` may as well name an architecture of any size."""
    name = run.model.name
    if "/" in name.value:
        return known.certain
    names_weights = run.dialect != "generic" or bool(re.search("path|pretrained|hf", name.key or ""))
    return known.certain and names_weights and not own_shape


def _agree(config: ModelConfig, known: models.KnownModel) -> bool:
    listed = _catalogue_facts(known, with_size=False)
    compared = (*_SHAPE_FACTS, "model.kv_heads", "model.experts")
    return all(config.facts.get(fact, listed[fact]) == listed[fact] for fact in compared)


def _catalogue_facts(known: models.KnownModel, *, with_size: bool) -> dict[str, object]:
    facts = vars(known.shape) | {"base": known.hub_id, "type": known.type}
    if with_size:
        facts["params"] = known.params
    return {f"model.{field}": value for field, value in facts.items()}


def _state(run: Run, facts: dict[str, object], evidence: Fact[Any], doubt: str = "") -> None:
    for name, value in facts.items():
        fact = derive(lambda _, value=value: value, evidence)
        run.sheet.fill(name, fact.assumed(doubt) if doubt else fact)


def _count(run: Run) -> None:
    try:
        _, params = pick_model(run, Picker("likely"))
    except UnknownFactError:
        if run.model.name.known:
            run.model.params = Fact.unknown(
                reason=f"the model `{run.model.name}` is not one that preflight knows, so its memory is not checked: "
                "--set model.params=COUNT or --set model.base=HUB_ID settles it"
            )
        return
    counted = derive(lambda *_: params, run.model.hidden, run.model.layers)
    open_facts = [name for name in _SHAPE_FACTS if not run.sheet[name].firm]
    if open_facts and counted.firm:
        counted = counted.assumed(f"counted with usual values for {', '.join(open_facts)}")
    run.model.params = counted
