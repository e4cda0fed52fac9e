"""The sizes of the model and of its largest forward pass, for one bound."""

import math

from preflight.catalog.shape import Shape
from preflight.core.fact import UnknownFactError
from preflight.core.run import Run
from preflight.estimate.picker import Bound, Picker


def pick_model(run: Run, picker: Picker) -> tuple[Shape, int]:
    """The shape and the parameters. Raises UnknownFactError when not even the size is known."""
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


def pick_batch(run: Run, picker: Picker, gpus: int) -> tuple[int, int]:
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
