"""Which weights train. Both layouts have the same kinds of tuning and the same defaults, under other keys."""

from preflight.core import values
from preflight.core.fact import Fact, restate
from preflight.dialects.reader import Reader

_FREEZING_WORDS = r"freeze_language_model|train_mm_proj_only|use_llama_pro"


def read_tuning(reader: Reader, kind: Fact[str], *, rank: str, targets: str) -> None:
    lora = reader.run.lora
    if kind.get("") == "lora":
        lora.rank = reader.get(rank, values.count, 8)
        lora.targets = reader.get(targets, values.names, ("all",))
    else:
        lora.rank = restate(kind, None)
    if kind.get("") in ("lora", "full") and not reader.hints_at(_FREEZING_WORDS):
        reader.defaults({"model.frozen": False})
