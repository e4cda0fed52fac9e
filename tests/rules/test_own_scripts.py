"""What is certain under the Trainer is not so in a script that only borrows its names."""

import pytest

from helpers import as_json, cli, facts, findings, severities, write

START = "torchrun --nproc_per_node 8 train.py"
FLAGS = f"{START} --model_name_or_path Qwen/Qwen2.5-0.5B --per_device_train_batch_size 1 --learning_rate 1e-5"
BEST = f"{FLAGS} --load_best_model_at_end True --save_strategy steps --eval_strategy steps --logging_steps 3"
SECTION = "train_cfgs:\n  per_device_train_batch_size: 1\n  gradient_accumulation_steps: 1\n  learning_rate: 1.0e-6\n"

IMPORTS = "import argparse\nimport transformers\nfrom transformers import HfArgumentParser, TrainingArguments\n"
STOCK = f"{IMPORTS}args, = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\n"
EXTENDED = IMPORTS + "class Ours(transformers.TrainingArguments):\n    {}: int = 3\nHfArgumentParser((Data, Ours))\n"
BUILDS = f"{IMPORTS}class Ours:\n    every: int\no = HfArgumentParser(Ours).parse()\nTrainingArguments(**vars(o))\n"
BY_ARGPARSE = f"{IMPORTS}o, _ = argparse.ArgumentParser().parse_known_args()\nTrainingArguments(**vars(o))\n"
IMPORTED = f"{IMPORTS}from ours import Arguments\nHfArgumentParser(Arguments)\n"
LOOP = "from ours import model, rows\nfor row in rows:\n    model(row).backward()\n"
TRL = "from trl import GRPOConfig, TrlParser\nTrlParser(GRPOConfig)\n"


def script(command, code):
    if code is not None:
        write("train.py", code)
    return write("train.sh", command + "\n")


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        (STOCK, "error"),
        (EXTENDED.format("rank"), "error"),
        (EXTENDED.format("save_steps"), "warning"),
        (f"{STOCK}args.eval_steps = 100\n", "warning"),
        (BUILDS, "warning"),
        (BY_ARGPARSE, "warning"),
        (IMPORTED, "warning"),
        ("def broken(:\n", "warning"),
        (None, "error"),
        (LOOP, None),
    ],
)
def test_a_default_is_firm_only_where_the_script_leaves_it_alone(code, severity):
    assert severities(script(BEST, code)).get("best-model-needs-evaluation") == severity


@pytest.mark.parametrize(("code", "is_added"), [(STOCK, True), (BUILDS, False), (BY_ARGPARSE, False)])
def test_no_fix_adds_a_flag_to_a_parser_of_the_scripts_own(code, is_added):
    result = cli("check", script(BEST, code), "--target", "none", "--diff", "--unsafe-fixes")
    assert ("--save_steps 501" in result.output) == is_added


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--lr_scheduler_type cosine --lr_scheduler_kwargs '{\"power\": 2}'", "schedule-arguments"),
        ("--streaming True --max_steps -1", "streaming-without-steps"),
        ("--deepspeed ds.json --fsdp full_shard", "deepspeed-with-fsdp"),
        ("--deepspeed ds.json --auto_find_batch_size True", "option-not-with-zero3"),
        ("--deepspeed ds.json --max_grad_norm 2", "deepspeed-differs-from-trainer"),
        ("--fp16_full_eval True --bf16_full_eval True", "trainer-training-conflict"),
    ],
)
@pytest.mark.parametrize(("code", "severity"), [(STOCK, "error"), (None, "error"), (BUILDS, "warning"), (LOOP, None)])
def test_the_trainers_refusals_need_a_trainer(flags, rule, code, severity):
    write("ds.json", '{"train_batch_size": "auto", "gradient_clipping": 1, "zero_optimization": {"stage": 3}}')
    assert severities(script(f"{FLAGS} {flags}", code)).get(rule) == severity


def test_deepspeeds_own_refusals_do_not_rest_on_the_trainer():
    batch = '"train_batch_size": 9, "train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 1'
    write("ds.json", f'{{{batch}, "fp16": {{"enabled": true}}, "bf16": {{"enabled": true}}}}')
    found = severities(script(f"{FLAGS} --deepspeed ds.json", BUILDS))
    assert (found["deepspeed-batch-product"], found["both-precisions"]) == ("error", "error")


@pytest.mark.parametrize(
    ("more", "code", "severity"),
    [
        ("", "model.generate(num_return_sequences=10)\n", None),
        ("", LOOP, None),
        ("", None, None),
        ("", TRL, "error"),
        ("  use_vllm: true\n", None, "warning"),
    ],
)
def test_groups_of_generations_are_trls(more, code, severity):
    write("grpo.yaml", f"{SECTION}  num_generations: 10\n{more}")
    assert severities(script(f"{START} --config grpo.yaml", code)).get("generations-do-not-divide-batch") == severity


def test_a_section_that_may_be_trls_is_not_passed():
    answer = as_json("check", write("grpo.yaml", f"{SECTION}  num_generations: 10\n"), "--target", "8xH100")
    assert "config.trl" in [each["needs"] for each in answer["not_checked"]]
    assert "generations-do-not-divide-batch" in findings("grpo.yaml", "--set", "config.trl=true", target="8xH100")


@pytest.mark.parametrize(("code", "severity"), [(TRL, "error"), (STOCK, "warning"), (LOOP, None)])
def test_flags_for_generations_are_trls_where_the_script_imports_it(code, severity):
    found = severities(script(f"{FLAGS} --num_generations 10", code))
    assert found.get("generations-do-not-divide-batch") == severity


def test_the_user_can_vouch_for_the_trainer():
    config = write("a.yaml", f"{SECTION}  fp16: true\n  bf16: true\n")
    assert facts(config)["config.trainer"] is True
    assert severities(config)["both-precisions"] == "warning"
    assert severities(config, "--set", "config.trainer=true")["both-precisions"] == "error"
