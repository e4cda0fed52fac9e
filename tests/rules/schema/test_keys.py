# ruff: noqa: E501
import json

import pytest

from helpers import as_json, write

LLAMAFACTORY = "model_name_or_path: Qwen/Qwen2.5-0.5B\nstage: sft\ndo_train: true\nfinetuning_type: lora\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nmicro_batch_size: 1\nsequence_len: 512\nlearning_rate: 0.0001\n"
ACCELERATE = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: 2\n"
LIGHTNING = "model:\n  class_path: my.Model\ntrainer:\n  max_epochs: 3\n  devices: 1\n  precision: 32\n"
LITGPT = "checkpoint_dir: a/b\nout_dir: out\ntrain:\n  global_batch_size: 8\n  micro_batch_size: 1\n"
TORCHTITAN = '[model]\nname = "llama3"\nflavor = "8B"\n[training]\nsteps = 10\n'
PRIME = 'name_model = "150M"\n[train]\nmicro_bs = 4\n[optim]\nbatch_size = 64\n'
FLAGS = "--model_name_or_path Qwen/Qwen2.5-0.5B --per_device_train_batch_size 1 --learning_rate 1e-5"
SCRIPT, TRL = f"python train.py {FLAGS}", f"trl sft {FLAGS}"
RULES = ("unknown-key", "ignored-key", "removed-key", "invalid-choice", "wrong-type")
RELEASED = {"llamafactory": "0.9.3", "transformers": "4.51.3"}


def deepspeed(zero=(), **top):
    return json.dumps(
        {
            "train_micro_batch_size_per_gpu": 1,
            "steps_per_print": 1,
            "bf16": {"enabled": True},
            "zero_optimization": {"stage": 2, **dict(zero)},
            **top,
        }
    )


def found(name, text, packages):
    versions = [word for package, version in packages.items() for word in ("--set", f"packages.{package}={version}")]
    selected = [word for rule in RULES for word in ("--select", rule)]
    return as_json("check", write(name, text), "--target", "none", *selected, *versions)["findings"]


