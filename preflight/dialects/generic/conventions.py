"""What a home-grown trainer does where its config is silent."""

from preflight.core.fact import Fact, assume
from preflight.dialects.generic.leaves import Search
from preflight.dialects.reader import FROZEN_WORDS, LORA_WORDS, QUANTIZATION_WORDS

# A feature is taken to be off only when no key so much as hints at it: (fact, its value when off, the hints).
OFF_UNLESS_HINTED = (
    ("model.frozen", False, FROZEN_WORDS),
    ("model.quantized_bits", None, QUANTIZATION_WORDS),
    ("model.resize_embeddings", False, r"resize_(token|emb|vocab)"),
    ("batch.paired", False, r"dpo|preference|chosen"),
    ("batch.token_budget", None, r"max_tokens|tokens_per|batch_tokens|size_tokens"),
    ("data.pad_multiple", None, r"multiple"),
    ("precision.master", False, r"master_(weight|param)|deepspeed|zero"),
    (
        "memory.checkpointing",
        False,
        r"recompute|remat|(grad|gradient|act|activation)s?_?(checkpoint|ckpt)|checkpoint_act",
    ),
    ("memory.chunked_loss", False, r"liger|chunk|fused_(ce|loss|linear|cross)|cut_cross"),
    ("memory.offload", False, r"offload|deepspeed"),
    ("memory.reference_model", False, r"ref_model|reference|teacher"),
    ("parallel.model_split", 1, r"(tensor|pipe|pipeline|model|context|sequence)_(parallel|stages)|(^|[._])[tpc]p(_|$)"),
    ("checkpoint.uploaded", False, r"remote|upload|s3|bucket_(name|uri)|hub"),
    ("checkpoint.resume", False, r"resume"),
)


def apply(search: Search) -> None:
    reader = search.reader
    run = reader.run
    reader.defaults({name: off for name, off, hints in OFF_UNLESS_HINTED if not reader.hints_at(hints)})
    if not reader.hints_at(LORA_WORDS, in_names=True):
        reader.defaults({"lora.rank": None})
    if run.precision.compute.known:
        reader.defaults({"precision.weights": "fp32"})  # `bf16` and `fp16` mean mixed precision

    guesses: dict[str, Fact[object]] = {}
    if not reader.hints_at("acc(um|_steps)|update_freq") and not run.batch.total.known:
        guesses["batch.accumulation"] = assume(1, "no key sets it")
    if not reader.hints_at("optim.*(name|type|target|class)|muon|mup|adafactor|momentum"):
        guesses["optim.name"] = assume("adamw", "no key names the optimizer")
    has_shape, has_name = run.model.layers.known and run.model.hidden.known, "/" in run.model.name.get("")
    if has_shape != has_name and not reader.hints_at("pretrained|init_from|load_|finetun|fine_tun"):
        guesses["model.pretrained"] = assume(has_name, "the file gives a " + ("model's name" if has_name else "shape"))
    elif has_name and not has_shape:
        guesses["model.pretrained"] = assume(True, "the file names a published model")
    for name, guess in guesses.items():
        run.sheet.fill(name, guess)
