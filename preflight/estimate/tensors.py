"""The live tensors of one training step, in bytes. The peak is the largest of its moments, not their sum."""

from preflight.estimate import state
from preflight.estimate.activations import activations
from preflight.estimate.constants import LEANEST_ACTIVATIONS
from preflight.estimate.linears import lora_params
from preflight.estimate.logits import logits
from preflight.estimate.workload import BYTES, Workload

__all__ = ["BYTES", "STATE", "Parts", "least", "lora_params", "moments", "peak", "total"]

Parts = dict[str, float]

STATE = ("weights", "gradients", "optimizer")
_TRANSIENT = ("activations", "logits", "buffers")


def total(parts: Parts) -> float:
    return sum(parts.values())


def peak(work: Workload) -> Parts:
    return max(moments(work).values(), key=total)


def least(work: Workload) -> float:
    """The peak if the code is as lean as code can be: fewer activations and logits, and no working copies."""
    return max(
        sum(parts[part] for part in STATE) + LEANEST_ACTIVATIONS * (parts["activations"] + parts["logits"])
        for parts in moments(work).values()
    )


def moments(work: Workload) -> dict[str, Parts]:
    """Of any step but the first, which has no optimizer state yet. A paged optimizer's is outside PyTorch's pool."""
    layers, scores = activations(work), logits(work)
    gradients, head = state.gradients(work), state.head_gradient(work)
    early = gradients if state.gradients_linger(work) else 0
    saved = layers.saved + layers.pinned
    buckets = state.communication_buffers(work)
    passing = buckets + state.gathered_weights(work)
    # Autocast caches its copies until the forward pass ends. After that only those that autograd saved are left.
    cached = state.cast_weights(work, all_layers=work.trains_base or not work.checkpointing)
    cast = state.cast_weights(work, all_layers=not work.checkpointing)
    in_layer = passing + state.unreduced_gradients(work)
    one_cast = state.cast_weights(work, all_layers=False)
    # A chunked loss adds up the head's gradient chunk by chunk, so it holds the sum and the next term.
    summing = 2 * head * work.chunked_loss
    # A tied matrix gets a gradient from each end, and both exist before they are added.
    embedding = head * (2 if work.shape.tied else bool(early) or not gradients or work.sharding != "none")
    table = {  # gradients, activations, logits, buffers
        "the end of the forward pass": (early, saved, scores.forward, passing + cached),
        "the loss's backward pass": (early, saved, scores.backward, passing + cast + summing),
        "the last layer's backward pass": (
            early,
            saved + layers.last_layer + (work.in_flight - 1) * layers.saved,  # a pipeline's first stage holds several
            scores.held,
            in_layer + cast + head,
        ),
        "the first layer's backward pass": (
            gradients,
            layers.first_layer + layers.pinned,
            scores.held,
            in_layer + one_cast * (not head),
        ),
        "the embedding's backward pass": (gradients, layers.pinned, scores.held, passing + embedding),
        "the optimizer's step": (gradients, layers.pinned / 2, 0, buckets + state.step_temporaries(work)),
    }
    weights, optimizer = state.weights(work), 0 if work.paged else state.optimizer(work)
    return {
        name: dict(zip((*STATE, *_TRANSIENT), (weights, held, optimizer, *transient), strict=True))
        for name, (held, *transient) in table.items()
    }
