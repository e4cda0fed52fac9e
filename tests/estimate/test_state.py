"""Each way of spreading or shrinking the state, against its textbook bytes for a parameter."""

from dataclasses import replace

import pytest

from preflight.catalog.models import find_model
from preflight.core.environment import Environment
from preflight.core.run import Run
from preflight.estimate import state
from preflight.estimate.activations import activations
from preflight.estimate.linears import lora_params
from preflight.estimate.logits import logits
from preflight.estimate.tensors import peak
from preflight.estimate.workload import Picker, workload

ZERO = {"engine": "deepspeed", "master": True}
FSDP = {"engine": "fsdp2", "master": True}


def work(model="meta-llama/Llama-3.1-8B", dialect="torchtitan", **changes):
    known = find_model(model)
    facts = {f"model.{name}": value for name, value in vars(known.shape).items()}
    facts |= {"precision.weights": "bf16", "precision.compute": "bf16", "parallel.gpus": 8}
    facts |= {"batch.micro": 1, "data.seq_len": 4096}
    return replace(workload(Run(dialect, Environment()).with_facts(facts), Picker("likely")), **changes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (2, 2, 4)),
        ({"weights": "fp32"}, (4, 4, 8)),
        (ZERO | {"sharding": "optimizer"}, (2, 2, 12 / 8)),
        (ZERO | {"sharding": "gradients"}, (2, 2 / 8, 12 / 8)),
        (ZERO | {"sharding": "full"}, (2 / 8, 2 / 8, 12 / 8)),
        (ZERO | {"sharding": "full", "offload": True}, (2 / 8, 0, 0)),
        (ZERO | {"sharding": "full", "offload": True, "weight_offload": True}, (0, 0, 0)),
        (FSDP | {"sharding": "full"}, (4 / 8, 4 / 8, 8 / 8)),
        (FSDP | {"sharding": "full", "shard_group": 4}, (1, 1, 2)),
        (FSDP | {"sharding": "full", "defers_reduction": True}, (4 / 8, 4, 8 / 8)),
        ({"engine": "megatron", "master": True, "model_split": 2}, (1, 2, 6)),
        ({"model_split": 4, "pipeline": 2}, (2 / 4, 2 / 4, 1)),
        ({"model_split": 4, "context": 4}, (2, 2, 4)),
        ({"reference_model": True}, (4, 2, 4)),
        ({"teacher_params": 16_060_522_496}, (6, 2, 4)),
        ({"in_backward": True}, (2, 0, 4)),
        ({"optimizer": "adamw-8bit"}, (2, 2, 2.03)),
        ({"optimizer": "adafactor"}, (2, 2, 0)),
        ({"optimizer": "sgd", "momentum": False}, (2, 2, 0)),
        ({"optimizer": "sgd", "momentum": True}, (2, 2, 2)),
        ({"optimizer": "muon"}, (2, 2, 2.26)),
    ],
    ids=str,
)
def test_bytes_a_parameter(changes, expected):
    run = work(**changes)
    sizes = [part(run) / run.params for part in (state.weights, state.gradients, state.optimizer)]
    assert sizes == pytest.approx(expected, abs=0.005)


def test_lora_is_its_own_reference_and_has_pefts_count():
    run = work(lora_rank=16, lora_targets=("all-linear",))
    assert lora_params(run) == 41_943_040
    assert state.weights(replace(run, reference_model=True)) == state.weights(run)


def test_only_ddp_keeps_a_second_copy_of_the_gradients():
    assert state.communication_buffers(work()) == state.gradients(work())
    assert state.communication_buffers(work(gpus=1)) == state.communication_buffers(work(**FSDP, sharding="full")) == 0


def test_expert_parallelism_spreads_the_experts_alone():
    run = work("mistralai/Mixtral-8x7B-v0.1", expert=8)
    assert state.weights(run) / 2 == pytest.approx(7.24e9, rel=0.001)  # Mistral 7B: the same, with one expert


@pytest.mark.parametrize("split", [{"context": 4}, {}], ids=["context", "tensor"])
def test_a_split_of_the_tokens_or_the_matrices_divides_activations_and_logits(split):
    whole, part = work(), work(model_split=4, **split)
    assert activations(part).saved == pytest.approx(activations(whole).saved / 4, rel=0.01)
    assert logits(part).backward == logits(whole).backward / 4


def test_a_full_pipelines_first_stage_holds_the_activations_of_a_whole_model():
    full = peak(work(model_split=4, pipeline=4, in_flight=4, rows=4))
    assert full["activations"] == pytest.approx(activations(work(rows=4)).saved, rel=0.03)


def test_a_teachers_logits_are_held_beside_the_students():
    assert logits(work(teacher_params=1)).backward - logits(work()).backward == 6 * 4096 * 128_256


def test_a_short_target_shrinks_only_the_decoder():
    long, short = (work("google-t5/t5-large", target_length=length) for length in (4096, 64))
    assert logits(short).backward == logits(long).backward / 64
    assert 0.4 < activations(short).saved / activations(long).saved < 0.6