# The file, the installed versions, then the rule, the severity, and words of the message or the advice.
FAULTS = {
    "slip": ("a.yaml", LLAMAFACTORY + "lora_rnak: 8", {}, "unknown-key error `lora_rank`?"),
    "slip, newer version": ("a.yaml", LLAMAFACTORY + "lora_rnak: 8", {"llamafactory": "9.0"}, "unknown-key warning `lora_rank`?"),
    "stranger": ("a.yaml", LLAMAFACTORY + "my_own_thing: 8", {}, "unknown-key note unless your version"),
    "stranger, known version": ("a.yaml", LLAMAFACTORY + "my_own_thing: 8", RELEASED, "unknown-key error remove it"),
    "stranger, from a clone": ("a.yaml", LLAMAFACTORY + "my_own_thing: 8", RELEASED | {"llamafactory": "0.9.4.dev0"}, "unknown-key note remove it"),
    "extras allowed": ("a.sh", f"ALLOW_EXTRA_ARGS=1 llamafactory-cli train {FLAGS} --lora_rnak 8", {}, "ignored-key warning `--lora_rank`?"),
    "renamed": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps", RELEASED, "removed-key error removed by 4.51.0 rename it to `eval_strategy`"),
    "renamed, both set": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps\neval_strategy: steps", RELEASED, "removed-key error which replaces it"),
    "renamed, newer version": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps", {"transformers": "9.0"}, "removed-key warning rename"),
    "not there yet": ("a.yaml", LLAMAFACTORY + "eval_strategy: steps", {"transformers": "4.39.3"}, "removed-key error upgrade transformers to 4.41.0"),
    "own script, slip": ("a.sh", SCRIPT + " --warmup-ratoi 0.1", {}, "unknown-key warning `--warmup-ratio`?"),
    "own script, removed": ("a.sh", SCRIPT + " --evaluation_strategy no", RELEASED, "removed-key warning unless your script"),
    "negative flag": ("a.sh", TRL + " --no_cuda", {"transformers": "5.0.0"}, "removed-key error `use_cpu`"),
    "trl": ("a.sh", TRL + " --max_seq_length 512", {"trl": "0.21.0"}, "removed-key error `max_length`"),
    "trl, other command": ("a.sh", TRL + " --num_generations 4", {"trl": "0.21.0", "transformers": "4.55.0"}, "unknown-key error trl sft has no flag"),
    "trl's script": ("a.sh", f"python trl/scripts/sft.py {FLAGS} --packng", {}, "ignored-key warning `--packing`?"),
    "axolotl": ("a.yml", AXOLOTL + "sample_packng: true", {}, "ignored-key warning `sample_packing`?"),
    "axolotl, in a list": ("a.yml", AXOLOTL + "datasets:\n- path: x\n  field_mesages: m", {}, "ignored-key warning `field_messages`?"),
    "axolotl, plugin": ("a.yml", AXOLOTL + "liger_rope: true", {}, "ignored-key warning `liger` plugin"),
    "axolotl, refused": ("a.yml", AXOLOTL + "max_packed_sequence_len: 512", {"axolotl": "0.12.0"}, "removed-key error does not take"),
    "accelerate": ("a.yaml", ACCELERATE + "mixed_precison: bf16", {}, "unknown-key error `mixed_precision`?"),
    "accelerate, section": ("a.yaml", ACCELERATE + "fsdp_config:\n  fsdp_offload_param: true", {}, "ignored-key warning `fsdp_offload_params`?"),
    "accelerate, flag": ("a.sh", f"accelerate launch --num_proceses 2 train.py {FLAGS}", {}, "unknown-key error `--num_processes`?"),
    "deepspeed": ("ds.json", deepspeed({"overlap_com": True}), {"deepspeed": "0.7.0"}, "unknown-key error `overlap_comm`?"),
    "deepspeed, any release": ("ds.json", deepspeed({"overlap_com": True}), {}, "unknown-key warning 0.7 `overlap_comm`?"),
    "deepspeed, old": ("ds.json", deepspeed({"overlap_com": True}), {"deepspeed": "0.6.7"}, "ignored-key warning `overlap_comm`?"),
    "deepspeed, a young key": ("ds.json", deepspeed({"overlap_com": True, "log_trace_cache_warnings": True}), {}, "unknown-key error"),
    "deepspeed, a young framework": ("a.yaml", f"{AXOLOTL}deepspeed: {deepspeed({'overlap_com': True})}", {}, "unknown-key error"),
    "deepspeed, auto": ("ds.json", deepspeed({"reduce_buket_size": "auto"}), {}, "ignored-key warning `reduce_bucket_size`?"),
    "deepspeed, misplaced": ("ds.json", deepspeed(offload_optimizer={"device": "cpu"}), {"deepspeed": "0.16.0"}, "ignored-key warning under `zero_optimization`"),
    "deepspeed, refused": ("ds.json", deepspeed(amp={"enabled": False}), {"deepspeed": "0.20.3"}, "removed-key error `amp`"),
    "ultralytics": ("a.sh", "yolo train model=yolo11n.pt data=d.yaml epoch=3", {}, "unknown-key error `epochs`?"),
    "lightning": ("a.yaml", LIGHTNING + "  gpus: 2", {"pytorch-lightning": "2.4.0"}, "removed-key error `devices`"),
    "litgpt": ("a.yaml", LITGPT + "  learning_rate: 0.001", {"litgpt": "0.5.8"}, "removed-key error `optimizer.init_args.lr`"),
    "torchtitan": ("a.toml", TORCHTITAN + "max_nrom = 1.0", {"torchtitan": "0.2.2"}, "unknown-key error `max_norm`?"),
    "torchtitan, any version": ("a.toml", TORCHTITAN + "max_nrom = 1.0", {}, "unknown-key warning `max_norm`?"),
    "prime": ("a.toml", PRIME + "warmup_step = 10", {}, "unknown-key error `warmup_steps`?"),
    "choice": ("a.yaml", LLAMAFACTORY + "lr_scheduler_type: cosin", {}, "invalid-choice error `cosine`?"),
    "choice, removed": ("a.yaml", LLAMAFACTORY + "optim: adamw_hf", RELEASED, "invalid-choice error removed by"),
    "choice, looked up late": ("a.yaml", LLAMAFACTORY + "template: qwen3", {"llamafactory": "0.9.2"}, "invalid-choice warning added by 0.9.3"),
    "choice of the Trainer": ("a.yml", AXOLOTL + "optimizer: adamw_troch", {}, "invalid-choice error `adamw_torch`?"),
    "choice, own script": ("a.sh", SCRIPT + " --lr_scheduler_type cosin", {}, "invalid-choice warning `cosine`?"),
    "no digits": ("a.sh", TRL + " --logging_steps 1 --seed 1e3", {}, "wrong-type error plain digits"),
    "no value": ("a.sh", TRL + " --seed --packing", {}, "wrong-type error has no value"),
    "unchecked type": ("a.yaml", LLAMAFACTORY + "lora_alpha: big", {}, "wrong-type warning whole number"),
    "range": ("a.sh", "yolo train model=yolo11n.pt data=d.yaml mosaic=2", {}, "wrong-type error from 0 to 1"),
    "share for a count": ("a.yml", AXOLOTL + "warmup_steps: 0.1", {}, "wrong-type note whole number"),
    "fraction": ("ds.json", deepspeed({"reduce_bucket_size": 15099494.4}), {"deepspeed": "0.15.1"}, "wrong-type error whole number"),
}  # fmt: skip

