"""The child's code, in this process. CUDA and MPS are played by mocks of torch's own functions."""

import math
from dataclasses import replace
from unittest import mock

import pytest
import torch

from helpers import FIXTURES, write
from preflight.core.units import GIB
from preflight.dryrun.planning import Limits, prepare
from preflight.dryrun.standin import device
from preflight.dryrun.standin.attention import Backend
from preflight.dryrun.standin.train import Trainer
from preflight.engine.api import entries
from preflight.engine.workspace import Options, Workspace

TINY = str(FIXTURES / "tiny/tiny.toml")
HOST = 'memory = "64 GiB"\n'


def prepared(facts, config=TINY, machine=HOST + "gpus = []", **limits):
    ((entry,),) = entries([config], Workspace(Options(target=write("host.toml", machine), facts=facts)), [])
    return prepare(entry.run, entry.machine, Limits(**limits)), entry.run


@pytest.mark.parametrize(
    "facts",
    [
        {},
        {"model.gated": True, "model.kv_heads": 2, "model.tied": False, "model.qk_norm": True},
        {"model.kind": "encoder", "data.padded": True, "attention.dropout": 0.1},
        {"model.kind": "encoder-decoder", "model.decoder_layers": 2, "data.padded": True},
        {"model.frozen": True, "optim.name": "muon"},
        {"precision.compute": "fp16", "precision.weights": "fp16", "precision.master": True, "batch.accumulation": 2},
        {"model.experts": 4, "model.active_experts": 2},
        {"precision.compute": "bf16", "attention.backend": "eager", "data.padded": True},
        {"precision.compute": "fp16", "optim.fused": True},
        {"precision.compute": "bf16", "precision.weights": "bf16", "lora.rank": 4, "memory.checkpointing": True},
        {"memory.chunked_loss": True, "batch.micro": 40, "batch.accumulation": 2, "attention.backend": "flash"},
        *({"optim.name": name} for name in ("sgd", "adafactor", "muon", "lion", "adamw-8bit", "other")),
    ],
    ids=str,
)
def test_each_kind_of_run_trains(facts):
    preparation, run = prepared(facts)
    trainer = Trainer(preparation.plan, lambda _: None)
    before = [weight.detach().clone() for weight in trainer.weights]
    assert [trainer.step(*preparation.plan.shapes[0]) for _ in range(2)] == [None, None]
    assert any(not torch.equal(old, new) for old, new in zip(before, trainer.weights, strict=True))
    assert sum(w.numel() for w in trainer.model.parameters()) == pytest.approx(run.model.params.value, rel=0.03)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("padded", [True, False])
def test_eager_attention_is_the_same_function_as_sdpa(causal, padded):
    query, key, value = torch.randn(2, 4, 8, 16), torch.randn(2, 2, 8, 16), torch.randn(2, 2, 8, 16)
    keep = torch.arange(8) < torch.tensor([[8], [5]]) if padded else None
    eager, sdpa = (Backend(prepared({"attention.backend": name})[0].plan, print) for name in ("eager", "sdpa"))
    torch.testing.assert_close(eager(query, key, value, keep, causal), sdpa(query, key, value, keep, causal))


def test_varying_shapes_keep_the_budget_and_include_cudnns_bad_length():
    plan = prepared({"batch.token_budget": 8192, "data.seq_len": 512, "data.varying": True})[0].plan
    assert plan.shapes == [(16, 512), (25, 320), (42, 192), (64, 128)]


def test_a_sharded_run_is_one_gpus_share():
    machine = HOST + 'gpus = [{ name = "H100", count = 4 }]'
    preparation, _ = prepared({}, str(FIXTURES / "prime/150m-fixed.toml"), machine)
    assert (preparation.plan.device, preparation.plan.layer_share, preparation.refusal) == ("cuda", 0.25, None)
    assert "one GPU's share" in preparation.differences[0]


def test_on_a_mac_the_cap_is_below_the_ram_and_never_above_the_users(monkeypatch):
    mac, facts = HOST + 'memory_used = "30 GiB"\ngpus = [{ name = "M4 Max" }]', {"hardware.device": "mps"}
    assert prepared(facts, machine=mac)[0].plan.memory_cap < 33 * GIB
    assert prepared(facts, machine=mac, memory=GIB)[0].plan.memory_cap == GIB
    env = write("a.env", "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.25")
    ((entry,),) = entries(
        [TINY, env], Workspace(Options(target=write("m.toml", "working_set = '40 GiB'\n" + mac), facts=facts)), []
    )
    assert prepare(entry.run, entry.machine, Limits()).plan.memory_cap == 10 * GIB


def test_the_cuda_cap_stays_below_what_is_free():
    with (
        mock.patch.object(torch.cuda, "mem_get_info", autospec=True, return_value=(20 * GIB + 2**28, 80 * GIB)),
        mock.patch.object(torch.cuda, "set_per_process_memory_fraction", autospec=True) as cap,
    ):
        device.Cuda().cap(60 * GIB, torch.bfloat16)
    cap.assert_called_once_with(0.25)


@pytest.mark.parametrize(("size", "fraction"), [(12 * GIB, 0.25), (500 * GIB, 2.0), (0, 1 / (48 * GIB))])
def test_the_mps_cap_passes_torchs_own_checks_and_is_never_zero(size, fraction):
    with (
        mock.patch.object(torch.mps, "recommended_max_memory", autospec=True, return_value=48 * GIB),
        mock.patch.object(torch._C, "_mps_setMemoryFraction", create=True) as cap,
    ):
        device.Mps().cap(size, torch.float32)
    cap.assert_called_once_with(fraction)


def test_a_share_has_the_whole_models_logits_on_a_part_of_its_weights():
    whole = prepared({"model.layers": 4, "model.vocab": 1001, "model.tied": False})[0].plan
    full, share = (Trainer(plan, print) for plan in (whole, replace(whole, layer_share=0.25, vocab_share=0.25)))
    sizes = [sum(weight.numel() for weight in trainer.weights) for trainer in (full, share)]
    assert sizes[1] == pytest.approx(sizes[0] / 4, rel=0.01)
    assert share.model(torch.randint(1001, (4, 32)), None).item() == pytest.approx(math.log(1001), rel=0.02)
