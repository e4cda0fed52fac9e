"""Trainers as their own sources define their keys, in files and in flags."""

import pytest

from helpers import facts, write
from preflight.core.document import Document, Node
from preflight.core.environment import Environment
from preflight.core.machine import Packages
from preflight.core.run import Run
from preflight.core.tree import put
from preflight.dialects import generic
from preflight.dialects.reader import Reader
from preflight.launch.files import Files
from preflight.launch.flags import read_flags
from preflight.launch.job import Job
from preflight.launch.words import command_line
from preflight.resolve.compose import compose
from preflight.sources.load import load

UNKNOWN = object()
MEGATRON = "--micro-batch-size 2 --seq-length 4096 --train-iters 900 --lr 3e-4"
VERL = "actor_rollout_ref.actor.optim.lr=1e-6 actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4"


def as_document(arguments):
    words = command_line(arguments.split())
    root = Node({}, words[0].span)
    for flag in read_flags(words):
        root = put(root, tuple(flag.name.split(".")), flag.node())
    return Document(words[0].span.source, "flags", root)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            f"{MEGATRON} --tensor-model-parallel-size 4 --pipeline-model-parallel-size 2 --sequence-parallel",
            {"batch.micro": 2, "data.seq_len": 4096, "parallel.tensor": 4, "parallel.model_split": 8},
        ),
        (
            f"{MEGATRON} --save /ckpt --save-interval 50 --use-distributed-optimizer --swiglu --num-query-groups 8",
            {
                "checkpoint.dir": "/ckpt",
                "checkpoint.interval": 50,
                "parallel.sharding": "optimizer",
                "model.gated": True,
                "model.kv_heads": UNKNOWN,
            },
        ),
        (f"{MEGATRON} --group-query-attention --num-query-groups 8", {"model.kv_heads": 8}),
        (f"{MEGATRON} --tp-size $TP --pp-size 2", {"parallel.pipeline": 2, "parallel.model_split": UNKNOWN}),
        (
            "--arch transformer --max-tokens 4096 --update-freq 8 --lr 5e-4 --max-update 900 --save-interval 2",
            {"batch.token_budget": 4096, "batch.accumulation": 8, "checkpoint.interval_epochs": 2},
        ),
        (
            "--train-data a.tar --model RN50 --warmup 500 --batch-size 64 --lr 1e-3 --accum-freq 2 --workers 6",
            {"batch.micro": 64, "schedule.warmup_steps": 500, "batch.accumulation": 2, "data.workers": 6},
        ),
        (
            "--pretrained_model_name_or_path a/b --train_batch_size 1 --learning_rate 1e-5 --resolution 512"
            " --checkpoints_total_limit 3",
            {"batch.micro": 1, "data.image_size": 512, "checkpoint.keep": 3},
        ),
        ("--train_batch_size 32 --learning_rate 1e-5", {"batch.micro": UNKNOWN, "batch.size": 32}),
        ("--batch_size=12 --block_size=64 --max_iters=2000", {"batch.micro": 12, "data.seq_len": 64}),
        (
            "--pretrain a/b --micro_train_batch_size 2 --train_batch_size 128 --actor_learning_rate 5e-7"
            " --critic_learning_rate 9e-6 --zero_stage 3 --lora_rank 0",
            {"model.name": "a/b", "batch.total": 128, "optim.lr": 5e-7, "parallel.sharding": "full", "lora.rank": None},
        ),
        (
            f"{VERL} critic.optim.lr=1e-5 critic.model.path=c/d actor_rollout_ref.model.path=a/b trainer.nnodes=2"
            " trainer.n_gpus_per_node=8 actor_rollout_ref.rollout.tensor_model_parallel_size=2",
            {"optim.lr": 1e-6, "batch.micro": 4, "model.name": "a/b", "parallel.nodes": 2, "parallel.tensor": UNKNOWN},
        ),
        (f"{VERL} actor_rollout_ref.actor.use_dynamic_bsz=True", {"batch.micro": UNKNOWN}),
        ("--lr 1e-6 --num_generations 8 --num_iterations 1", {"schedule.steps": UNKNOWN}),
        ("--lr 0.01 --batch_size 256 --total_batch_size 512", {"batch.micro": 256, "batch.total": 512}),
        ("--lr 0.01 --batch_size 512 --total_batch_size 512", {"batch.micro": UNKNOWN}),
        (
            "--device-batch-size=32 --max-seq-len=512 --total-batch-size=16384 --num-iterations=50",
            {"batch.step_tokens": 16384, "batch.total": UNKNOWN},
        ),
        ("--blr 1e-3 --batch_size 64 --accum_iter 4", {"batch.micro": 64, "optim.lr": UNKNOWN}),
        ("--lr 1e-3 --env_id Pong --update_freq 4", {"batch.accumulation": UNKNOWN}),
        ("--lr 1e-3 --epochs 9 --num_nodes 2708", {"parallel.nodes": UNKNOWN}),
    ],
)
def test_flags(arguments, expected):
    document, env = as_document(arguments), Environment()
    run = Run("generic", env)
    assert generic.recognises(document)
    generic.read(Reader(document, run, Packages(), Job(document, env)))
    assert {name: run.sheet[name].get(UNKNOWN) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("optimization: {lr: [0.0005], update_freq: [4]}", {"optim.lr": 5e-4, "batch.accumulation": 4}),
        ("optimization: {lr: [0.1, 0.01], max_update: 9}", {"optim.lr": UNKNOWN}),
        ("SOLVER: {IMS_PER_BATCH: 16, BASE_LR: 0.02, MAX_ITER: 900}", {"optim.lr": 0.02, "batch.total": 16}),
        ("run: {init_lr: 1.0e-5, batch_size_train: 8, max_len: 20, num_beams: 3}", {"data.seq_len": UNKNOWN}),
        ("learning_rate: 2\ndecay_method: noam\nbatch_size: 8", {"optim.lr": UNKNOWN}),
        ("lr: 0.001\nscheduler: NoamHoldAnnealing\nbatch_size: 8", {"optim.lr": 0.001}),
        ("lr_adam: 0.001\nAdam: {lr: 0}\nbatch_size: 8", {"optim.lr": UNKNOWN}),
        ("lr_adam: 0.001\nAdam: {lr: !ref <lr_adam>}\nbatch_size: 8", {"optim.lr": 0.001}),
        ("lr: !env LR\nhead: {lr: 0.1}\nbatch_size: 8", {"optim.lr": UNKNOWN}),
        ("lr: 0.001\nother: {enabled: false, lr: 0.1}\nbatch_size: 8", {"optim.lr": 0.001}),
        ("job: {vars: {n: 64}, lr: 0.001, seq_len: '${vars.n}'}", {"data.seq_len": 64}),
        ("jobs: [{net: {type: lora}, train: {lr: 0.001, steps: 9}}]", {"optim.lr": 0.001, "lora.rank": 16}),
        ("lr: 0.001\nepochs: 9\nquantization: {block_size: 64}", {"data.seq_len": UNKNOWN}),
        ("lr: 0.001\ncheckpoint: {keep: -1}", {"checkpoint.keep": None}),
        ("pipe_parallel_size: 1\nlr: 0.1\nintermediate_size: 32768\nmlp_multiple_of: 256", {"model.ffn": UNKNOWN}),
        ("lr: 0.1\nepochs: 9\nfsdp: {wrapping: by_block}", {"parallel.sharding": "full"}),
        ("lr: 0.1\nepochs: 9\nfsdp: {enabled: false, wrapping: by_block}", {"parallel.sharding": UNKNOWN}),
        ("model: {train_ds: {batch_size: 16}, optim: {lr: 0.001}}\nexp_manager: {name: a}", {"batch.micro": 16}),
        ("pipe_parallel_size: 0\nnum_layers: 2\nseq_length: 64", {"data.seq_len": 64, "parallel.pipeline": 1}),
    ],
)
def test_files(text, expected):
    read = facts(write("a.yaml", text))
    assert {name: read.get(name, UNKNOWN) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", "apiVersion: v1\nkind: ConfigMap\ndata: {LR: 0.1, EPOCHS: 9}", False),
        ("a.yaml", "on: push\njobs: {smoke: {env: {LR: 0.1, EPOCHS: 9}}}", False),
        ("a.yaml", "services: {train: {environment: {LR: 0.1, EPOCHS: 9}}}", False),
        ("a.yaml", "transformers_version: 4.40.0\nlearning_rate: 0.1\nvocab_size: 9", False),
        ("a.yaml", "method: grid\nparameters: {lr: 0.1, epochs: 9}", False),
        ("a.yaml", "lr: 0.1\nepochs: 9\neval_only: true", False),
        ("a.yaml", "lr: 0.1\nepochs: 9\nmode: test", False),
        ("caption_eval.yaml", "lr: 0.1\nepochs: 9\nevaluate: true", False),
        ("caption.yaml", "lr: 0.1\nepochs: 9\nevaluate: true", True),
        ("small_eval.yaml", "lr: 0.1\nepochs: 9", True),
        ("eval.yaml", "_base_: base.yaml\nweights: a.pt", False),
        ("train_and_eval.yaml", "_base_: base.yaml\nweights: a.pt", True),
        ("demo/small.yaml", "_base_: base.yaml\nweights: a.pt", True),
    ],
)
def test_what_is_a_training_config(name, text, expected):
    write("base.yaml", "lr: 0.1\nepochs: 9")
    assert generic.recognises(compose(load(write(name, text)), Files())[0]) is expected
