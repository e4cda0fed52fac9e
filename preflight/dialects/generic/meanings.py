"""Keys whose meaning depends on their neighbours."""

import re
from dataclasses import replace

from preflight.core import values
from preflight.core.fact import Fact, derive, restate
from preflight.dialects.generic.keys import DATA, MODEL, OPTIMIZER, SCHEDULE, TRAINING
from preflight.dialects.generic.leaves import Search, own_name
from preflight.dialects.reader import SHRINKING_BATCH_WORDS

# More than this in one forward pass is rare, so a larger `max_tokens` is a step's budget or the whole run's.
_LARGEST_TOKEN_BUDGET = 2**18
_MOST_ROWS = 16_384
_LARGEST_MODEL_RATIO = 64


def settle(search: Search) -> None:
    for step in (_model, _weights, _batch, _shapes, _warmup, _precision, _attention, _sharding, _saving):
        step(search)


def _withdraw(search: Search, name: str, reason: str) -> None:
    sheet = search.reader.run.sheet
    sheet[name] = replace(Fact.unknown(reason=reason), span=sheet[name].span)


def _model(search: Search) -> None:
    run = search.reader.run
    model = run.model
    ratio = search.find(r"(mlp|ffn?|expansion)_(ratio|mult)", values.number)
    if 1 <= ratio.get(0) <= _LARGEST_MODEL_RATIO:
        width = derive(lambda ratio, hidden: round(ratio * hidden), ratio, model.hidden)
        run.sheet.fill("model.ffn", width.assumed("a ratio may count both halves of a gated layer"))
    activation = search.find(r"(hidden_|mlp_|ffn_)?(act|activation)(_fn|_type|_function)?|mlp_type", values.text)
    if "glu" in activation.get("").lower():
        model.gated = restate(activation, True)
    elif activation.get("").lower() in ("gelu", "relu"):
        model.gated = restate(activation, False)
    if model.decoder_layers.get(0) and model.layers.known:
        model.kind = restate(model.decoder_layers, "encoder-decoder")
    elif model.decoder_layers.get(0):
        model.layers, model.decoder_layers = model.decoder_layers, restate(model.decoder_layers, 0)
    if not (model.heads.known or model.name.known):  # an LSTM has layers and a hidden size too
        for name in ("model.layers", "model.hidden"):
            _withdraw(search, name, "with no heads, the model may not be a transformer")


def _weights(search: Search) -> None:
    run = search.reader.run
    scratch = search.find(r"random_init|(train_)?from_scratch", values.flag)
    run.sheet.fill("model.pretrained", restate(scratch, not scratch.get(False)))
    start = search.find(r"init_from|(pretrained|init|initial)_(path|checkpoint|ckpt|weights)|pretrained", values.text)
    if start.known and not run.model.pretrained.known:
        run.model.pretrained = restate(start, start.value != "scratch")
    resume = search.find(r"resume(_from|_from_checkpoint|_path|_checkpoint)?|load_path", _switched_on)
    run.sheet.fill("checkpoint.resume", resume)
    switch = search.find(r"(use_|enable_)?(lora|peft)", values.flag)
    switch = switch if switch.known else search.find(r"enabled?|use", values.flag, "lora|peft")
    if not switch.get(True):
        run.lora.rank = restate(switch, None)
    for bits in (4, 8):
        if (quantized := search.find(f"load_in_{bits}bit", values.flag)).get(False):
            run.model.quantized_bits = restate(quantized, bits)


def _switched_on(raw: object) -> bool:
    return str(raw).lower() not in ("false", "none", "0", "no")


def _batch(search: Search) -> None:
    run = search.reader.run
    batch = run.batch
    # After nanoGPT, `total_batch_size` beside a micro batch counts tokens by design.
    total = search.find("total_(train_)?batch_size", values.count)
    if total.get(0) > _MOST_ROWS and (batch.micro.known or batch.size.known):
        run.sheet.fill("batch.step_tokens", total.assumed("it is too large to be rows"))
    else:
        run.sheet.fill("batch.total", total)
    unit = search.find(r"batch_(size_)?(type|unit)|batching", values.text)
    if re.search(r"token|frame|dynamic|sec|numel|length", unit.get("").lower()):
        for name in ("batch.micro", "batch.size", "batch.total"):
            _withdraw(search, name, f"`{unit.key}` says that it does not count rows")
    if search.reader.hints_at(SHRINKING_BATCH_WORDS):
        batch.micro, batch.size = (rows.assumed("the trainer shrinks it to fit") for rows in (batch.micro, batch.size))
    has_rows = batch.micro.known or batch.size.known
    budget = search.find("max_tokens", values.count, DATA)
    if not budget.known and not has_rows:  # elsewhere it as often caps a generation
        budget = search.find("max_tokens", values.count, f"{TRAINING}|")
    if run.data.seq_len.get(_LARGEST_TOKEN_BUDGET) <= budget.get(0) and not batch.token_budget.known:
        batch.token_budget = budget
    if (batch.token_budget.get(0) or 0) > _LARGEST_TOKEN_BUDGET:
        _withdraw(search, "batch.token_budget", "it is too large to be one forward pass")
    elif batch.token_budget.known and has_rows:
        why = "the file gives both a number of rows and a token budget"
        batch.token_budget = batch.token_budget.assumed(why)
        batch.micro = batch.micro.assumed(why)


