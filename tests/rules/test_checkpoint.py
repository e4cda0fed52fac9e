"""Where the checkpoint rules speak, and where they stay quiet."""

import os

import pytest

from helpers import cli, facts, findings, severities, write
from saved_files import POINTER, cut, put, safetensors_file, torch_file, trainer_folder, yolo_file

HF = "model_name_or_path: Qwen/Qwen2.5-0.5B\nper_device_train_batch_size: 4\noutput_dir: out\n"
FACTORY = HF + "stage: sft\ndo_train: true\nfinetuning_type: lora\ndataset: identity\ntemplate: qwen\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nmicro_batch_size: 1\nsequence_len: 512\noutput_dir: out\nnum_epochs: 3\n"
YOLO = "task: detect\nmode: train\ndata: parts.yaml\nimgsz: 640\nepochs: 540\n"
OWN = "lr: 3.0e-4\nmax_steps: 20000\nbatch_size: 8\nsave_every: 1000\n"
FIT = "seed_everything: 1\nmodel: {lr: 0.001}\ntrainer:\n  max_epochs: 20\n"
BEST = "load_best_model_at_end: true\n"
DAMAGED, NOT_RESUMABLE, NEEDS = "checkpoint-damaged", "checkpoint-not-resumable", "best-model-needs-evaluation"
REFUSED, REVERSED = "checkpoint-settings-refused", "best-metric-reversed"


def found(text, name="train.yaml"):
    return severities(write(name, text), "--select", "checkpoint")


def callback(arguments, name="ModelCheckpoint"):
    return f"{FIT}  callbacks:\n  - {{class_path: {name}, init_args: {{{arguments}}}}}\n"


def test_a_checkpoint_by_itself():
    assert severities(yolo_file("last.pt")) == {}
    assert facts("last.pt")["saved.epoch"] == 167
    assert severities(yolo_file("best.pt", epoch=-1)) == {NOT_RESUMABLE: "warning"}
    assert severities(safetensors_file("model.safetensors")) == {NOT_RESUMABLE: "note"}
    assert severities(cut("last.pt")) == {DAMAGED: "error"}
    assert severities(trainer_folder("checkpoint-500")) == {}
    assert cli("check", put("tokens.bin", b"\x01\x02" * 99)).exit_code == 2


def test_a_walk_and_the_hook_pass_over_checkpoints():
    write("train.yaml", HF)
    cut(yolo_file("last.pt"))
    cut(trainer_folder("old/checkpoint-500") + "/optimizer.pt")
    assert DAMAGED not in severities(".")
    assert cli("check", "--hook", "last.pt").output == ""


@pytest.mark.parametrize(
    "config",
    [
        YOLO + "model: last.pt\nresume: true",
        YOLO + "model: yolo11n.pt\nresume: last.pt",
        YOLO + "model: last.pt",
        OWN + "resume: last.pt",
        OWN + "resume: true\nckpt_path: last.pt",
        FIT + "ckpt_path: last.pt",
    ],
)
def test_a_damaged_file_is_reported_at_the_key_that_names_it(config):
    cut(yolo_file("last.pt"))
    finding = findings(write("train.yaml", config))[DAMAGED]
    assert finding["severity"] == "error"
    assert "last.pt" in config.splitlines()[finding["line"] - 1]


@pytest.mark.parametrize("keys", ["ckpt_path: last.pt", "resume: false\nresume_path: last.pt", "resume: absent.pt"])
def test_a_file_that_is_not_loaded(keys):
    cut(yolo_file("last.pt"))
    assert found(OWN + keys) == {}


def test_local_weights():
    config = HF.replace("Qwen/Qwen2.5-0.5B", "qwen")
    put("qwen/model.safetensors.index.json", b'{"weight_map": {"a": "model-00001-of-00001.safetensors"}}')
    assert found(config) == {}
    put("qwen/model-00001-of-00001.safetensors", POINTER)
    assert "git lfs pull" in findings("train.yaml")[DAMAGED]["help"]


@pytest.mark.parametrize(
    "config", [HF + "resume_from_checkpoint: true", FACTORY, AXOLOTL + "auto_resume_from_checkpoints: true"]
)
def test_the_newest_checkpoint_is_the_one_resumed(config):
    cut(trainer_folder("out/checkpoint-900") + "/optimizer.pt")
    trainer_folder("out/checkpoint-1000")
    assert found(config) == {}
    safetensors_file("out/checkpoint-1100/model.safetensors")  # killed before the rest was written
    assert found(config) == {NOT_RESUMABLE: "error"}


def test_what_cannot_be_resumed():
    yolo_file("last.pt", epoch=-1)
    assert found(YOLO + "model: last.pt\nresume: true") == {NOT_RESUMABLE: "warning"}
    assert found(YOLO + "model: last.pt\nresume: last.pt") == {NOT_RESUMABLE: "error"}
    assert found(YOLO + "model: last.pt") == {}
    torch_file("a.ckpt", {"pytorch-lightning_version": "2.6.6", "state_dict": {}})
    assert found(FIT + "ckpt_path: a.ckpt") == {NOT_RESUMABLE: "error"}
    resumes = HF + f"resume_from_checkpoint: {trainer_folder('old/checkpoint-500', optimizer=False)}\n"
    assert found(resumes) == {NOT_RESUMABLE: "warning"}
    assert found(resumes + "deepspeed: {zero_optimization: {stage: 2}}") == {NOT_RESUMABLE: "error"}
    advice = findings(write("train.yaml", HF + "resume_from_checkpoint: old"))[NOT_RESUMABLE]["help"]
    assert advice == f"set `resume_from_checkpoint` to {os.path.join('old', 'checkpoint-500')}"


