"""Write tests/estimate/traces.json: the peak of live tensors over two training steps of transformers' own models.

Needs torch, transformers and peft. The tensors are fake, so an 8B model takes seconds and no memory. Give the names of
cases to trace only those. The kernels are the CPU's, and nothing is quantised or sharded.
"""

import json
import sys
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import peft
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from preflight.catalog.models import find_model

TRACES = Path(__file__).parent.parent / "tests/estimate/traces.json"
TYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
USUAL = {
    "rows": 1,
    "length": 2048,
    "weights": "bf16",
    "autocast": False,
    "attention": "sdpa",
    "dropout": 0.0,
    "checkpointing": False,
    "accumulation": 1,
    "optimizer": "fused",
    "lora": None,
    "lora_dropout": 0.0,
}
SMALL, LARGE = "meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.1-8B"
NARROW = "TinyLlama/TinyLlama-1.1B-Chat-v1.0"  # its small vocabulary lets the layers' moments show
MIXED = {"weights": "fp32", "autocast": True}
CLASSIC = {"weights": "fp32", "attention": "eager", "dropout": 0.1, "rows": 8, "length": 512}
EVERYWHERE = {"lora": "all-linear"}
CASES: dict[str, dict[str, Any]] = {
    "llama": {"model": SMALL},
    "llama-long": {"model": LARGE, "length": 8192},
    "llama-foreach": {"model": SMALL, "length": 256, "optimizer": "foreach"},
    "llama-loop": {"model": SMALL, "length": 256, "optimizer": "loop"},
    "llama-adafactor": {"model": SMALL, "length": 256, "optimizer": "adafactor"},
    "llama-short": {"model": SMALL, "length": 256},
    "llama-accumulating": {"model": NARROW, "accumulation": 2},
    "llama-autocast": {"model": NARROW, "rows": 4, **MIXED},
    "llama-autocast-checkpointed": {"model": NARROW, "rows": 4, "checkpointing": True, "accumulation": 2, **MIXED},
    "llama-eager": {"model": NARROW, "attention": "eager"},
    "llama-eager-checkpointed": {"model": NARROW, "rows": 4, "attention": "eager", "checkpointing": True},
    "lora": {"model": NARROW, "rows": 4, "lora": ["q_proj", "v_proj"]},
    "lora-everywhere": {"model": NARROW, "rows": 4, **EVERYWHERE},
    "lora-dropout": {"model": NARROW, "rows": 4, "lora_dropout": 0.1, **EVERYWHERE},
    "lora-autocast": {"model": NARROW, "rows": 4, "autocast": True, **EVERYWHERE},
    "lora-checkpointed": {"model": LARGE, "length": 8192, "checkpointing": True, **EVERYWHERE},
    "lora-wide-layers": {"model": "meta-llama/Llama-2-70b-hf", "rows": 8, "checkpointing": True, **EVERYWHERE},
    "qwen3": {"model": "Qwen/Qwen3-1.7B", "rows": 4},
    "gemma2": {"model": "google/gemma-2-2b", "rows": 2, "attention": "eager"},
    "olmo2": {"model": "allenai/OLMo-2-0425-1B", "rows": 4},
    "phi": {"model": "microsoft/phi-2", "rows": 4},
    "pythia": {"model": "EleutherAI/pythia-1.4b", "rows": 4},
    "opt": {"model": "facebook/opt-1.3b", "rows": 4},
    "gpt2": {"model": "openai-community/gpt2-medium", **CLASSIC},
    "bert": {"model": "google-bert/bert-large-uncased", **CLASSIC},
    "bert-autocast": {"model": "google-bert/bert-large-uncased", **CLASSIC, **MIXED},
    "t5": {"model": "google-t5/t5-base", **CLASSIC},
    "bart": {"model": "facebook/bart-large", **CLASSIC},
    "mixtral": {"model": "mistralai/Mixtral-8x7B-v0.1", "rows": 32},
    "qwen3-moe": {"model": "Qwen/Qwen3-30B-A3B", "rows": 16},
}


