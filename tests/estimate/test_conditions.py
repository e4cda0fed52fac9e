"""An estimate says what it hangs on, and what it leaves out."""

import pytest

from helpers import as_json, cli, estimate, facts, findings, write

SHAPE = "model: {hidden_size: 768, n_blocks: 12, n_heads: 12, length: 1024}\noptim: {lr: 3.0e-4}\n"
TRAINER = "trainer:\n  devices: 4\n  precision: bf16\n  max_steps: 1000000\n"
TUNE = (
    "torchrun --nproc_per_node 8 train.py --model_name_or_path Qwen/Qwen2.5-7B --bf16 True --learning_rate 1e-3"
    " --per_device_train_batch_size 16 --model_max_length 8192"
)
POLICY = """
    worker:
      actor:
        micro_batch_size_per_device_for_update: {rows}
        padding_free: true
        model: {{model_path: Qwen/Qwen2.5-7B, enable_gradient_checkpointing: true}}
        optim: {{lr: 1.0e-6, strategy: adamw}}
        fsdp: {{enable_full_shard: true}}
    data: {{max_prompt_length: 2048, max_response_length: 2048}}
    trainer: {{n_gpus_per_node: {gpus}, nnodes: 1}}
"""


def text(path, *args, target="8xH100"):
    return cli("estimate", path, "--target", target, *args).stdout


def line(output, start):
    return next(each for each in output.splitlines() if each.strip().startswith(start))


@pytest.mark.parametrize(
    "batch",
    [
        "  accumulate_grad_batches: ${div_up:512,64}\nloader: {global_batch_size: 512, batch_size: 16}\n",
        "loader: {total_batch_size: 524288, micro_batch_size: 16}\n",
    ],
)
def test_the_time_is_that_of_the_tokens_counted(batch):
    config = write("a.yaml", SHAPE + TRAINER + batch)
    stated = text(config, "--set", "batch.accumulation=8", target="4xH100")
    assert "days" in line(stated, "the run")
    assert line(text(config, target="4xH100"), "the run").split() == line(stated, "the run").split()


def test_a_batch_that_may_be_the_total_is_named():
    config = write("a.yaml", f"{SHAPE}training: {{batch_size: 512}}\n")
    finding = findings(config, target="8xH100")["memory-tight"]
    assert finding["message"].startswith("if `training.batch_size` (512) is one device's batch, the run needs")
    assert "--set batch.micro=64" in finding["help"]


def test_a_length_that_is_a_cap_is_named():
    message = findings(write("a.sh", TUNE), target="8xH100")["memory-tight"]["message"]
    assert message.startswith("if rows reach 8,192 tokens")


def test_an_optimizer_and_a_type_that_are_guessed_are_named():
    command = "python train.py --model_name meta-llama/Llama-3.1-8B --lr 1e-3 --momentum 0.9 --dtype bfloat16"
    message = findings(write("a.sh", command), target="1xH100")["memory-tight"]["message"]
    assert message.startswith("if the optimizer keeps as much state as AdamW and `--dtype` leaves the weights in fp32")


@pytest.mark.parametrize(
    ("flags", "is_frozen"),
    [
        ("--mm_tunable_parts mm_mlp_adapter", True),
        ("--tune_mm_mlp_adapter True", True),
        ("--tune_mm_mlp_adapter True --mm_tunable_parts mm_mlp_adapter,mm_language_model", False),
    ],
)
def test_a_projector_that_trains_alone_has_no_state_to_speak_of(flags, is_frozen):
    assert (not estimate(write("a.sh", f"{TUNE} {flags}"), target="8xH100")["parts"]["optimizer"]) == is_frozen


def test_a_lower_bound_of_next_to_nothing_gives_way_to_its_causes():
    script = write("a.sh", "python train.py --model_name Qwen/Qwen2.5-7B --lr 1e-5 --batch_size 1 --seq_len 64")
    output = text(script)
    assert "no useful lower bound, for want of memory.offload, model.frozen" in line(output, "total")
    assert "at most" in line(output, "checkpoints")
    assert estimate(script, target="8xH100")["low_bytes"] > 0


@pytest.mark.parametrize(
    ("command", "generates"),
    [
        ("trl grpo --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 1e-6", True),
        ("python train_ppo.py --pretrain Qwen/Qwen2.5-0.5B --zero_stage 3 --actor_learning_rate 1e-6", True),
        ("trl sft --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 1e-6", False),
    ],
)
def test_generation_is_said_to_be_left_out(command, generates):
    script = write("a.sh", command)
    assert ("not counting generation" in text(script).splitlines()[0]) == generates
    assert ("vLLM" in " ".join(estimate(script, target="8xH100")["assumptions"])) == generates


def test_a_policy_is_sharded_and_has_a_length():
    config = write("a.yaml", POLICY.format(rows=1, gpus=8))
    assert (facts(config)["parallel.sharding"], facts(config)["data.seq_len"]) == ("full", 4096)
    assert estimate(config, target="8xH100")["needs"] == "the memory of generation"


GRPO = (
    "trl {method} --model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 1e-6 --per_device_train_batch_size {rows}"
    " --bf16 --gradient_checkpointing false"
)


def test_no_verdict_promises_room_for_generation():
    script, length = write("a.sh", GRPO.format(method="grpo", rows=1)), ("--set", "data.seq_len=1024")
    run = estimate(script, *length, target="1xH100")
    assert (run["verdict"], run["high_bytes"], run["gpus_that_fit"]) == ("unknown", None, [])
    assert run["left_out"].startswith("generation")
    assert "no verdict: it has room, but that is not counting generation" in text(script, *length, target="1xH100")
    compared = text(script, *length, "--target", "1xA100", target="1xH100")
    assert "no verdict, counted in part" in compared.splitlines()[-1]
    unchecked = as_json("check", script, *length, "--target", "1xH100")["not_checked"]
    assert {each["rule"]: each["needs"] for each in unchecked}["memory-tight"] == "the memory of generation"
    plain = estimate(write("b.sh", GRPO.format(method="sft", rows=1)), *length, target="1xH100")
    assert (plain["verdict"], plain["left_out"], plain["needs"]) == ("fits", None, None)


def test_a_policy_that_is_too_large_by_itself_keeps_its_warning_and_remedies():
    script, length = write("a.sh", GRPO.format(method="grpo", rows=64)), ("--set", "data.seq_len=2048")
    run = estimate(script, *length, target="RTX 4090")
    assert (run["verdict"], bool(run["remedies"])) == ("tight", True)
    assert "not counting generation" in findings(script, *length, target="RTX 4090")["memory-tight"]["message"]


def test_caps_on_generated_rows_alone_give_no_warning():
    answer = as_json("check", write("a.yaml", POLICY.format(rows=40, gpus=8)), "--target", "8xH100")
    assert {each["rule"]: each["needs"] for each in answer["not_checked"]}["memory-tight"] == "data.seq_len"
    assert "memory-tight" in findings(write("b.yaml", POLICY.format(rows=1, gpus=1)), target="8xH100")


def test_deepspeed_settings_that_were_not_read_may_offload():
    flags = "--model_name meta-llama/Llama-3.1-8B --lr 1e-5 --batch_size 4 --max_length 1024 --bf16"
    script = write("a.sh", f"deepspeed --num_gpus 1 train.py --deepspeed_config ds_$1.json {flags}")
    assert "nothing is offloaded" in findings(script, target="1xH100")["memory-tight"]["message"]
