"""Precision, the optimizer, the schedule, batches and files that disagree: each rule's edges."""

import json

import pytest

from helpers import as_json, severities, shown, write

TUNE = "--model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-5 --do_train"
CLM = f"python run_clm.py {TUNE}"
OWN = "python train.py --batch_size 8 --epochs 3 --max_iters 9000"
GRPO = f"accelerate launch --num_processes 3 grpo.py {TUNE} --per_device_train_batch_size 2"
MEGATRON = "torchrun --nproc_per_node 8 pretrain_gpt.py --seq-length 2048 --train-iters 5000 --lr 1e-4"
YOLO = "yolo detect train model=yolo11n.pt data=coco8.yaml"
VERL = (
    "data.train_batch_size=12 actor_rollout_ref.model.path=Qwen/Qwen2.5-0.5B actor_rollout_ref.actor.optim.lr=1e-6"
    " trainer.total_epochs=1 actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=1 trainer.n_gpus_per_node=8"
)
FACTORY = "model_name_or_path: Qwen/Qwen2.5-0.5B\nfinetuning_type: lora\ndataset: a,b\nlearning_rate: 1.0e-4\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nsequence_len: 512\nmicro_batch_size: 1\nlearning_rate: 2.0e-5\n"
SECTIONS = "[model]\nmodel_name_or_path = 'gpt2'\n[training]\nper_device_train_batch_size = 2\nlearning_rate = 1e-5\n"

