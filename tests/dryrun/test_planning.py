from dataclasses import replace

import pytest
from torch.profiler import profile

from helpers import FIXTURES, write
from preflight.dryrun.planning import CannotDryRunError, Limits, prepare
from preflight.dryrun.standin.train import Trainer
from preflight.engine.api import entries
from preflight.engine.workspace import Options, Workspace
from preflight.estimate.codebases import Codebase
from preflight.estimate.tensors import peak, total
from preflight.estimate.workload import Picker, workload

SIZES = {"model.layers": 3, "model.hidden": 128, "model.ffn": 512, "model.vocab": 1024, "data.seq_len": 64}


def prepared(facts, gpus=""):
    machine = write("host.toml", f'memory = "64 GiB"\ngpus = [{gpus}]')
    ((entry,),) = entries([str(FIXTURES / "tiny/tiny.toml")], Workspace(Options(target=machine, facts=facts)), [])
    return prepare(entry.run, entry.machine, Limits()), entry.run


def measured_peak(plan):
    """The most that PyTorch's CPU allocator holds over two steps."""
    with profile(profile_memory=True) as profiler:
        trainer = Trainer(plan, lambda _: None)
        for _ in range(2):
            trainer.step(*plan.shapes[0])
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = most = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        most = max(most, held)
    return most


@pytest.mark.parametrize(
    "facts",
    [
        {},
        {"model.gated": True, "model.kv_heads": 2, "model.tied": False},
        {"attention.backend": "eager", "batch.accumulation": 2},
        {"memory.checkpointing": True},
        {"memory.chunked_loss": True, "batch.micro": 16},
        {"lora.rank": 4},
        {"model.experts": 4, "model.active_experts": 2},
        {"model.kind": "encoder-decoder", "model.decoder_layers": 2},
        {"batch.micro": 1, "data.seq_len": 8},
    ],
    ids=str,
)
def test_the_standins_measured_peak_is_the_estimate(facts):
    preparation, run = prepared(SIZES | facts)
    measured, estimate = measured_peak(preparation.plan), run.estimate.value
    # The stand-in returns only its loss, so its logits do not last through the backward pass.
    work = replace(workload(run, Picker("likely")), codebase=Codebase(holds_logits=False))
    assert estimate.low <= measured <= estimate.high
    assert total(peak(work)) == pytest.approx(measured, rel=0.05)


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"memory.offload": True}, "offload state"),
        ({"memory.activation_offload": True}, "offload activations"),
        ({"optim.in_backward": True}, "step during the backward pass"),
        ({"model.transformer": False}, "this model is not one"),
    ],
)
def test_what_the_standin_cannot_stand_for(facts, reason):
    with pytest.raises(CannotDryRunError, match=reason):
        prepared(facts)


def test_a_teacher_is_noted():
    assert "it holds no teacher model" in prepared({"memory.teacher_params": 1000})[0].differences


def test_the_share_is_of_the_shard_group():
    facts = {"hardware.device": "cuda", "parallel.sharding": "full", "parallel.shard_group": 2}
    assert prepared(facts, '{ name = "H100", count = 8 }')[0].plan.layer_share == 0.5
