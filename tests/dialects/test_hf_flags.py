import pytest
from jobs import UNKNOWN, document, run_of, values

from helpers import facts, write
from preflight.dialects import dialect_of_program, recognise

HEAD = "--model_name_or_path meta-llama/Llama-3.1-8B --per_device_train_batch_size 4 --learning_rate 2e-5 "


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"batch.micro": 4, "optim.lr": 2e-5, "lora.rank": None, "parallel.sharding": "none"}),
        ("--bf16 True --model_max_length 2048", {"precision.compute": "bf16", "data.seq_len": 2048}),
        ("--bf16 False --fp16", {"precision.compute": "fp16"}),
        ("--fsdp 'full_shard auto_wrap'", {"parallel.sharding": "full", "memory.offload": False}),
        ("--fsdp shard_grad_op offload", {"parallel.sharding": "gradients", "memory.offload": True}),
        ("--fsdp ''", {"parallel.sharding": "none"}),
        ("--fsdp full_shard --fsdp_config absent.json", {"parallel.sharding": "full", "memory.offload": UNKNOWN}),
        ("--lora_enable True --lora_r 128 --bits 4", {"lora.rank": 128, "model.quantized_bits": 4}),
        ("--lora_enable False --lora_r 128 --bits 16", {"lora.rank": None, "model.quantized_bits": None}),
        ("--use_lora --q_lora", {"lora.rank": 16, "model.quantized_bits": 4}),
        ("--use_peft $PEFT", {"lora.rank": UNKNOWN}),
        ("--load_in_4bit $QUANT", {"model.quantized_bits": UNKNOWN}),
        ("--pretrain_mm_mlp_adapter projector.bin", {"lora.rank": None, "model.frozen": False}),
        ("--tune_mm_mlp_adapter True", {"lora.rank": None, "model.frozen": True}),
        ("--block_size 1024", {"data.seq_len": 1024, "data.varying": False}),
        ("--save_strategy no --save_total_limit 2", {"checkpoint.enabled": False, "checkpoint.keep": 2}),
        ("--warmup_ratio $RATIO", {"schedule.warmup_steps": UNKNOWN}),
        ("--beta 0.1 --max_token_length 4096", {"data.seq_len": UNKNOWN}),
        ("--checkpointing_steps 200 --num_warmup_steps 9", {"checkpoint.interval": 200, "schedule.warmup_steps": 9}),
        ("--checkpointing_steps epoch", {"checkpoint.interval_epochs": 1, "optim.fused": False}),
        ("--deepspeed --zero_stage 3 --lora_dim 64", {"parallel.sharding": "full", "lora.rank": 64}),
    ],
)
def test_flags(flags, expected):
    run = run_of(document(HEAD + flags), program="train.py", launcher="torchrun")
    assert run.dialect == "hf"
    assert values(run, expected) == expected
    assert run.invalid == []


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("trl sft", {"optim.lr": 2e-5, "batch.paired": False, "data.seq_len": 1024}),
        ("trl dpo", {"optim.lr": 1e-6, "batch.paired": True, "memory.reference_model": True}),
        ("trl/scripts/kto.py", {"batch.paired": False, "memory.reference_model": True}),
        ("trl.scripts.reward", {"optim.lr": 1e-4, "batch.paired": True, "memory.reference_model": False}),
        ("examples/pytorch/language-modeling/run_clm.py", {"optim.lr": 5e-5, "checkpoint.interval": 500}),
        ("examples/pytorch/language-modeling/run_clm_no_trainer.py", {"checkpoint.enabled": False}),
        ("run_clm_no_trainer.py", {"checkpoint.enabled": UNKNOWN}),
    ],
)
def test_the_program_picks_the_defaults(program, expected):
    run = run_of(document("--model_name_or_path gpt2 --do_train"), program=program)
    assert values(run, expected) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--model_name robot", {"model.name": "Qwen/Qwen2.5-7B", "lora.rank": 8, "batch.accumulation": UNKNOWN}),
        ("--train_type full", {"lora.rank": None, "optim.lr": 1e-5, "batch.micro": 1, "memory.checkpointing": True}),
        ("--tuner_type adalora", {"model.frozen": UNKNOWN}),
        ("--deepspeed zero3_offload", {"parallel.sharding": "full", "memory.offload": True}),
        ("--quant_bits 4 --attn_impl flash_attn", {"model.quantized_bits": 4, "attention.backend": "flash"}),
    ],
)
def test_ms_swift(flags, expected):
    assert values(run_of(document(f"--model Qwen/Qwen2.5-7B {flags}"), program="swift sft"), expected) == expected