COMMANDS = {
    "both-precisions": [
        (f"{CLM} --fp16 --bf16", "error"),
        (f"{CLM} --fp16 false --bf16", None),
        (f"{CLM} --fp16 $HALF --bf16", None),
        (f"{OWN} --lr 1e-4 --fp16 --bf16", "warning"),
    ],
    "half-weights-with-scaler": [
        (f"{CLM} --fp16 --torch_dtype bfloat16", "error"),
        (f"{CLM} --bf16 --torch_dtype bfloat16", None),
        (f"{CLM} --torch_dtype float16", None),
        (f"{CLM} --fp16 --torch_dtype float16 --use_peft", None),
        (f"{CLM} --fp16 --torch_dtype float16 --use_peft --lora_modules_to_save lm_head", "warning"),
        (f"{CLM} --fp16 --torch_dtype float16 --deepspeed $DS", None),
        (f"{CLM} --fp16 --torch_dtype float16 --fsdp full_shard", None),
        (f"python own.py {TUNE} --fp16 --torch_dtype float16 --learning_rate 2e-4", "warning"),
    ],
    "pure-fp16-adam": [
        (f"{CLM} --torch_dtype float16", "warning"),
        (f"{CLM} --torch_dtype float16 --adam_epsilon 1e-4", None),
        (f"{CLM} --torch_dtype float16 --use_peft", None),
        (f"{CLM} --fp16", None),
        (f"{OWN} --lr 1e-4 --model_dtype fp16", None),
    ],
    "fp16-overflows-model": [
        (f"{CLM} --fp16 --model_name_or_path {name}", severity)
        for name, severity in (
            ("google/mt5-small", "warning"),
            ("google/flan-t5-base", "warning"),
            ("google/gemma-3-4b-it", "warning"),
            ("google-t5/t5-small", None),
            ("meta-llama/Llama-3.1-8B", "note"),
            ("someone/resnet50", None),
            ("gpt2", None),
        )
    ],
    "flash-attention-in-fp32": [(f"{CLM} --attn_implementation flash_attention_2 --bf16 --dtype float32", None)],
    "bf16-updates-vanish": [(f"{CLM} --bf16 --dtype bfloat16 --learning_rate 5e-7 --deepspeed $DS", None)],
    "implausible-lr": [
        (f"{CLM} --learning_rate 0", "warning"),
        (f"{CLM} --learning_rate 2e-7 --use_peft", "warning"),
        (f"{CLM} --learning_rate 2e-7 --use_peft --beta 0.1", None),
        (f"{OWN} --lr 0.1", None),
        (f"{OWN} --lr 1 --optimizer prodigy", None),
    ],
    "finetune-lr": [
        (f"{CLM} --model_name_or_path bert-base-uncased --learning_rate 1e-3", "warning"),
        (f"{YOLO} optimizer=AdamW lr0=0.01", None),
    ],
    "optimizer-value-out-of-range": [
        (f"{CLM} --weight_decay=-0.1", "error"),
        (f"{OWN} --lr 1e-4 --betas 0.9 1.0", "warning"),
        (f"{OWN} --lr 1e-4 --betas 0.9,0.95", None),
    ],
    "optimizer-value-implausible": [
        (f"{CLM} --adam_beta1 0.999 --adam_beta2 0.9", "warning"),
        (f"{CLM} --adam_beta1 0.95 --adam_beta2 0.95", None),
        (f"{CLM} --weight_decay 1e4", "warning"),
    ],
    "optimizer-in-backward-conflict": [
        (f"{CLM} --optim galore_adamw_layerwise --gradient_accumulation_steps 2", "error"),
        (f"torchrun --nproc_per_node 2 run_clm.py {TUNE} --optim galore_adamw_layerwise", "error"),
        (f"{CLM} --optim lomo --gradient_accumulation_steps 2", None),
    ],
    "streaming-without-steps": [
        (f"{CLM} --streaming --max_steps -1", "error"),
        (f"{CLM} --streaming --max_steps $STEPS", None),
        (f"{CLM} --streaming false", None),
    ],
    "schedule-arguments": [
        (f"""{CLM} --lr_scheduler_type cosine --lr_scheduler_kwargs '{{"min_lr": 1e-6}}'""", "error"),
        (f"""{CLM} --lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs '{{"min_lr": 1e-6}}'""", None),
        (f"{CLM} --lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs $KWARGS", None),
        (f"{CLM} --lr_scheduler_type cosine_with_min_lr --min_lr 1e-6", "warning"),
        (f"{CLM} --lr_scheduler_type reduce_lr_on_plateau", "error"),
        (f"{CLM} --lr_scheduler_type reduce_lr_on_plateau --eval_strategy epoch", None),
        (f"{CLM} --lr_scheduler_type reduce_lr_on_plateau --eval_strategy $WHEN", None),
    ],
    "min-lr-above-peak": [
        (f"{OWN} --lr 3e-5 --min_lr 6e-5 --decay_lr=False", None),
        (f"{OWN} --lr 3e-5 --min_lr 3e-5", None),
        (f"{OWN} --lr 3e-5 --lr_min 0.1", None),
    ],
    "warmup-wrong-unit": [(f"{CLM} --warmup_steps 0.1", None), (f"{CLM} --warmup_ratio 100", "warning")],
    "warmup-ignored": [(f"{CLM} --lr_scheduler_type constant --warmup_ratio 0.03", "note")],
    "batch-not-divisible": [
        (f"{MEGATRON} --micro-batch-size 4 --global-batch-size 16", "error"),
        (f"{MEGATRON} --micro-batch-size 4 --global-batch-size 16 --tensor-model-parallel-size 2", None),
        (f"{OWN} --lr 1e-4 --micro_batch_size 3 --global_batch_size 16", "warning"),
    ],
    "generations-do-not-divide-batch": [
        (f"{GRPO} --num_generations 4 --gradient_accumulation_steps 2", None),
        (f"{GRPO} --num_generations 4 --generation_batch_size 12", None),
        (f"{GRPO} --num_generations 6 --eval_strategy steps --per_device_eval_batch_size 1", "error"),
        (f"{GRPO} --num_generations 1", "error"),
        (f"{GRPO} --num_generations 1 --rlhf_type gkd", None),
        (GRPO, "warning"),
        (f"python grpo.py {TUNE} --per_device_train_batch_size 2 --num_generations 4", "error"),
    ],
    "yolo-lr-ignored": [(f"{YOLO} lr0=0.001 optimizer=auto", "warning"), (f"{YOLO} lr0=0.01", None)],
    "verl-batch-mismatch": [
        (f"python -m verl.trainer.main_ppo {VERL} actor_rollout_ref.rollout.n=5", "error"),
        (f"python -m verl.trainer.main_ppo {VERL} actor_rollout_ref.rollout.n=4", None),
        (f"python -m recipe.main_ppo {VERL} actor_rollout_ref.rollout.n=5", None),
    ],
}


@pytest.mark.parametrize(
    ("rule", "command", "severity"), [(rule, *row) for rule, rows in COMMANDS.items() for row in rows]
)
def test_commands(rule, command, severity):
    write("grpo.py", "import trl\ntrl.TrlParser(trl.GRPOConfig)\n")
    script = write("train.sh", command + "\n")
    assert shown(script)["dialect"] != "none"
    assert severities(script).get(rule) == severity


