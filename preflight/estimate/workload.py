"""From facts, some of them unknown or assumed, to the concrete run that each bound stands for."""

from typing import TYPE_CHECKING

from preflight.catalog.shape import Shape
from preflight.core.fact import UnknownFactError
from preflight.core.machine import Packages
from preflight.core.records import dataclass
from preflight.core.run import ON_THE_TRAINER, Run
from preflight.estimate.architectures import Architecture, architecture
from preflight.estimate.codebases import CODEBASES, Codebase
from preflight.estimate.dimensions import pick_batch, pick_model
from preflight.estimate.picker import ANY_CLUSTER, Picker

if TYPE_CHECKING:
    from preflight.estimate.optimizers import Other

__all__ = ["ALL_TARGETS", "ANY_CLUSTER", "BYTES", "USUAL_TARGETS", "Picker", "Workload", "other_optimizer", "workload"]

BYTES = {"fp32": 4, "bf16": 2, "fp16": 2}
# Modules that LoRA adapts when none are named, in most of PEFT's architectures; and all of a Llama layer's.
USUAL_TARGETS = ("q_proj", "v_proj")
ALL_TARGETS = ("all-linear",)
_OPTIMIZER_SWITCHES = (
    "use_galore|use_q_galore|use_apollo|use_badam|use_lomo|use_adam_mini"
    "|galore_layerwise|galore_per_layer|apollo_layerwise"
)


@dataclass(frozen=True)
class Workload:
    """One device's work, with nothing left open. Most fields are facts of the same name."""

    device: str
    codebase: Codebase
    architecture: Architecture
    shape: Shape
    params: int
    rows: int
    length: int
    target_length: int  # of the rows that the loss is taken on; it differs from `length` only after an encoder
    predicts_tokens: bool
    accumulates: bool
    compute: str
    weights: str
    autocast: bool
    master: bool
    quantized_bits: int | None
    nested_scales: bool
    pins_inputs: bool  # each 4-bit layer holds on to its input
    lora_rank: int | None
    lora_targets: tuple[str, ...]
    lora_dropout: bool
    adapts_experts: bool
    adapters: str
    frozen: bool
    optimizer: str
    other_state: tuple[int, float] | None  # of an `other` optimizer, where it is modelled
    momentum: bool  # of SGD
    fused: bool
    foreach: bool
    paged: bool
    in_backward: bool
    attention: str
    dropout: float
    compiled: bool
    compiled_loss: bool
    checkpointing: bool
    recomputed: float
    by_operator: bool
    activation_offload: bool
    chunked_loss: bool
    reference_model: bool
    teacher_params: int
    offload: bool
    weight_offload: bool
    gpus: int
    engine: str
    sharding: str
    shard_group: int
    shards_embeddings: bool
    defers_reduction: bool
    model_split: int
    pipeline: int
    in_flight: int  # forward passes that the first stage of a pipeline holds at once
    context: int
    expert: int

    @property
    def tensor(self) -> float:
        return max(1, self.model_split / self.pipeline / self.context)

    @property
    def fsdp(self) -> bool:
        return self.engine in ("fsdp1", "fsdp2")

    @property
    def size(self) -> int:
        """The bytes of a number in a matrix product."""
        return BYTES[self.compute]

    @property
    def stream_size(self) -> int:
        """Under autocast the residual stream stays in the weights' type. FSDP casts the weights themselves."""
        return self.size if self.fsdp else max(self.size, BYTES[self.weights])

    @property
    def trains_base(self) -> bool:
        return not (self.lora_rank or self.frozen or self.quantized_bits)


