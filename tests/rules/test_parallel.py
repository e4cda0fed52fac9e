"""The parallel family, at the edges where it must stay quiet or be milder."""

import pytest

from helpers import findings, severities, write

MEGATRON = (
    "torchrun --nproc_per_node 8 pretrain_gpt.py --micro-batch-size 1 --lr 3e-4 --train-iters 1000 --seq-length 2048 "
    "--hidden-size 1024 --num-attention-heads 16 --num-layers 30 "
)


def titan(degrees, processes=8):
    write("train.toml", f'[model]\nname = "llama3"\nflavor = "8B"\n[parallelism]\n{degrees}\n')
    return write("run.sh", f"torchrun --nproc_per_node {processes} -m torchtitan.train --job.config_file train.toml")


@pytest.mark.parametrize(
    ("degrees", "processes", "severity"),
    [
        ("data_parallel_shard_degree = 4", 8, "error"),
        ("data_parallel_shard_degree = 4\ndata_parallel_replicate_degree = 2", 8, None),
        ("tensor_parallel_degree = 4", 8, None),
        ("tensor_parallel_degree = 4", 6, "error"),
        ("tensor_parallel_degree = 4", "$(wc -l < gpus)", None),
        ("expert_parallel_degree = 8\ntensor_parallel_degree = 2", 8, None),
    ],
)
def test_degrees_against_processes(degrees, processes, severity):
    assert severities(titan(degrees, processes)).get("degrees-do-not-fit-gpus") == severity


def test_a_config_alone_is_held_against_the_target():
    titan("data_parallel_shard_degree = 16")
    assert severities("train.toml", target="8xH100")["degrees-do-not-fit-gpus"] == "warning"
    assert "degrees-do-not-fit-gpus" not in severities("train.toml")


def test_nodes_that_generate_are_not_the_trainers():
    config = """
        cluster: {gpus_per_node: 8, num_nodes: 3}
        policy:
          model_name: Qwen/Qwen2.5-7B
          train_micro_batch_size: 1
          megatron_cfg: {tensor_model_parallel_size: 4, context_parallel_size: 4, optimizer: {lr: 1.0e-6}}
    """
    assert "degrees-do-not-fit-gpus" in severities(write("a.yaml", config))
    apart = config + "      generation: {colocated: {enabled: false, resources: {num_nodes: 1}}}"
    assert "degrees-do-not-fit-gpus" not in severities(write("a.yaml", apart))


def test_older_megatron_shortens_a_pipeline():
    script = write("a.sh", MEGATRON + "--tensor-model-parallel-size 8 --pipeline-model-parallel-size 2")
    assert severities(script)["degrees-do-not-fit-gpus"] == "warning"
    assert severities(script, "--set", "packages.megatron-core=0.14.0")["degrees-do-not-fit-gpus"] == "error"


def test_megatron_copies_key_heads():
    script = write("a.sh", MEGATRON + "--group-query-attention --num-query-groups 2 --tensor-model-parallel-size 4")
    assert "degree-does-not-divide-heads" not in severities(script)


def test_stages_that_are_uneven_on_purpose():
    script = write("a.sh", MEGATRON + "--pipeline-model-parallel-size 4 --decoder-first-pipeline-num-layers 6")
    assert "degree-does-not-divide-layers" not in severities(script)


@pytest.mark.parametrize(
    ("engine", "passes", "expected"),
    [("1f1b", 6, {"too-few-microbatches"}), ("1f1b", 7, set()), ("afab", 2, {"pipeline-mostly-idle"})],
)
def test_microbatches_by_schedule(engine, passes, expected):
    config = f"""
        parallelism: {{dp: 1, tp: 1, pp: 8, pp_engine: {engine}}}
        tokens: {{micro_batch_size: 2, batch_accumulation_per_replica: {passes}}}
    """
    assert severities(write("a.yaml", config)).keys() & {"too-few-microbatches", "pipeline-mostly-idle"} == expected


@pytest.mark.parametrize(
    ("processes", "flags", "version", "severity"),
    [
        (2, "", "4.46.3", "warning"),
        (2, "--ddp_find_unused_parameters True", "4.46.3", "error"),
        (2, "--ddp_find_unused_parameters True", "5.27.1", None),
        (2, "--ddp_find_unused_parameters False", "4.46.3", None),
        (2, "--fsdp full_shard", "4.46.3", None),
        (1, "", "4.46.3", None),
    ],
)
def test_reentrant_checkpointing(processes, flags, version, severity):
    command = f"torchrun --nproc_per_node {processes} train.py --model_name_or_path gpt2 --learning_rate 2e-4 "
    write("train.py", "import transformers\ntransformers.HfArgumentParser(transformers.TrainingArguments)\n")
    script = write("a.sh", command + f"--use_peft --gradient_checkpointing {flags}")
    found = severities(script, "--set", f"packages.transformers={version}")
    assert found.get("reentrant-checkpointing-with-ddp") == severity


@pytest.mark.parametrize(("gpus", "severity"), [(1, "error"), (2, None)])
def test_rollout_groups_against_gpus(gpus, severity):
    command = (
        "python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo actor_rollout_ref.actor.optim.lr=1e-6 "
        "actor_rollout_ref.model.path=Qwen/Qwen2.5-7B actor_rollout_ref.rollout.tensor_model_parallel_size=2 "
        f"data.train_batch_size=64 trainer.total_epochs=1 trainer.nnodes=1 trainer.n_gpus_per_node={gpus}"
    )
    assert severities(write("a.sh", command)).get("rollout-degree-does-not-divide") == severity


@pytest.mark.parametrize(("launcher", "fires"), [("python", False), ("torchrun --nproc_per_node 8", True)])
def test_megatron_without_a_launcher_is_one_process(launcher, fires):
    script = write("a.sh", f"{launcher} pretrain_gpt.py --micro-batch-size 4 --global-batch-size 8 --lr 1e-4")
    assert ("batch-not-divisible" in findings(script, target="8xH100")) is fires


def test_a_node_count_that_cannot_be_read_is_slurms():
    launch = "srun torchrun --nnodes $(count) --nproc_per_node 8 --rdzv_endpoint $HEAD:1 train.py --lr 1e-4"
    script = write("a.sh", f"#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-task=8\n{launch}")
    assert "node-count-mismatch" not in findings(script, target="32xH100")


def test_nccls_traffic_is_between_the_cards_in_use():
    script = write("a.sh", "NCCL_P2P_DISABLE=1 torchrun --nproc_per_node 4 train.py --lr 1e-4 --batch_size 8")
    assert "between 4 H100" in findings(script, target="8xH100")["nccl-transport-disabled"]["message"]
