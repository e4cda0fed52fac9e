"""Settings at which a framework raises as it starts, and their neighbours that it takes."""

import pytest

from helpers import severities, write

FACTORY = "model_name_or_path: Qwen/Qwen2.5-0.5B\ndo_train: true\ntemplate: qwen\ndataset: identity\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nsequence_len: 512\nmicro_batch_size: 1\n"
FIT = "model: {class_path: a.B}\ntrainer:\n  max_epochs: 3\n  "
TUNE = "--model_name_or_path Qwen/Qwen2.5-0.5B --learning_rate 2e-6"
GALORE = "--optim galore_adamw_layerwise --optim_target_modules mlp"
FSDP = "distributed_type: FSDP\nfsdp_config: {fsdp_cpu_ram_efficient_loading: true, fsdp_sync_module_states: %s}"


def judged(rule, name, text, package="", target="none"):
    pin = ("--set", f"packages.{package}") if package else ()
    return severities(write(name, text.replace("; ", "\n") + "\n"), *pin, target=target).get(rule)


@pytest.mark.parametrize(
    ("keys", "target", "severity"),
    [
        ("finetuning_type: full; adapter_name_or_path: saves/lora", "none", "error"),
        ("finetuning_type: lora; adapter_name_or_path: saves/lora; use_dora: true", "none", None),
        ("finetuning_type: freeze; use_dora: true", "none", "error"),
        ("finetuning_type: full; use_dora: false", "none", None),
        ("stage: rm; load_best_model_at_end: true", "none", "error"),
        ("stage: ppo; finetuning_type: full; reward_model: rm", "none", "error"),
        ("stage: ppo; finetuning_type: full; reward_model: rm; reward_model_type: full", "none", None),
        ("stage: sft; do_predict: true", "none", "error"),
        ("stage: rm; do_predict: true", "none", None),
        ("stage: sft; infer_backend: vllm", "none", "error"),
        ("stage: sft; interleave_probs: 0.5,0.5", "none", "error"),
        ("stage: sft; interleave_probs: 0.5,0.5; mix_strategy: interleave_over", "none", None),
        ("finetuning_type: full; use_galore: true; galore_layerwise: true", "1xH100", None),
        ("finetuning_type: full; use_galore: true; galore_layerwise: true", "2xH100", "warning"),
        ("finetuning_type: full; use_galore: true", "2xH100", None),
        (
            "finetuning_type: full; use_apollo: true; apollo_layerwise: true; gradient_accumulation_steps: 2",
            "none",
            "error",
        ),
        ("finetuning_type: full; use_badam: true; badam_mode: ratio", "2xH100", "warning"),
    ],
)
def test_llamafactory(keys, target, severity):
    assert judged("llamafactory-training-conflict", "a.yaml", FACTORY + keys, "llamafactory=0.9.5", target) == severity


@pytest.mark.parametrize(("visible", "severity"), [("0,1", "error"), ("0", None)])
def test_a_layerwise_optimizer_under_llamafactorys_command(visible, severity):
    write("a.yaml", f"{FACTORY}finetuning_type: full\nuse_galore: true\ngalore_layerwise: true\n")
    command = f"CUDA_VISIBLE_DEVICES={visible} llamafactory-cli train a.yaml"
    assert judged("llamafactory-training-conflict", "a.sh", command, target="2xH100") == severity


@pytest.mark.parametrize(
    ("keys", "since", "before"),
    [
        ("cut_cross_entropy: true; liger_fused_linear_cross_entropy: true", "0.13.1", "0.13.0"),
        ("flash_attention: true; attn_implementation: sdpa", "0.17.0", "0.16.1"),
        ("tokenizer_use_mistral_common: true; special_tokens: {pad_token: x}", "0.10.0", "0.9.2"),
        ("lora_target_parameters: [mlp.experts.down_proj]; lora_dropout: 0.05", "0.15.0", "0.14.0"),
        ("batch_flattening: true; sample_packing: true", "0.7.0", "0.6.0"),
        ("activation_offloading: true", "0.12.0", "0.11.0"),
        ("rl: dpo; load_in_4bit: true; fsdp_version: 2; fsdp_config: {offload_params: false}", "0.12.0", "0.11.0"),
        ("fsdp: [full_shard, auto_wrap]", "0.20.0", ""),
        ("fsdp_version: 1", "0.20.0", "0.19.0"),
    ],
)
def test_axolotl(keys, since, before):
    rule = "axolotl-training-conflict"
    assert judged(rule, "a.yaml", AXOLOTL + keys, f"axolotl={since}") == "error"
    assert judged(rule, "a.yaml", AXOLOTL + keys, before and f"axolotl={before}") is None


