"""Failures from frameworks' trackers, and the working scripts that look like them."""

import pytest

from helpers import cli, findings, severities, write

PARSER = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--lr')\n{}\nargs = p.parse_args()\n"
TUNE = "--model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-5 --do_train"
OWN = "python train.py --batch_size 8 --epochs 3"
ONE_OF_SEVERAL = "accelerate launch --multi_gpu --num_processes 1 train.py --lr 1e-4"
YOLO = "yolo detect train model=yolo11n.pt data=coco8.yaml device=0,1"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nsequence_len: 512\nmicro_batch_size: 1\nlearning_rate: 2.0e-5\n"


def pinned(package):
    return ("--set", f"packages.{package}") if package else ()


@pytest.mark.parametrize(
    ("code", "flags", "severity"),
    [
        ("", "--epochs 3", "error"),
        ("p.add_argument('--num_epochs')", "--num-epochs=3", "error"),
        ("p.add_argument('-e', '--epochs')", "--epoch 3", None),
        ("g = p.add_argument_group('run')\ng.add_argument('--epochs')", "--epochs 3", None),
        ("p.add_argument('--amp', action=argparse.BooleanOptionalAction)", "--no-amp", None),
        ("add_more(p)", "--epochs 3", None),
        ("p = Trainer.add_argparse_args(p)", "--epochs 3", None),
        ("p = argparse.ArgumentParser(parents=[common()])", "--epochs 3", None),
        ("for name in NAMES:\n    p.add_argument(f'--{name}')", "--epochs 3", None),
        ("p.add_argument('opts', nargs=argparse.REMAINDER)", "a --epochs 3", None),
        ("early, rest = p.parse_known_args()", "--epochs 3", None),
        ("args = other.parse_args()", "--epochs 3", None),
    ],
)
def test_a_scripts_own_parser(code, flags, severity):
    write("train.py", PARSER.format(code))
    assert severities(write("a.sh", f"python train.py --lr 1e-4 {flags}\n")).get("flag-not-in-script") == severity


@pytest.mark.parametrize(
    ("flag", "option", "torch", "severity"),
    [
        ("--local_rank", "", "torch=2.0.1", "error"),
        ("--local_rank", "", "torch=1.13.1", None),
        ("--local_rank", "", "", "warning"),
        ("--local_rank", "--use-env", "torch=2.0.1", None),
        ("--local-rank", "", "", None),
    ],
)
def test_the_rank_flag(flag, option, torch, severity):
    write("train.py", PARSER.format(f"p.add_argument('{flag}')"))
    script = write("a.sh", f"python -m torch.distributed.launch {option} train.py --lr 1e-4\n")
    assert severities(script, *pinned(torch)).get("local-rank-not-in-script") == severity


