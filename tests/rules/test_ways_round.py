"""A fault is no error where the user's own code may get round it."""

import pytest

from helpers import as_json, severities, write

TRAIN = "python train.py --lr 0.1 --batch_size 8 --epochs 1"


@pytest.mark.parametrize(("imported", "severity"), [("json5", "warning"), ("json", "error")])
def test_a_trailing_comma_for_a_script_with_a_lenient_loader(imported, severity):
    write("train.py", f"import {imported}, transformers\ntransformers.HfArgumentParser(transformers.TrainingArguments)")
    write("args.json", '{"model_name_or_path": "gpt2", "per_device_train_batch_size": 1,}')
    assert severities(write("a.sh", "python train.py args.json"))["loader-refuses-file"] == severity


def test_a_home_grown_trainer_may_fall_back_from_an_npu():
    found = as_json("check", write("a.sh", f"{TRAIN} --device npu"), "--target", "8xH100")["findings"]
    assert [each["severity"] for each in found if each["rule"] == "device-missing"] == ["warning"]


@pytest.mark.parametrize(
    ("first", "severity"), [("sed -i 's/\\r$//' in.sh", "warning"), ("dos2unix in.sh", "warning"), ("true", "error")]
)
def test_line_endings_that_are_converted_first(first, severity):
    with open("in.sh", "wb") as file:
        file.write(f"{TRAIN} \\\r\n  --seed 1\r\n".encode())
    assert severities(write("a.sh", f"{first}\nbash in.sh\n"))["crlf-line-endings"] == severity


def test_a_clusters_program_is_not_missed_here():
    script = write("a.sh", TRAIN.replace("train.py", "/cluster/work/train.py"))
    assert as_json("check", script, "--target", "none")["notices"] == []


def test_the_autotuner_writes_the_zero_section():
    script = write("a.sh", "deepspeed --autotuning run t.py --deepspeed ds.json --per_device_train_batch_size 1")
    write("ds.json", '{"train_micro_batch_size_per_gpu": "auto"}')
    assert "deepspeed-value-missing" in severities(script)
    write("ds.json", '{"train_micro_batch_size_per_gpu": "auto", "autotuning": {"enabled": true}}')
    assert "deepspeed-value-missing" not in severities(script)
    write("ds.json", '{"train_micro_batch_size_per_gpu": "auto", "autotuning": {"enabled": false}}')
    assert "deepspeed-value-missing" in severities(script)
