"""From facts, some of them unknown or assumed, to the concrete run that each bound stands for."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from preflight.catalog.shape import Shape
from preflight.core.fact import Fact, UnknownFactError
from preflight.core.run import Run
from preflight.core.units import show

T = TypeVar("T")
Bound = Literal["low", "likely", "high"]

# Modules that LoRA adapts when none are named, in most of PEFT's architectures; and all of a Llama layer's.
USUAL_TARGETS = ("q_proj", "v_proj")
ALL_TARGETS = ("all-linear",)
ANY_CLUSTER = 2**20  # GPUs


@dataclass(frozen=True)
class Workload:
    """One device's work, with nothing left open."""

    device: str
    shape: Shape
    params: int
    rows: int
    length: int
    accumulates: bool
    compute: str
    weights: str
    master: bool
    quantized_bits: int | None
    lora_rank: int | None
    lora_targets: tuple[str, ...]
    adapters: str
    frozen: bool
    optimizer: str
    fused: bool
    paged: bool
    in_backward: bool
    attention: str
    dropout: float
    checkpointing: bool
    recomputed: float
    activation_offload: bool
    chunked_loss: bool
    reference_model: bool
    teacher_params: int
    offload: bool
    gpus: int
    sharding: str
    shard_group: int
    model_split: int
    context: int
    expert: int


@dataclass(eq=False)
class Picker:
    """Picks a value for each fact. The lower bound trusts firm facts alone; the others take assumed ones too."""

    bound: Bound
    most_gpus: int = ANY_CLUSTER
    inputs: list[Fact[Any]] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # unknown, and without any upper limit

    def trusts(self, fact: Fact[Any]) -> bool:
        return fact.firm or (fact.known and self.bound != "low")

    def pick(self, fact: Fact[T], low: T, likely: T, high: T) -> T:
        if self.trusts(fact):
            self.inputs.append(fact)
            return fact.value
        self.guesses.append(f"{fact.name} is unknown: {show(likely)} is taken")
        return {"low": low, "likely": likely, "high": high}[self.bound]

    def option(self, fact: Fact[T], absent: T, leanest: T) -> T:
        """For a feature that few frameworks have. Where no dialect has looked for it, it is absent."""
        if fact.known or fact.span or fact.reason:
            return self.pick(fact, leanest, absent, absent)
        return absent

    def need(self, fact: Fact[int]) -> int:
        if self.trusts(fact):
            self.inputs.append(fact)
            return fact.value
        self.missing.append(fact.name)
        return 1