def _shapes(search: Search) -> None:
    run = search.reader.run
    data = run.data
    packing = search.find(r"(sample_|sequence_|use_)?(packing|pack|packed)|pack_sequences", values.flag)
    padding = search.find(r"padding|pad_to_max_len(gth)?", lambda raw: str(raw).lower())
    fixed = padding.get("") == "max_length" or (padding.get("") == "true" and "max" in (padding.key or ""))
    sampler = search.find(r"(batch_)?sampler(_type)?|batching", values.text)
    signs_of_variety = (
        restate(sampler, bool(re.search(r"bucket|length|dynamic|token", sampler.get("").lower()))),
        search.find(r"(group|bucket|sort)_by_length|dynamic_(padding|batching|shapes)|bucketing", values.flag),
        restate(padding, padding.get("") in ("longest", "dynamic", "true")),
        restate(run.batch.token_budget, run.batch.token_budget.get(None) is not None),
    )
    variety = next((sign for sign in signs_of_variety if sign.get(False)), None)
    if packing.get(False):
        data.varying = data.padded = restate(packing, False)
    elif fixed:
        data.varying, data.padded = restate(padding, False), restate(padding, True)
    elif variety is not None:
        data.varying = variety
        data.padded = variety.assumed("rows of unlike length are padded")
    elif data.seq_len.known and not re.search("max|cutoff", own_name(data.seq_len) or "max"):
        data.varying = data.padded = derive(lambda _: False, data.seq_len)  # a length, not a cap on one


def _warmup(search: Search) -> None:
    """A bare `warmup` is steps in some trainers, and a share or epochs in others."""
    run = search.reader.run
    warmup = search.find(r"(lr_)?warm_?up", values.number, f"{OPTIMIZER}|{SCHEDULE}|{TRAINING}|")
    if 0 < warmup.get(0) < 1:
        run.sheet.fill("schedule.warmup_ratio", warmup)
    elif warmup.get(0) > 1 and run.schedule.steps.known and not run.schedule.epochs.get(0):
        run.sheet.fill("schedule.warmup_steps", restate(warmup, int(warmup.value)).assumed("its unit is not stated"))


def _precision(search: Search) -> None:
    run = search.reader.run
    precision = run.precision
    for name, spelling in (("bf16", "(use_)?(bf16|bfloat16)"), ("fp16", "(use_)?(fp16|float16)")):
        switch = search.find(spelling, values.flag)
        switch = switch if switch.known else search.find("enabled", values.flag, spelling)
        if switch.get(False):
            run.sheet.fill("precision.compute", restate(switch, name))
    run.sheet.fill("precision.compute", _if_known(search.find("(use_)?amp", values.dtype)))
    span = precision.compute.span
    pure = search.find(r"pure_bf16", values.flag).get(False) or search.find("mixed_precision", str).get("") == "PURE"
    if span and re.search(r"[-_]true|pure", span.text, re.IGNORECASE):
        run.sheet.fill("precision.weights", precision.compute)
    elif pure:
        run.sheet.fill("precision.weights", precision.compute.assumed("`pure` may leave fp32 weights behind"))
    dtype = search.find("dtype", values.dtype, f"{MODEL}|{TRAINING}|system|")
    if dtype.known:
        run.sheet.fill("precision.compute", dtype)
        weights = dtype if dtype.value == "fp32" else restate(dtype, "fp32").assumed("`dtype` may be the weights' too")
        run.sheet.fill("precision.weights", weights)
    if precision.weights.get("fp32") != "fp32":
        run.sheet.fill("precision.compute", precision.weights)


def _if_known(fact: Fact[str]) -> Fact[str]:
    """Unknown, but leaving the fact open to other keys."""
    return fact if fact.known else Fact.unknown()


def _attention(search: Search) -> None:
    run = search.reader.run
    if (flash := search.find(r"(use_)?flash_(attention|attn)(_2)?", values.flag)).get(False):
        run.sheet.fill("attention.backend", restate(flash, "flash"))
    if (sdpa := search.find(r"(use_)?sdpa?(_attention)?", values.flag)).get(False):
        run.sheet.fill("attention.backend", restate(sdpa, "sdpa"))
    off = search.find(r"(disable|no)_cudnn_(sdpa?|attention|attn)", values.flag)
    run.sheet.fill("attention.cudnn", restate(off, not off.get(False)))


def _sharding(search: Search) -> None:
    levels = values.choice(
        {
            "full": r"full_shard|fsdp2?|(deepspeed_stage_|zero_?)3",
            "gradients": r"shard_grad_op|(deepspeed_stage_|zero_?)2",
            "optimizer": r"(deepspeed_stage_|zero_?)1",
            "none": r"ddp|no_shard",
        }
    )
    run = search.reader.run
    run.sheet.fill("parallel.sharding", search.find(r"(sharding_|distributed_)?strategy|fsdp_type|sharding", levels))


def _saving(search: Search) -> None:
    run = search.reader.run
    interval = run.checkpoint.interval
    strategy = search.find("save_strategy", lambda raw: str(raw).lower())
    if strategy.get("steps") != "steps":
        run.checkpoint.interval = restate(strategy, None)
        run.checkpoint.enabled = restate(strategy, strategy.value not in ("no", "false"))
    for cadence in (interval, run.checkpoint.interval_epochs):
        if cadence.known:
            run.sheet.fill("checkpoint.enabled", restate(cadence, True))
    uploads = search.find(r"push_to_hub|remote_save_folder|upload_checkpoints?", _switched_on)
    run.sheet.fill("checkpoint.uploaded", uploads)
