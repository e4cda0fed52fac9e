"""Keys of the model, its precision and its attention, whose meaning depends on their neighbours."""

import re

from preflight.catalog.models import find_family, find_model
from preflight.core import values
from preflight.core.fact import Fact, derive, restate
from preflight.core.sheet import SLOTS
from preflight.dialects.generic.keys import DATA, MODEL, TRAINING, switched_on
from preflight.dialects.generic.leaves import Leaf, Search

_LARGEST_MODEL_RATIO = 64
_USUAL_RANK = 16
_OF_A_STAGE = ("optim.lr", "batch.accumulation", "schedule.epochs")
# Shared experts, dense layers among the sparse ones and the like, which the count of parameters leaves out.
_OTHER_EXPERT_SHAPES = (
    r".*shared_expert.*|moe_(layer_freq|freq|every.*|latent_size)|expert_interval|decoder_sparse_step"
    r"|first_k_dense.*|(n|num)_dense_layers|mlp_only_layers"
)
_NAMES_A_METHOD = r"((network|adapter|peft|tuner|tuning|fine_?tun(e|ing)|train(ing)?)_)?(type|method|mode)"
_LOW_RANK = ("lora", "qlora", "dora", "locon")


def settle(search: Search) -> None:
    for step in (_main_sections, _name, _model, _experts, _weights, _lora, _precision, _attention):
        step(search)


def _stating(search: Search, name: str) -> list[Leaf]:
    return [leaf for leaf in search.leaves if any(row.fact == name for row in leaf.spellings)]


def _main_sections(search: Search) -> None:
    """Beside `train`, a section such as `train_gan` is for another mode or stage, and does not contradict it."""
    sheet = search.reader.run.sheet
    for name in _OF_A_STAGE:
        leaves = [] if sheet[name].known else sorted(_stating(search, name), key=lambda leaf: len(leaf.key))
        if len(leaves) > 1 and all(_is_variant(other.key, leaves[0].key) for other in leaves[1:]):
            fact = search.agreed([(leaves[0], SLOTS[name].parse)])
            sheet[name] = fact.assumed(f"`{leaves[1].key}` is taken to be for another mode")


def _is_variant(key: str, main: str) -> bool:
    section, dot, rest = main.partition(".")
    return bool(dot) and key.startswith(f"{section}_") and key.partition(".")[2] == rest


def _name(search: Search) -> None:
    """`model_name` is often a label, such as `asr`, so a published model under another key outranks it."""
    model = search.reader.run.model
    name = model.name.get("/")
    if "/" in name or "_or_path" in (model.name.key or "") or find_model(name) or find_family(name):
        return
    leaves = _stating(search, "model.name")
    named = [search.agreed([(leaf, values.text)]) for leaf in leaves]
    published = [fact for fact in named if find_model(fact.get(""))]
    if published:
        model.name = max(published, key=lambda fact: "/" in fact.value)
    elif any(leaf.node.span == model.name.span and leaf.is_within(DATA) for leaf in leaves):
        search.withdraw("model.name", f"{model.name.spelling} is a setting of the data")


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
    if (swiglu := search.find(r"(use_)?swiglu", values.flag)).get(False):
        model.gated = swiglu
    untied = search.find(r"untie_embeddings_and_output_weights|no_weight_tying", values.flag)
    run.sheet.fill("model.tied", restate(untied, not untied.get(False)))
    if model.decoder_layers.get(0) and model.layers.known:
        model.kind = restate(model.decoder_layers, "encoder-decoder")
    elif model.decoder_layers.get(0):
        model.layers, model.decoder_layers = model.decoder_layers, restate(model.decoder_layers, 0)
    if search.reader.hints_at(r"mamba|hybrid_(override|layer|model)|(^|[._])ssm_"):
        model.layers = model.layers.assumed("some layers may not be a transformer's")
    name = model.name.get("")
    # An LSTM has layers and a hidden size too, and so has a head on `backbone: resnet50`.
    if not (model.heads.known or "/" in name or find_model(name) or find_family(name)):
        for size in ("model.layers", "model.hidden"):
            if run.sheet[size].known:
                search.withdraw(size, "with no heads, the model may not be a transformer")


def _experts(search: Search) -> None:
    """`model.ffn` is one expert's width. The plain key then gives that of the dense layers, if there are any."""
    model = search.reader.run.model
    width = search.find(r"(moe|expert)_(ffn?|mlp|intermediate|inter)(_hidden)?_(size|dim)", values.count)
    if width.span and model.experts.get(1) > 0:
        model.ffn = width
    if model.experts.span and (others := search.all(_OTHER_EXPERT_SHAPES)):
        model.ffn = model.ffn.assumed(f"`{others[0].key}` shapes the layers too, and was not read")


def _weights(search: Search) -> None:
    run = search.reader.run
    scratch = search.find(r"random_init|(train_)?from_scratch", values.flag)
    run.sheet.fill("model.pretrained", restate(scratch, not scratch.get(False)))
    start = search.find(r"init_from|(pretrained|init|initial)_(path|checkpoint|ckpt|weights)|pretrained", values.text)
    if start.known and not run.model.pretrained.known:
        run.model.pretrained = restate(start, start.value != "scratch")
    resume = search.find(r"resume(_from|_from_checkpoint|_path|_checkpoint)?|load_path", switched_on)
    run.sheet.fill("checkpoint.resume", resume)
    if (frozen := search.find(r"freeze_(llm|lm|language_model|backbone|base_model)", values.flag)).get(False):
        run.model.frozen = frozen
    for bits in (4, 8):
        if (quantized := search.find(f"load_in_{bits}bit", values.flag)).get(False):
            run.model.quantized_bits = restate(quantized, bits)


def _lora(search: Search) -> None:
    run = search.reader.run
    switch = search.find(r"(use_|enable_)?(lora|peft)", values.flag)
    switch = switch if switch.known else search.find(r"enabled?|use", values.flag, "lora|peft")
    if not switch.get(True):
        run.lora.rank = restate(switch, None)
        return
    for leaf in search.all(_NAMES_A_METHOD):
        if (method := search.agreed([(leaf, values.text)])).get("").lower() in _LOW_RANK:
            switch = restate(method, True)
            beside = [each for each in search.all(r"r|rank|linear|network_dim") if each.section == leaf.section]
            if (rank := search.agreed([(each, values.count) for each in beside])).known:
                run.sheet.fill("lora.rank", rank)
    if switch.known:
        run.sheet.fill("lora.rank", restate(switch, _USUAL_RANK).assumed("a usual rank, since no key gives one"))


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