@pytest.mark.parametrize(
    ("command", "trl", "severity"),
    [
        (f"python run_clm.py {GALORE}", "", None),
        (f"python run_clm.py {GALORE} --gradient_accumulation_steps 4", "", "error"),
        (f"torchrun --nproc_per_node 2 run_clm.py {GALORE}", "", "error"),
        ("python run_clm.py --fp16_full_eval --bf16_full_eval", "", "error"),
        ("trl dpo --sync_ref_model --precompute_ref_log_probs", "", "error"),
        ("trl dpo --sync_ref_model --use_peft", "trl=0.29.0", "error"),
        ("trl dpo --sync_ref_model", "trl=0.29.0", None),
        ("trl grpo --sync_ref_model", "trl=0.28.0", "error"),
        ("trl grpo --sync_ref_model --beta 0.04", "trl=0.28.0", None),
        ("trl grpo --auto_find_batch_size", "trl=1.9.0", "error"),
        ("trl grpo --auto_find_batch_size", "trl=1.8.0", None),
    ],
)
def test_the_trainer(command, trl, severity):
    assert judged("trainer-training-conflict", "a.sh", f"{command} {TUNE}", trl) == severity


@pytest.mark.parametrize(("trl", "severity"), [("0.28.0", "error"), ("1.0.0", "warning"), ("1.9.0", None)])
def test_reference_probabilities_under_zero_3(trl, severity):
    write("ds.json", '{"zero_optimization": {"stage": 3}}')
    command = f"trl dpo {TUNE} --precompute_ref_log_probs --deepspeed ds.json"
    assert judged("option-not-with-zero3", "a.sh", command, f"trl={trl}") == severity


@pytest.mark.parametrize(
    ("keys", "flags", "severity"),
    [
        ("distributed_type: MULTI_GPU\ngpu_ids: '0'", "", "error"),
        ("distributed_type: MULTI_GPU\ngpu_ids: '0'", "--gpu_ids 0,1", None),
        ("distributed_type: MULTI_GPU\ngpu_ids: '0'", "--num_machines 2", None),
        ("distributed_type: MULTI_GPU\ngpu_ids: '0'", "--use_deepspeed", None),
        ("distributed_type: MULTI_GPU\ngpu_ids: all", "--gpu_ids 1", "error"),
        ("distributed_type: 'NO'\ngpu_ids: '0'", "", None),
        (FSDP % "false", "", "error"),
        (FSDP % "false", "--fsdp_sync_module_states true", None),
        (FSDP % "true", "", None),
    ],
)
def test_accelerates_launcher(keys, flags, severity):
    write("launch.yaml", f"compute_environment: LOCAL_MACHINE\nnum_processes: 2\n{keys}\n")
    command = f"accelerate launch --config_file launch.yaml {flags} run_clm.py {TUNE}"
    assert judged("accelerate-launch-conflict", "a.sh", command) == severity


@pytest.mark.parametrize(
    ("keys", "severity"),
    [
        ('"amp": {"enabled": true}, "zero_optimization": {"stage": 1}', "error"),
        ('"amp": {"enabled": "auto"}, "zero_optimization": {"stage": 1}', None),
        ('"zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu", "ratio": 0.5}}', "error"),
        ('"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu", "ratio": 0.5}}', None),
        ('"optimizer": {"type": "OneBitLamb"}, "zero_optimization": {"stage": 1}', "warning"),
        ('"optimizer": {"type": "OneBitLamb"}, "zero_optimization": {"stage": 0}', None),
    ],
)
def test_deepspeed(keys, severity):
    config = f'{{"train_batch_size": 8, "steps_per_print": 9, {keys}}}'
    assert judged("deepspeed-settings-conflict", "ds.json", config, "deepspeed=0.16.0") == severity


@pytest.mark.parametrize(
    ("keys", "version", "severity"),
    [
        ("precision: fp16", "", "error"),
        ("precision: bf16", "2.6.0", None),
        ("precision: bf16-mixed", "", None),
        ("precision: bf16-true", "2.0.9", "error"),
        ("precision: bf16-true", "2.1.0", None),
        ("strategy: dp", "2.0.0", "error"),
        ("strategy: dp", "1.9.5", None),
        ("strategy: null", "2.0.0", "error"),
        ("strategy: null", "", None),
        ("strategy: deepspeed_stage_2_offload; optimizer: {class_path: torch.optim.AdamW}", "", "error"),
        ("strategy: deepspeed_stage_2; optimizer: {class_path: torch.optim.AdamW}", "", None),
    ],
)
def test_lightning(keys, version, severity):
    assert judged("lightning-argument-refused", "a.yaml", FIT + keys, version and f"lightning={version}") == severity


@pytest.mark.parametrize(("name", "start", "severity"), [("b", 10, None), ("a", 10, "error"), ("b", 1, "error")])
def test_nanotrons_stages(name, start, severity):
    config = "parallelism: {dp: 1, tp: 1, pp: 1}; tokens: {micro_batch_size: 2, batch_accumulation_per_replica: 1}; "
    stages = f"data_stages: [{{name: a, start_training_step: 1}}, {{name: {name}, start_training_step: {start}}}]"
    assert judged("nanotron-stages-refused", "a.yaml", config + stages) == severity