@pytest.mark.parametrize(("program", "verdict"), [("trl sft", "oom"), ("train.py", "tight")])
def test_only_a_known_program_is_sure_to_run_out_of_memory(program, verdict):
    run = run_of(document(HEAD + "--bf16"), target="RTX 4090", program=program, launcher="python")
    assert run.estimate.value.verdict == verdict


def test_a_scripts_own_special_values_are_not_faults():
    run = run_of(document(HEAD + "--block_size -1"))
    assert (run.data.seq_len.known, run.invalid) == (False, [])


def test_fsdp_options_in_a_file():
    write("fsdp.json", '{"fsdp_version": 2, "reshard_after_forward": false, "activation_checkpointing": true}')
    run = run_of(document(HEAD + "--fsdp --fsdp_config fsdp.json"))
    assert (run.parallel.sharding.value, run.memory.checkpointing.value) == ("gradients", True)
    assert run.parallel.sharding.span.source.name == "fsdp.json"


def test_prediction_is_no_run():
    assert recognise(document("--model_name_or_path gpt2 --do_predict --per_device_eval_batch_size 8")) is None


@pytest.mark.parametrize(
    ("program", "dialect"),
    [
        ("trl grpo", "hf"),
        ("trl vllm-serve", None),
        ("axolotl train", "axolotl"),
        ("axolotl.cli.train", "axolotl"),
        ("axolotl inference", None),
        ("lmf train", "llamafactory"),
        ("llamafactory-cli train", "llamafactory"),
        ("llamafactory-cli export", None),
        ("src/train.py", None),
    ],
)
def test_programs(program, dialect):
    found = dialect_of_program(program)
    assert (found and found.name) == dialect


@pytest.mark.parametrize(
    ("program", "code", "is_trl"),
    [("run_glue_no_trainer.py", None, False), ("tune.py", "import torch", False), ("tune.py", "import trl", True)],
)
def test_a_max_length_alone_does_not_make_a_script_trls(program, code, is_trl):
    if code:
        write(program, code)
    command = f"python {program} --model_name_or_path gpt2 --per_device_train_batch_size 8 --max_length 128"
    found = facts(write("job.sh", command))
    assert (found["precision.compute"], found["memory.checkpointing"]) == ("bf16" if is_trl else "fp32", is_trl)


@pytest.mark.parametrize(
    ("model", "flags", "length"),
    [
        ("huggyllama/llama-13b", "--source_max_len 16 --target_max_len 512", 528),
        ("huggyllama/llama-13b", "--max_source_length 16 --max_target_length 512", 528),
        ("huggyllama/llama-13b", "--max_seq_length 600 --max_target_length 512", 600),
        ("google/flan-t5-small", "--max_source_length 16 --max_target_length 512", 16),
    ],
)
def test_a_decoders_row_is_its_source_and_its_target(model, flags, length):
    script = write("a.sh", f"python train.py --model_name_or_path {model} --learning_rate 2e-4 {flags}")
    assert facts(script)["data.seq_len"] == length


@pytest.mark.parametrize("value", [True, False])
def test_a_scripts_own_switch_for_checkpointing(value):
    script = write("a.sh", f"python train.py --model_name_or_path gpt2 --learning_rate 2e-4 --grad_checkpoint {value}")
    assert facts(script)["memory.checkpointing"] is value