class LiveBytes(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.seen: set[int] = set()
        self.now = self.peak = 0

    def count(self, tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self.seen:
            self.seen.add(id(storage))
            self.now += storage.nbytes()
            self.peak = max(self.peak, self.now)
            weakref.finalize(storage, self.release, id(storage), storage.nbytes())

    def release(self, key: int, size: int) -> None:
        self.seen.discard(key)
        self.now -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                self.count(leaf)
        return result


def configure(case: dict[str, Any]) -> Any:
    known = find_model(case["model"])
    shape, config = known.shape, transformers.AutoConfig.for_model(known.type)
    spellings = {
        "num_hidden_layers": shape.layers,
        "num_decoder_layers decoder_layers": shape.decoder_layers,
        "hidden_size word_embed_proj_dim": shape.hidden,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim d_kv": shape.head_dim,
        "intermediate_size moe_intermediate_size ffn_dim d_ff n_inner": shape.ffn,
        "vocab_size": shape.vocab,
        "num_experts num_local_experts": shape.experts,
        "num_experts_per_tok": shape.active_experts,
        "attention_dropout dropout": case["dropout"],
        "tie_word_embeddings": shape.tied,
        "use_cache": False,
    }
    stated = {key: value for keys, value in spellings.items() for key in keys.split() if hasattr(config, key)}
    return transformers.AutoConfig.for_model(known.type, decoder_start_token_id=0, **stated), shape.kind


def build(case: dict[str, Any]) -> tuple[Any, str]:
    config, kind = configure(case)
    heads = {"decoder": "CausalLM", "encoder": "SequenceClassification", "encoder-decoder": "Seq2SeqLM"}
    with torch.device("meta"):
        builder = getattr(transformers, f"AutoModelFor{heads[kind]}")
        model = builder.from_config(config, dtype=TYPES[case["weights"]], attn_implementation=case["attention"])
        if case["checkpointing"]:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        if case["lora"]:
            lora = peft.LoraConfig(r=16, target_modules=case["lora"], lora_dropout=case["lora_dropout"])
            model = peft.get_peft_model(model, lora)
    return model.train(), kind


def make_fake(model: Any) -> None:
    """On the meta device attention always takes the quadratic path, so the tensors are swapped for fake CPU ones."""
    twins: dict[torch.Tensor, torch.Tensor] = {}
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            for name, old in table.items():
                if old is not None and old not in twins:
                    new = torch.empty(old.shape, dtype=old.dtype)
                    twins[old] = torch.nn.Parameter(new, old.requires_grad) if table is module._parameters else new
                table[name] = twins.get(old)


def skip_mask(*_: Any, **__: Any) -> None:
    """A mock would keep its arguments alive."""


def trace(case: dict[str, Any]) -> int:
    model, kind = build(case)
    live = LiveBytes()
    with ExitStack() as stack:
        # A real run skips a plain causal mask, and layer drop, after a look at values that fake tensors do not have.
        for module in {sys.modules[type(part).__module__] for part in model.modules()}:
            if case["attention"] == "sdpa" and hasattr(module, "create_causal_mask"):
                stack.enter_context(mock.patch.object(module, "create_causal_mask", skip_mask))
        stack.enter_context(mock.patch.object(torch, "rand", return_value=1.0))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(live)
        make_fake(model)
        optimizer = make_optimizer(case["optimizer"], [weight for weight in model.parameters() if weight.requires_grad])
        tokens = torch.zeros(case["rows"], case["length"], dtype=torch.long)
        for _ in range(2):
            for _ in range(case["accumulation"]):
                with torch.autocast("cpu", torch.bfloat16, enabled=case["autocast"]):
                    output = model(input_ids=tokens, labels=tokens[:, 0] if kind == "encoder" else tokens)
                output.loss.backward()
                del output
            optimizer.step()
            optimizer.zero_grad()
    return live.peak


def make_optimizer(name: str, weights: list[torch.Tensor]) -> torch.optim.Optimizer:
    if name == "adafactor":
        return transformers.Adafactor(weights, lr=1e-4, relative_step=False, scale_parameter=False)
    return torch.optim.AdamW(weights, fused=name == "fused", foreach=name == "foreach")


def main(names: list[str]) -> None:
    traces = json.loads(TRACES.read_text())["traces"] if names else {}
    for name in names or CASES:
        case = USUAL | CASES[name]
        traces[name] = case | {"mib": round(trace(case) / 2**20)}
        print(name, traces[name]["mib"], flush=True)
    versions = {package.__name__: package.__version__ for package in (torch, transformers, peft)}
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(case)}" for name, case in traces.items())
    TRACES.write_text(f'{{"versions": {json.dumps(versions)}, "traces": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main(sys.argv[1:])