@pytest.mark.parametrize(
    ("name", "text", "rule", "severity"),
    [
        ("a.yaml", f"{AXOLOTL}bf16: true\nfp16: true", "both-precisions", None),
        ("a.yaml", f"{AXOLOTL}pretraining_dataset: c4", "streaming-without-steps", "error"),
        ("a.yaml", f"{AXOLOTL}warmup_steps: 10\nwarmup_ratio:", "axolotl-training-conflict", None),
        ("a.yaml", f"{FACTORY}do_train: true\nuse_galore: true", "llamafactory-training-conflict", "error"),
        ("a.yaml", f"{FACTORY}do_train: true\nval_size: 0.0\neval_dataset: c", "llamafactory-training-conflict", None),
        ("a.yaml", f"{FACTORY}do_train: true\nmax_samples: 100\nwarmup_steps: 80", "warmup-covers-run", "warning"),
        ("a.yaml", f"{FACTORY}do_train: true\nmax_samples: 100\nwarmup_steps: 70", "warmup-covers-run", None),
        ("a.yaml", FACTORY, "trains-nothing", "warning"),
        ("a.toml", f"{SECTIONS}fp16 = true\nbf16 = true", "both-precisions", "warning"),
    ],
)
def test_configs(name, text, rule, severity):
    assert severities(write(name, text)).get(rule) == severity


@pytest.mark.parametrize(
    ("settings", "flags", "rule", "severity"),
    [
        ({"gradient_clipping": 1}, "", "deepspeed-differs-from-trainer", None),
        ({"gradient_clipping": 0.5}, "", "deepspeed-differs-from-trainer", "warning"),
        ({"gradient_clipping": 0.5}, "--max_grad_norm 1", "deepspeed-differs-from-trainer", "error"),
        ({"gradient_clipping": 0.5}, "--max_grad_norm $CLIP", "deepspeed-differs-from-trainer", None),
        ({"bf16": {"enabled": False}}, "--bf16", "deepspeed-differs-from-trainer", "error"),
        ({"fp16": {"enabled": True}}, "--fp16_full_eval", "deepspeed-differs-from-trainer", None),
        ({"train_batch_size": 16}, "--per_device_train_batch_size 2", "deepspeed-batch-product", "error"),
        ({"train_batch_size": 16}, "--per_device_train_batch_size 4", "deepspeed-batch-product", None),
        ({"scheduler": {"type": "WarmupDecayLR"}}, "--lr_scheduler_type linear", "deepspeed-overrides-trainer", None),
        ({"optimizer": {"type": "AdamW"}}, "--optim adafactor", "deepspeed-overrides-trainer", "warning"),
    ],
)
def test_deepspeed_under_the_trainer(settings, flags, rule, severity):
    usual = {"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 2}}
    write("ds.json", json.dumps(usual | settings))
    script = write("train.sh", f"deepspeed --num_gpus 4 run_clm.py {TUNE} --deepspeed ds.json {flags}\n")
    assert severities(script).get(rule) == severity


def test_accelerate_s_own_accumulation_is_compared_too():
    write(
        "a.yaml", "distributed_type: DEEPSPEED\nnum_processes: 2\ndeepspeed_config:\n  gradient_accumulation_steps: 1"
    )
    command = f"accelerate launch --config_file a.yaml run_clm.py {TUNE} --gradient_accumulation_steps 4\n"
    assert severities(write("train.sh", command))["deepspeed-differs-from-trainer"] == "error"


def test_old_trl_leaves_accumulation_out_of_the_generation_batch():
    script = write("train.sh", f"{GRPO} --num_generations 4 --gradient_accumulation_steps 2\n")
    assert severities(script, "--set", "packages.trl=0.16.1")["generations-do-not-divide-batch"] == "error"


def test_a_target_too_small_for_the_model_says_nothing_about_its_batch():
    text = "[model]\nname = 'llama3'\nflavor = '405B'\n[optimizer]\nlr = 8e-5\n[training]\nlocal_batch_size = 2\n"
    config = write("a.toml", f"{text}seq_len = 8192\n[parallelism]\ntensor_parallel_degree = 8\n")
    assert "large-model-lr" not in severities(config, target="8xH100")


def test_yolo_is_not_listed_as_unchecked_by_rules_for_transformers():
    unchecked = as_json("check", write("train.sh", f"{YOLO}\n"), "--target", "none")["not_checked"]
    assert not {item["rule"] for item in unchecked} & {"large-model-lr", "large-model-warmup", "finetune-lr"}