def workload(run: Run, picker: Picker, packages: Packages | None = None) -> Workload:
    """Raises UnknownFactError when not even the model's size is known, or it is no transformer."""
    if not run.model.transformer.get(True):
        raise UnknownFactError("model.transformer")
    pick, option, by_bound, parallel, memory = picker.pick, picker.option, picker.by_bound, run.parallel, run.memory
    packages = packages or Packages()
    shape, params = pick_model(run, picker)
    gpus = pick(parallel.gpus, picker.most_gpus, 1, 1)
    accumulation = pick(run.batch.accumulation, 1, 1, 2)
    rows, length = pick_batch(run, picker, gpus)
    lora_rank = pick(run.lora.rank, 1, None, None)
    bits = pick(run.model.quantized_bits, 4, None, None)
    sharding = pick(parallel.sharding, "full", "none", "none") if gpus > 1 else "none"
    other = other_optimizer(run)
    drops_gradients = other is not None and other.drops_gradients
    if other and other.saves_memory and not run.precision.weights.firm and run.precision.compute.get("fp32") != "fp32":
        weights = run.precision.compute.value
        picker.guesses.append(f"the weights are taken to be in {weights}, as is usual with this optimizer")
    else:
        weights = pick(run.precision.weights, "bf16", "fp32", "fp32")
    if bits and weights != "fp32" and sharding != "full" and _upcasts_around_quantized(run, picker, packages):
        picker.guesses.append("what is not quantised is taken to be in fp32, as PEFT's k-bit preparation leaves it")
        weights = "fp32"
    model_split = min(gpus, pick(parallel.model_split, gpus, 1, 1)) if gpus > 1 else 1
    pipeline = min(model_split, option(parallel.pipeline, 1, 1))
    # Beside full sharding, the split that saves most is that of the rows' length.
    splits_rows = picker.bound == "low" and sharding == "full" and not parallel.model_split.firm
    shard_group = option(parallel.shard_group, gpus // option(parallel.replicate, 1, 1), gpus)
    offload = pick(memory.offload, True, False, False)
    device = run.hardware.device.get("cuda")
    engine = parallel.engine.get("fsdp2" if sharding == "full" else "none")
    of_transformers = run.dialect in ON_THE_TRAINER
    compiled = option(memory.compiled, False, True)
    optimizer = pick(run.optim.name, "sgd", "adamw", "adamw")
    target_length = length
    if shape.decoder_layers:  # a target's length is a cap at best
        target_length = by_bound(1, *2 * [option(run.data.target_len, length, 1)])
    return Workload(
        device=device,
        codebase=CODEBASES.get(run.dialect, Codebase()),
        architecture=architecture(
            run.model.type.get(""),
            gated=shape.gated,
            qk_norm=run.model.qk_norm.get(False),
            of_transformers=of_transformers,
        ),
        shape=shape,
        params=params,
        rows=rows * (2 if pick(run.batch.paired, False, False, True) else 1),
        length=length,
        target_length=target_length,
        predicts_tokens=shape.kind != "encoder" or picker.bound == "high",  # an encoder may fill masks, or classify
        accumulates=accumulation > 1,
        compute=pick(run.precision.compute, "bf16", "fp32", "fp32"),
        weights=weights,
        # A precision that only follows from the weights' type is no mixed precision.
        autocast=picker.bound == "low" or run.precision.compute.origin != "derived" or engine == "deepspeed",
        master=pick(run.precision.master, False, False, True) and not drops_gradients,
        quantized_bits=bits or (other.weight_bits if other else None),
        nested_scales=option(run.precision.nested_scales, picker.bound == "low", True),
        pins_inputs=bits == 4 and _pins_inputs(run, picker, packages),
        lora_rank=lora_rank,
        lora_targets=pick(run.lora.targets, USUAL_TARGETS, USUAL_TARGETS, ALL_TARGETS) if lora_rank else (),
        lora_dropout=bool(lora_rank) and option(run.lora.dropout, by_bound(0.0, 0.0, 0.1), 0.0) > 0,
        adapts_experts=picker.bound != "low",
        adapters=option(run.precision.adapters, by_bound("bf16", "fp32", "fp32"), "bf16"),  # PEFT keeps them in fp32
        frozen=pick(run.model.frozen, True, False, False),
        optimizer="other" if other else optimizer,
        other_state=other.state if other else None,
        momentum=by_bound(False, not of_transformers, not of_transformers),
        # Where the default is fused, older releases had the foreach form.
        fused=pick(run.optim.fused, True, False, False) and (run.optim.fused.firm or picker.bound != "high"),
        foreach=option(run.optim.foreach, device == "cuda", False),
        paged=run.optim.paged.get(False),
        in_backward=option(run.optim.in_backward, False, True) or drops_gradients,
        attention=pick(run.attention.backend, "flash", "sdpa", "sdpa"),
        dropout=run.attention.dropout.value if picker.trusts(run.attention.dropout) else 0,
        compiled=compiled,
        compiled_loss=option(memory.compiled_loss, compiled, True),
        checkpointing=pick(memory.checkpointing, True, False, False),
        recomputed=option(memory.recomputed, 1.0, 1.0),
        by_operator=option(memory.by_operator, False, False),
        activation_offload=option(memory.activation_offload, False, True),
        chunked_loss=pick(memory.chunked_loss, True, False, False),
        reference_model=pick(memory.reference_model, False, False, True),
        teacher_params=option(memory.teacher_params, 0, 0),
        offload=offload,
        weight_offload=offload and option(memory.weight_offload, sharding == "full" or gpus == 1, True),
        gpus=gpus,
        engine=engine,
        sharding=sharding,
        shard_group=max(model_split, min(gpus, shard_group)),
        shards_embeddings=option(parallel.shards_embeddings, engine == "deepspeed", True),
        defers_reduction=accumulation > 1 and gpus > 1 and option(parallel.defers_reduction, False, False),
        model_split=model_split,
        pipeline=pipeline,
        in_flight=min(pipeline, accumulation),
        context=min(model_split // pipeline, model_split if splits_rows else option(parallel.context, 1, 1)),
        expert=min(gpus, option(parallel.expert, 1, gpus)),
    )


def other_optimizer(run: Run) -> "Other | None":
    """None for the families that `optim.name` tells apart."""
    name, keys = run.optim.name, run.configs.get(run.dialect)
    switches = keys.document.named(_OPTIMIZER_SWITCHES) if keys and name.origin != "set" else []
    if not switches and name.get("") != "other":
        return None
    from preflight.estimate.optimizers import describe

    return describe(run, switches)


def _upcasts_around_quantized(run: Run, picker: Picker, packages: Packages) -> bool:
    """Scripts call PEFT's `prepare_model_for_kbit_training`, as TRL's SFT once did itself."""
    by_script = run.dialect in ("hf", "generic") and (packages.release("trl") or (0,)) < (1,)
    return by_script and picker.bound != "low"


def _pins_inputs(run: Run, picker: Picker, packages: Packages) -> bool:
    """Old releases of bitsandbytes do, and litgpt's published figures were taken with them."""
    if picker.bound == "low":
        return False
    if release := packages.release("bitsandbytes"):
        return release < (0, 43) and run.dialect != "torchtune"
    if run.dialect == "litgpt":
        picker.guesses.append("packages.bitsandbytes is unknown: an old one, whose layers hold their inputs, is taken")
    return run.dialect == "litgpt"