def test_a_new_length_is_ignored_on_resuming_yolo():
    config = YOLO.replace("epochs: 540\n", "") + f"model: {yolo_file('last.pt')}\nresume: true\nepochs: "
    assert found(config + "540") == {}
    assert found(config + "600") == {"resumed-run-is-finished": "warning"}


def test_a_universal_checkpoint_takes_any_world_size():
    trainer_folder("c", zero_ranks=2)
    script = "torchrun --nproc_per_node 4 t.py --per_device_train_batch_size 4 --deepspeed z.json"
    write("z.json", '{"zero_optimization": {"stage": 2}, "checkpoint": {"load_universal": true}}')
    assert found(script + " --resume_from_checkpoint c", "train.sh") == {}


def test_a_folder_in_use():
    trainer_folder("out/checkpoint-500")
    assert found(FACTORY + "overwrite_output_dir: true") == {"output-folder-in-use": "warning"}
    assert found(HF) == {"output-folder-in-use": "note"}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (HF + BEST, {NEEDS: "error"}),
        (HF + BEST + "evaluation_strategy: steps", {}),
        (HF + BEST + "eval_strategy: steps\nlogging_steps: 30", {NEEDS: "error"}),
        (HF + BEST + "eval_strategy: steps\neval_steps: 0.1\nsave_steps: 0.3", {}),
        (HF + BEST + "eval_strategy: steps\neval_steps: 0.3", {NEEDS: "error"}),
        (HF + BEST + "eval_strategy: epoch\nsave_strategy: best", {}),
        (HF + BEST + "eval_strategy: ${oc.env:HOW}", {}),
        (HF + "eval_strategy: epoch\nsave_strategy: best", {NEEDS: "error"}),
        (HF + "eval_strategy: steps\neval_steps: 30", {}),
        (AXOLOTL + BEST, {}),
        (AXOLOTL + "early_stopping_patience: 3\nsaves_per_epoch: 2\nevals_per_epoch: 2", {NEEDS: "warning"}),
        (AXOLOTL + "early_stopping_patience: 3", {NEEDS: "error"}),
        (AXOLOTL + "early_stopping_patience: 3\nsave_steps: 20\neval_steps: 10", {}),
        (AXOLOTL + "save_steps: 10\nsaves_per_epoch: 1", {REFUSED: "error"}),
        (AXOLOTL + "save_steps:\nsaves_per_epoch: 1", {}),
        (
            FACTORY + "eval_strategy: steps\nval_size: 0.1\nmetric_for_best_model: accuracy",
            {"best-metric-not-produced": "warning"},
        ),
        (FACTORY + "eval_strategy: steps\nval_size: 9\nmetric_for_best_model: accuracy\ncompute_accuracy: true", {}),
        (HF + "metric_for_best_model: eval_loss\ngreater_is_better: true", {REVERSED: "warning"}),
        (HF + "metric_for_best_model: f1", {}),
        (HF + "metric_for_best_model: neg_mse", {}),
        (callback("monitor: val/acc", "EarlyStopping"), {REVERSED: "warning"}),
        (callback("monitor: val/acc, mode: max"), {}),
        (callback("monitor: val/acc, save_top_k: 3", "ours.ModelCheckpoint"), {}),
        (callback("save_top_k: -1"), {}),
        (callback("every_n_epochs: 1, every_n_train_steps: 100"), {REFUSED: "error"}),
        (callback("every_n_epochs: 0, every_n_train_steps: 100"), {}),
        (callback("save_weights_only: true"), {"weights-only-checkpoints": "note"}),
        (callback("monitor: val_loss") + "  limit_val_batches: 0", {"best-metric-not-produced": "warning"}),
        (HF.replace("Qwen/Qwen2.5-0.5B", "./out/"), {"output-overwrites-model": "warning"}),
        (HF.replace("Qwen/Qwen2.5-0.5B", "out/base"), {}),
        (HF + "fsdp: full_shard\noptim: adamw_8bit\nfsdp_config: {fsdp_version: 2}", {}),
        (HF + "optim: adamw_8bit", {}),
        (HF + "max_steps: 10\nsave_steps: 10", {"first-save-too-late": "note"}),
        (HF + "max_steps: 100\nsave_steps: 1", {}),
    ],
)
def test_settings(config, expected):
    assert found(config) == expected


def test_only_the_model_under_deepspeed():
    config = HF + BEST + "eval_strategy: steps\nsave_only_model: true\n"
    assert REFUSED not in found(config)
    assert found(config + "deepspeed: {zero_optimization: {stage: 2}}")[REFUSED] == "error"


def test_a_null_interval_is_advised_by_its_own_key():
    config = write(
        "lit.yaml", "model_name: pythia-14m\nout_dir: out\ntrain: {save_interval: null, micro_batch_size: 4}"
    )
    assert findings(config)["no-checkpoints"]["help"] == "set `train.save_interval` to 1000"
