"""A layer's matrices, and which of them LoRA adapts."""

from functools import lru_cache

from preflight.core.records import dataclass
from preflight.estimate.workload import Workload

# Each matrix by the names that models give it. A name for several matrices in one is in each of their rows.
_PACKED = "c_attn query_key_value qkv_proj qkv w_pack"
_NAMES = {
    "query": f"q query q_proj q_lin wq {_PACKED}",
    "key": f"k key k_proj k_lin wk {_PACKED}",
    "value": f"v value v_proj v_lin wv {_PACKED}",
    "output": "o o_proj out_proj out_lin c_proj dense",
    "gate": "gate_proj gate_up_proj w2 wi_0",
    "up": "up_proj gate_up_proj w1 wi wi_1 fc1 fc_in c_fc dense_h_to_4h",
    "down": "down_proj w3 wo fc2 fc_out c_proj dense_4h_to_h",
}


@dataclass(frozen=True)
class Linear:
    name: str
    inputs: int
    outputs: int
    adapted: bool


def attention_linears(work: Workload) -> list[Linear]:
    shape = work.shape
    return [
        _linear(work, "query", shape.hidden, shape.query_width),
        _linear(work, "key", shape.hidden, shape.kv_width),
        _linear(work, "value", shape.hidden, shape.kv_width),
        _linear(work, "output", shape.query_width, shape.hidden),
    ]


def feed_forward_linears(work: Workload) -> list[Linear]:
    """Of one expert, where there are several. The last projects back down."""
    shape = work.shape
    ups = [_linear(work, name, shape.hidden, shape.ffn) for name in (("gate", "up") if shape.gated else ("up",))]
    return [*ups, _linear(work, "down", shape.ffn, shape.hidden)]


def lora_params(work: Workload) -> int:
    shape = work.shape
    attention, feed_forward = (
        sum(linear.inputs + linear.outputs for linear in linears if linear.adapted)
        for linears in (attention_linears(work), feed_forward_linears(work))
    )
    copies = shape.experts * work.adapts_experts if shape.experts else 1
    return (work.lora_rank or 0) * (attention * shape.attention_blocks + feed_forward * copies * shape.depth)


def _linear(work: Workload, name: str, inputs: int, outputs: int) -> Linear:
    return Linear(name, inputs, outputs, _is_adapted(name, work.lora_targets))


@lru_cache(maxsize=256)
def _is_adapted(name: str, targets: tuple[str, ...]) -> bool:
    return any(each.rpartition(".")[2].lower() in (*_NAMES[name].split(), "all", "all-linear") for each in targets)