def workload(run: Run, picker: Picker) -> Workload:
    """Raises UnknownFactError when not even the model's size is known."""
    pick, option = picker.pick, picker.option
    shape, params = _model(run, picker)
    gpus = pick(run.parallel.gpus, picker.most_gpus, 1, 1)
    accumulation = pick(run.batch.accumulation, 1, 1, 2)
    rows, length = _batch(run, picker, gpus)
    lora_rank = pick(run.lora.rank, 1, None, None)
    bits = pick(run.model.quantized_bits, 4, None, None)
    weights = pick(run.precision.weights, "bf16", "fp32", "fp32")
    if bits and picker.bound == "high":  # prepare_model_for_kbit_training upcasts all that is not quantised
        weights = "fp32"
    several = gpus > 1
    model_split = min(gpus, pick(run.parallel.model_split, gpus, 1, 1)) if several else 1
    shard_group = option(run.parallel.shard_group, gpus // option(run.parallel.replicate, 1, 1), gpus)
    return Workload(
        device=run.hardware.device.get("cuda"),
        shape=shape,
        params=params,
        rows=rows * (2 if pick(run.batch.paired, False, False, True) else 1),
        length=length,
        accumulates=accumulation > 1,
        compute=pick(run.precision.compute, "bf16", "fp32", "fp32"),
        weights=weights,
        master=pick(run.precision.master, False, False, True),
        quantized_bits=bits,
        lora_rank=lora_rank,
        lora_targets=pick(run.lora.targets, USUAL_TARGETS, USUAL_TARGETS, ALL_TARGETS) if lora_rank else (),
        adapters=option(run.precision.adapters, "fp32", "bf16"),  # PEFT keeps them in fp32
        frozen=pick(run.model.frozen, True, False, False),
        optimizer=pick(run.optim.name, "sgd", "adamw", "adamw"),
        fused=pick(run.optim.fused, True, False, False),
        paged=picker.bound == "low" and run.optim.paged.get(False),  # it stays on the device while there is room
        in_backward=option(run.optim.in_backward, False, True),
        attention=pick(run.attention.backend, "flash", "sdpa", "sdpa"),
        dropout=run.attention.dropout.value if picker.trusts(run.attention.dropout) else 0,
        checkpointing=pick(run.memory.checkpointing, True, False, False),
        recomputed=option(run.memory.recomputed, 1.0, 1.0),
        activation_offload=option(run.memory.activation_offload, False, True),
        chunked_loss=pick(run.memory.chunked_loss, True, False, False),
        reference_model=pick(run.memory.reference_model, False, False, True),
        teacher_params=option(run.memory.teacher_params, 0, 0),
        offload=pick(run.memory.offload, True, False, False),
        gpus=gpus,
        sharding=pick(run.parallel.sharding, "full", "none", "none") if several else "none",
        shard_group=max(model_split, min(gpus, shard_group)),
        model_split=model_split,
        context=min(model_split, option(run.parallel.context, 1, 1)),
        expert=min(gpus, option(run.parallel.expert, 1, gpus)),
    )


def _model(run: Run, picker: Picker) -> tuple[Shape, int]:
    model, pick = run.model, picker.pick
    if not (model.layers.known and model.hidden.known):
        if not model.params.known:
            raise UnknownFactError("model.params")
        picker.inputs.append(model.params)
        picker.guesses.append("the model's shape is unknown: a usual one for its size is taken")
        return _usual_shape(model.params.value, picker.bound), model.params.value
    picker.inputs += [model.layers, model.hidden]
    hidden = model.hidden.value
    heads = model.heads.get(max(1, hidden // 128))
    shape = Shape(
        layers=model.layers.value,
        hidden=hidden,
        heads=heads,
        kv_heads=model.kv_heads.get(heads),
        head_dim=model.head_dim.get(max(1, hidden // heads)),
        ffn=pick(model.ffn, 2 * hidden, 4 * hidden, 4 * hidden),
        vocab=pick(model.vocab, 1, 32_000, 50_304),
        gated=pick(model.gated, False, False, model.ffn.known),
        tied=pick(model.tied, True, True, False),
        kind=model.kind.get("decoder"),
        decoder_layers=model.decoder_layers.get(0),
        experts=model.experts.get(0),
        active_experts=model.active_experts.get(min(1, model.experts.get(0))),
    )
    if picker.trusts(model.params):
        picker.inputs.append(model.params)
        return shape, model.params.value
    return shape, shape.params


def _usual_shape(params: int, bound: Bound) -> Shape:
    """A Llama-like model is about 128 times as wide as it is deep, with 12 x width² weights in a layer."""
    layers = max(1, round((params / (12 * 128**2)) ** (1 / 3)))
    if bound == "low":  # the size may be in experts or embeddings, which add no activations
        return Shape(layers, 1, 1, 1, 1, 1, 1)
    hidden = 128 * layers
    return Shape(layers, hidden, layers, layers, 128, hidden * 8 // 3, 32_000 if bound == "likely" else 152_000)


def _batch(run: Run, picker: Picker, gpus: int) -> tuple[int, int]:
    """Rows and length of the largest forward pass."""
    batch, data = run.batch, run.data
    if picker.trusts(batch.token_budget) and (budget := batch.token_budget.value):
        picker.inputs.append(batch.token_budget)
        length = min(budget, picker.pick(data.seq_len, 1, 512, 2048))
        # A budget is filled, but perhaps only ever with short rows.
        return (budget, 1) if picker.bound == "low" else (budget // length, length)
    length = picker.need(data.seq_len)
    if picker.bound == "low" and not (data.varying.firm and not data.varying.value):
        length = 1  # it is only a cap
    if batch.micro.known or not batch.size.known:
        return picker.need(batch.micro), length
    rows = picker.need(batch.size)
    picker.guesses.append(f"{batch.size.spelling} is taken to be the rows of one forward pass on one device")
    if picker.bound == "low":
        rows = math.ceil(rows / gpus / picker.pick(batch.accumulation, rows, 1, 1))
    return rows, length
