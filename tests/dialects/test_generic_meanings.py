"""Keys of home-grown trainers whose meaning depends on their neighbours."""

import pytest

from helpers import facts, shown, write

MOE = (
    "--num-layers 48 --hidden-size 2048 --ffn-hidden-size 6144 --num-attention-heads 32 --group-query-attention "
    "--num-query-groups 4 --kv-channels 128 --swiglu --vocab-size 151936 --untie-embeddings-and-output-weights "
    "--num-experts 128 --moe-router-topk 8 --moe-ffn-hidden-size 768 --micro-batch-size 1 --seq-length 4096 "
    "--train-iters 10"
)


def script(flags):
    return write("job.sh", f"python train.py --lr 1e-4 {flags}")


@pytest.mark.parametrize(("more", "origin"), [("", "derived"), ("--moe-shared-expert-intermediate-size 64", "assumed")])
def test_experts_have_their_own_width(more, origin):
    found = shown(script(f"{MOE} {more}"))["facts"]
    assert found["model.params"]["value"] == pytest.approx(30.5e9, rel=0.01)  # Qwen3-30B-A3B
    assert (found["model.params"]["origin"], found["model.active_experts"]["value"]) == (origin, 8)


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("network.type=lora network.linear=4", "lora.rank", 4),
        ("--finetuning_type lora", "lora.rank", 16),
        ("--finetuning_type lora --lora_r 2", "lora.rank", 2),
        ("--use_lora", "lora.rank", 16),
        ("network.type=lora --use_lora false", "lora.rank", None),
        ("train.model_name=asr model.llm_name=vicuna-7b-v1.5", "model.name", "vicuna-7b-v1.5"),
        (
            "model_name=asr llm=vicuna-7b-v1.5 llm_path=lmsys/vicuna-7b-v1.5",
            "model.name",
            "lmsys/vicuna-7b-v1.5",
        ),
        ("dataset_config.model_name=clap", "model.name", None),
        ("--model_name mine", "model.name", "mine"),
        ("student.init_from=Qwen/Qwen2.5-0.5B", "model.name", "Qwen/Qwen2.5-0.5B"),
        ("--init_from scratch", "model.name", None),
        ("--mini-batch-size 128", "batch.size", 128),
        ("--mini-batch-size 128 --batch-size 512", "batch.size", 512),
        ("--mini-batch-size 128 --num-envs 8", "batch.size", None),
        ("--freeze_llm true", "model.frozen", True),
        ("--nepochs 2", "schedule.epochs", 2),
        ("--actor-num-nodes 32 --actor-num-gpus-per-node 4 --num-gpus-per-node 8", "parallel.gpus", 128),
        ("--use_remove_padding true", "attention.backend", "flash"),
        ("--padding_free true --attn_implementation sdpa", "attention.backend", "sdpa"),
    ],
)
def test_meanings(flags, name, value):
    assert facts(script(flags)).get(name) == value


@pytest.mark.parametrize(("other", "rate"), [("train_conf_gan", 1e-5), ("second", None)])
def test_a_variant_of_a_section_does_not_contradict_it(other, rate):
    config = write("a.yaml", f"train_conf: {{lr: 0.00001, max_epoch: 20}}\n{other}: {{lr: 0.0002, max_epoch: 20}}")
    assert facts(config).get("optim.lr") == rate


@pytest.mark.parametrize(("use", "compute"), [("true", "fp16"), ("false", None)])
def test_fsdp_computes_in_its_param_dtype(use, compute):
    read = facts(write("a.yaml", f"lr: 0.001\nbatch_size: 4\nfsdp: {{use: {use}, param_dtype: float16}}\n"))
    assert read.get("precision.compute") == compute
    assert read.get("precision.weights") != "fp16"


def test_a_family_may_name_the_model_and_a_width_the_context():
    read = facts(write("a.sh", "python train.py --lr 1e-5 --model_family llama2-7b --max_context_width 2048"))
    assert (read["model.name"], read["data.seq_len"]) == ("llama2-7b", 2048)


def test_offloaded_activations_leave_checkpointing_open():
    assert "memory.checkpointing" not in facts(write("a.yaml", "lr: 0.001\nbatch_size: 4\noffload_activations: 1\n"))
