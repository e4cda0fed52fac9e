"""What a home-grown trainer does where its config is silent."""

from collections.abc import Iterator

from preflight.core.fact import Fact, assume
from preflight.dialects.generic.leaves import Search
from preflight.dialects.reader import FROZEN_WORDS, LORA_WORDS, QUANTIZATION_WORDS

# A feature is taken to be off only when no key so much as hints at it: (fact, its value when off, the hints).
OFF_UNLESS_HINTED = (
    ("model.frozen", False, FROZEN_WORDS),
    ("model.quantized_bits", None, QUANTIZATION_WORDS),
    ("model.resize_embeddings", False, r"resize_(token|emb|vocab)"),
    ("batch.paired", False, r"dpo|preference|chosen"),
    ("batch.token_budget", None, r"max_token|dynamic_b|tokens_per_(?!sample)|batch_tokens|size_tokens"),
    ("data.pad_multiple", None, r"multiple"),
    ("precision.master", False, r"master_(weight|param)|deepspeed|zero"),
    (
        "memory.checkpointing",
        False,
        r"recompute|remat|(grad|gradient|act|activation)s?_?(checkpoint|ckpt)|checkpoint_act|(use_(checkpoint|ckpt)|checkpointing)$"
        r"|offload_activations|activations?_offload",  # what is offloaded is most often what checkpointing keeps
    ),
    ("memory.chunked_loss", False, r"liger|chunk|fused_(ce|loss|linear|cross)|cut_cross"),
    ("memory.offload", False, r"offload|deepspeed|ds_config|zero_"),
    ("memory.reference_model", False, r"ref_model|reference|teacher|critic|rollout|kl_coef"),
    ("parallel.model_split", 1, r"(tensor|pipe|pipeline|model|context|sequence)_(parallel|stages)|(^|[._])[tpc]p(_|$)"),
    ("checkpoint.uploaded", False, r"remote|upload|s3|bucket_(name|uri)|hub"),
    ("checkpoint.resume", False, r"resume"),
)

_STARTING_WEIGHTS = r".*(pretrained|fine_?tun).*|init_from|load(_(from|path|model|weights|checkpoint|ckpt).*)?"


def apply(search: Search) -> None:
    reader = search.reader
    run = reader.run
    reader.defaults({name: off for name, off, hints in OFF_UNLESS_HINTED if not reader.hints_at(hints)})
    if not reader.hints_at(LORA_WORDS, in_names=True):
        reader.defaults({"lora.rank": None})
    if run.precision.compute.known:
        reader.defaults({"precision.weights": "fp32"})  # `bf16` and `fp16` mean mixed precision

    for name, guess in _guesses(search):
        run.sheet.fill(name, guess)
    if run.model.name.known and not run.model.layers.known:
        # A probe, an autoencoder or a head on top names a published model too, and does not train it.
        run.model.frozen = run.model.frozen.assumed("the file does not say which of the model's weights train")


def _guesses(search: Search) -> Iterator[tuple[str, Fact[object]]]:
    run, hints_at = search.reader.run, search.reader.hints_at
    if (
        not hints_at(
            r"acc(um|_steps)|grad_acc|update_(freq|cycle)|iter_size|(^|[._])(gas|ga_steps)$|(mini|micro)_?batches|mini_?batch"
        )
        and not run.batch.total.known
    ):
        yield "batch.accumulation", assume(1, "no key sets it")
    if not hints_at(r"optim.*(name|type|target|class)|muon|(?<![a-z])mup|adafactor|momentum"):
        yield "optim.name", assume("adamw", "no key names the optimizer")

    has_shape, has_name = run.model.layers.known and run.model.hidden.known, "/" in run.model.name.get("")
    if has_name and not has_shape:
        yield "model.pretrained", assume(True, "the file names a published model")
    elif has_shape and not has_name and not search.has(_STARTING_WEIGHTS):
        yield "model.pretrained", assume(False, "the file gives a shape, and no weights to start from")

    if (run.model.heads.known or has_name) and not hints_at(r"flash|xformers|flex|triton|sage|eager"):
        yield "attention.backend", assume("sdpa", "no key names one, and most PyTorch transformers use it")
    if search.has("per_device_train_batch_size"):  # TrainingArguments, in sections of the script's own
        if search.reader.job.program:
            from preflight.dialects.hf.own_script import read_script_of_section

            read_script_of_section(search.reader)
        yield "config.trainer", assume(True, "a section has the Trainer's names, which a script may only borrow")
        why = "the Trainer pads each batch to its longest row"
        yield "data.varying", assume(True, why)
        yield "data.padded", assume(run.batch.micro.get(0) != 1, why)