SOUND = {
    "removed, version unknown": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps", {}),
    "removed, not installed": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps", {"transformers": ""}),
    "between two releases": ("a.yaml", LLAMAFACTORY + "evaluation_strategy: steps", {"transformers": "4.50.3"}),
    "kept by the framework": ("a.yaml", LLAMAFACTORY + "overwrite_output_dir: true", {"llamafactory": "0.9.5", "transformers": "5.6.0"}),
    "a YAML trap": ("a.yaml", LLAMAFACTORY + "save_strategy: no\nweight_decay: 1e-2", RELEASED),
    "invalid-value has it": ("a.yaml", LLAMAFACTORY + "per_device_train_batch_size: many", RELEASED),
    "own keys": ("a.sh", SCRIPT + " --data_path d --splits a --use_mora --adam_beta3 0.9 --max_seq_length 9", RELEASED | {"trl": "1.0.0"}),
    "own key beside the real one": ("a.sh", SCRIPT + " --learning_rates 1 2", {}),
    "own choice": ("a.sh", SCRIPT + " --lr_scheduler_type my_decay", RELEASED),
    "own loop": ("a.sh", f"accelerate launch --multi_gpu train.py {FLAGS} --checkpointing_steps 9 --warmup_ratio 0.1", {"transformers": "5.20.0"}),
    "flag cut short": ("a.sh", TRL + " --warmup_step 10", {"trl": "1.0.0", "transformers": "5.0.0"}),
    "the launcher's flags": ("a.sh", TRL + " --num_processes 2 --no_remove_unused_columns", {"trl": "1.0.0", "transformers": "5.0.0"}),
    "plugin listed": ("a.yml", AXOLOTL + "plugins: [axolotl.integrations.liger.LigerPlugin]\nliger_rope: true", {"axolotl": "0.12.0"}),
    "another's plugin": ("a.yml", AXOLOTL + "plugins: [mine.Plugin]\nmy_key: 1", {"axolotl": "0.12.0"}),
    "empty old key": ("a.yml", AXOLOTL + "max_packed_sequence_len:\nlong_gone:", {"axolotl": "0.12.0"}),
    "Axolotl's own schedule": ("a.yml", AXOLOTL + "lr_scheduler: rex\noptimizer: muon", {"axolotl": "0.12.0", "transformers": "4.55.0"}),
    "beside DeepSpeed's keys": ("ds.json", deepspeed(my_note="x"), {"deepspeed": "0.16.0"}),
    "refused only later": ("ds.json", deepspeed(elasticity={"enabled": True}), {"deepspeed": "0.19.5"}),
    "fraction on pydantic 1": ("ds.json", deepspeed({"reduce_bucket_size": 15099494.4}), {"deepspeed": "0.14.0"}),
    "autotuning": ("ds.json", deepspeed({"stage": [0, 1], "reduce_bucket_size": [1, 2]}, autotuning={"enabled": True}), {}),
    "only warned of": ("a.sh", "yolo train model=yolo11n.pt label_smoothing=0.1 optimizer=adamw", {"ultralytics": "8.4.190"}),
}  # fmt: skip


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_graded_by_what_the_framework_does(case):
    name, text, packages, expected = FAULTS[case]
    rule, severity, *words = expected.split()
    (finding,) = found(name, text + "\n", packages)
    assert (finding["rule"], finding["severity"]) == (rule, severity)
    assert [word for word in words if word not in f"{finding['message']} {finding['help']}"] == []


@pytest.mark.parametrize("case", SOUND)
def test_what_works_is_left_alone(case):
    name, text, packages = SOUND[case]
    assert found(name, text + "\n", packages) == []


def test_every_fault_is_reported_at_once_at_its_own_line():
    text = LLAMAFACTORY + "lora_rnak: 8\nevaluation_strategy: steps\nlr_scheduler_type: cosin\ncutof_len: 9\n"
    assert [finding["line"] for finding in found("a.yaml", text, RELEASED)] == [5, 6, 7, 8]


def test_a_list_of_stages_to_tune_is_no_invalid_value():
    write("ds.json", deepspeed({"stage": [0, 1, 2]}, autotuning={"enabled": True}))
    assert "invalid-value" not in [each["rule"] for each in as_json("check", "ds.json", "--target", "none")["findings"]]