@pytest.mark.parametrize(
    ("command", "package", "rule", "severity"),
    [
        (f"{YOLO} batch=-1", "ultralytics=8.4.0", "yolo-batch-over-gpus", "error"),
        (f"{YOLO} batch=-1", "ultralytics=8.2.0", "yolo-batch-over-gpus", "warning"),
        (f"{YOLO} batch=15", "ultralytics=8.2.0", "yolo-batch-over-gpus", "error"),
        (f"{YOLO} batch=15", "ultralytics=8.4.0", "yolo-batch-over-gpus", None),
        (f"python tune.py {TUNE} --fp16 --torch_dtype float16", "", "half-weights-with-scaler", "warning"),
        (f"CUDA_VISIBLE_DEVICES=1 {OWN} --lr 1e-4 --device cuda:1", "", "gpu-index-not-visible", "warning"),
        (f"CUDA_VISIBLE_DEVICES=1 {OWN} --lr 1e-4 --gpu 1", "", "gpu-index-not-visible", None),
        (f"CUDA_VISIBLE_DEVICES=2,3 {OWN} --lr 1e-4 --gpu_ids 0 1", "", "gpu-index-not-visible", None),
        (f"CUDA_VISIBLE_DEVICES=2,3 {OWN} --lr 1e-4 --gpu_ids 2,3", "", "gpu-index-not-visible", "warning"),
        (ONE_OF_SEVERAL, "accelerate=0.16.0", "accelerate-process-count", "error"),
        (ONE_OF_SEVERAL, "accelerate=0.15.0", "accelerate-process-count", None),
        (ONE_OF_SEVERAL, "", "accelerate-process-count", "warning"),
        (
            "CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 2 train.py --cfg a.yaml",
            "",
            "more-ranks-than-gpus",
            "error",
        ),
        (f"{OWN} --lr 1e-4 --micro_batch_size 4", "", "batch-smaller-than-one-pass", None),
        (f"{OWN} --optimizer adam --lr 0.1 --mup", "", "implausible-lr", None),
        (f"{OWN} --optimizer adam --lr 0.3 --num_virtual_tokens 20", "", "implausible-lr", None),
        (f"{OWN} --optimizer adam --lr 0.3", "", "implausible-lr", "warning"),
        (f"python run_clm.py {TUNE} --learning_rate 0.5", "", "finetune-lr", None),
        (f"{OWN} --train_module.optim.lr=1e-4 --seq_len=4096 --global_batch_size=4194304", "", "batch-in-tokens", None),
        (f"{OWN} --lr 1e-4 --hidden_dim 256 --nheads 6", "", "heads-do-not-divide", "error"),
        (f"{OWN} --lr 1e-4 --trans_dim 256 --n_heads 6", "", "heads-do-not-divide", "warning"),
        (f"{OWN} \N{EM DASH}-lr 1e-4", "", "typographic-character", "error"),
        ("python main.py \\ \n  --do_train --lr 1e-4", "", "broken-continuation", "error"),
        (f"python run_clm.py {TUNE} --warmup_steps 5 \\ \n  --fp16", "", "invalid-value", None),
        (
            f"torchrun grpo_fast.py {TUNE} --per_device_train_batch_size 1 --num_samples_per_prompt_rollout 4",
            "",
            "generations-do-not-divide-batch",
            None,
        ),
    ],
)
def test_commands(command, package, rule, severity):
    assert severities(write("a.sh", f"{command}\n"), *pinned(package)).get(rule) == severity


@pytest.mark.parametrize(
    ("keys", "package", "severity"),
    [
        ("streaming: true\nval_set_size: 0.1", "axolotl=0.13.1", "error"),
        ("streaming: true\nval_set_size: 0.1", "axolotl=0.12.0", None),
        ("streaming: true\nval_set_size: 0.1", "", "warning"),
        ("sample_packing: true\neval_table_size: 5", "", "error"),
        ("sample_packing: true\neval_table_size: 5\neval_sample_packing: false", "", None),
    ],
)
def test_a_refusal_of_some_releases(keys, package, severity):
    assert severities(write("a.yaml", AXOLOTL + keys), *pinned(package)).get("axolotl-training-conflict") == severity


@pytest.mark.parametrize(("version", "severity"), [("4.50.3", "error"), ("4.51.3", None)])
def test_lazy_loading_under_zero3(version, severity):
    write("ds.json", '{"zero_optimization": {"stage": 3}, "train_batch_size": "auto"}')
    script = write("a.sh", f"deepspeed run_clm.py {TUNE} --deepspeed ds.json --low_cpu_mem_usage\n")
    assert severities(script, *pinned(f"transformers={version}")).get("option-not-with-zero3") == severity


def test_a_sourced_env_file_may_be_a_script():
    write("common.env", 'if [ -z "$RATE" ]; then\n  mkdir -p logs\nfi\n')
    assert "syntax-error" not in severities(write("a.sh", f"source common.env\n{OWN} --lr 1e-4\n"))


def test_json_lines_are_no_config():
    assert "syntax-error" not in cli("check", write("val.json", '{"text": "a"}\n{"text": "b"}\n')).output


def test_slurms_rank_is_shown_where_it_is_used():
    command = 'srun bash -c "torchrun --nnodes 2 \\\n  --node_rank $SLURM_PROCID train.py --lr 1e-4"'
    script = write("a.sh", f"#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=1\n{command}\n")
    assert findings(script)["same-node-rank"]["line"] == 4
