"""From a model's name to its shape: a local folder, then the catalogue, then the size in the name."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from preflight.catalog import models
from preflight.core.fact import Fact, UnknownFactError, assume, derive
from preflight.core.run import Run
from preflight.estimate.workload import Picker, workload
from preflight.launch.job import Job
from preflight.resolve.model_config import read_model_config

_SHAPE_FACTS = ("model.layers", "model.hidden", "model.heads", "model.ffn", "model.vocab", "model.gated", "model.tied")


def resolve_model(run: Run, job: Job) -> None:
    model = run.model
    if known := models.find_model(model.base.get("")):
        _state_base(run, known)
    if model.name.known and not model.params.firm:
        _look_up(run, job)
    elif model.name.known and not model.layers.known:
        _look_up(run, job, only_if_sized=model.params.value)
    if not model.params.known:
        _count(run)
    if model.type.known:
        dropout = models.ATTENTION_DROPOUT.get(model.type.value, 0.0)
        run.sheet.fill("attention.dropout", assume(dropout, f"the usual one in {model.type} models"))
    if run.dialect == "hf":
        backend = "eager" if model.type.get("") in models.EAGER_BY_DEFAULT else "sdpa"
        run.sheet.fill("attention.backend", assume(backend, "the default of transformers for this model"))


def _state_base(run: Run, known: models.KnownModel) -> None:
    """The dialect or the user has said which model it is, whatever folder its weights are in."""
    found = asdict(known.shape) | {"type": known.type}
    if not (run.model.layers.known or run.model.hidden.known):
        found["params"] = known.params
    for fact, value in found.items():
        run.sheet.fill(f"model.{fact}", derive(lambda _, value=value: value, run.model.base))


def _look_up(run: Run, job: Job, only_if_sized: int | None = None) -> None:
    """`only_if_sized` is a size that the user has given: a namesake of another size is another model."""
    name = run.model.name
    own_shape = run.model.layers.known or run.model.hidden.known
    found = next(filter(None, (read_model_config(path) for path in _config_paths(name.value, job))), None)
    doubt = None
    if found is None and (known := models.find_model(name.value)):
        if only_if_sized and not 0.5 < known.params / only_if_sized < 2:
            return
        found = {f"model.{key}": value for key, value in asdict(known.shape).items()}
        found |= {"model.base": known.hub_id, "model.type": known.type}
        found |= {} if own_shape else {"model.params": known.params}
        if name.value.rpartition("/")[0].lower() != known.hub_id.partition("/")[0].lower():
            doubt = f"its name is like {known.hub_id}"
    for fact, value in (found or {}).items():
        looked_up = derive(lambda _, value=value: value, name)
        run.sheet.fill(fact, looked_up.assumed(doubt) if doubt else looked_up)
    bits = (found or {}).get("model.quantized_bits") or models.bits_in_name(name.value)
    if isinstance(bits, int) and not run.model.quantized_bits.get(None):
        run.model.quantized_bits = derive(lambda _: bits, name)
    if found is None and not own_shape and (size := models.size_in_name(name.value)):
        run.sheet.fill("model.params", derive(lambda _: size, name).assumed("a rough guess from the size in its name"))


def _config_paths(name: str, job: Job) -> Iterator[Path]:
    """The job's folder, then the naming file's folder and its parents."""
    folders = [Path(), *(Path(job.config.source.name).absolute().parents if job.config else ())]
    with suppress(ValueError):  # a name that no path can hold
        paths = (folder / os.path.expanduser(name) / "config.json" for folder in folders)
        yield from (path for path in paths if os.path.isfile(path))


def _count(run: Run) -> None:
    try:
        params = workload(run, Picker("likely")).params
    except UnknownFactError:
        name = run.model.name
        if name.known:
            run.model.params = Fact.unknown(reason=f"the model `{name}` is not one that preflight knows")
        return
    counted = derive(lambda *_: params, run.model.hidden, run.model.layers)
    open_facts = [name for name in _SHAPE_FACTS if not run.sheet[name].firm]
    run.model.params = (
        counted.assumed(f"counted with usual values for {', '.join(open_facts)}") if open_facts else counted
    )
