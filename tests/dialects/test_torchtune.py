import pytest

from helpers import FIXTURES, cli, edited, estimate, facts, findings, shown, write

LORA = "torchtune/lora-8b.yaml"
BUILDER = "llama3_1.lora_llama3_1_8b"
ADAPTERS = "  lora_attn_modules: [q_proj, v_proj, output_proj]\n  apply_lora_to_mlp: true\n  lora_rank: 16\n"
FULL = ((BUILDER, "llama3_1.llama3_1_8b"), (ADAPTERS, ""), ("2e-4", "2e-5"))


def added(lines):
    return "epochs: 3", f"epochs: 3\n{lines}"


def test_a_lora_config():
    read = facts(FIXTURES / LORA)
    expected = {
        "model.base": "meta-llama/Llama-3.1-8B",
        "lora.rank": 16,
        "lora.targets": ["q_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
        "optim.lr": 2e-4,
        "batch.micro": 2,
        "batch.total": 8,
        "data.varying": False,
        "precision.master": False,
        "precision.adapters": "bf16",
        "memory.chunked_loss": True,
        "checkpoint.dir": "runs/lora-8b",
        "checkpoint.interval_epochs": 1,
    }
    assert {name: read[name] for name in expected} == expected
    assert not findings(FIXTURES / LORA, target="1xA100 40GB")


@pytest.mark.parametrize(
    ("builder", "billions", "bits"),
    [
        ("qwen2.lora_qwen2_1_5b", 1.5, None),
        ("qwen2_5.lora_qwen2_5_0_5b", 0.5, None),
        ("qwen3.lora_qwen3_1_7b_instruct", 1.7, None),
        ("llama3_2.qlora_llama3_2_1b", 1.2, 4),
        ("llama3_3.lora_llama3_3_70b", 70.6, None),
        ("code_llama2.qlora_code_llama2_7b", 6.7, 4),
        ("gemma2._model_builders.lora_gemma2_9b", 9.2, None),
        ("phi3.lora_phi3_mini", 3.8, None),
        ("phi4.lora_phi4_14b", 14.7, None),
        ("smol.smollm2_1_7b", 1.7, None),
        ("llama3_2_vision.qlora_llama3_2_vision_11b", 10.6, 4),
    ],
)
def test_builders(builder, billions, bits):
    read = facts(edited(LORA, (BUILDER, builder)))
    assert (round(read["model.params"] / 1e9, 1), read["model.quantized_bits"]) == (billions, bits)


@pytest.mark.parametrize(
    ("change", "backend"),
    [(("packed: true", "packed: false"), "sdpa"), (added(""), "flex"), ((BUILDER, "gemma2.lora_gemma2_2b"), "eager")],
)
def test_attention(change, backend):
    assert facts(edited(LORA, change))["attention.backend"] == backend


def test_the_comments_only_suggest_one_device():
    gpus = shown(FIXTURES / LORA, target="8xH100")["facts"]["parallel.gpus"]
    assert (gpus["value"], gpus["origin"]) == (1, "assumed")
    read = facts(edited(LORA, ("lora_finetune_single_device", "lora_finetune_distributed")), target="8xH100")
    assert (read["parallel.gpus"], read["parallel.sharding"], read["batch.total"]) == (8, "full", 64)


def test_an_assumed_device_is_refused_only_where_the_target_has_no_more():
    config = edited(LORA, *FULL)
    assert estimate(config, target="1xA100 40GB")["verdict"] == "oom"
    assert estimate(config, target="8xA100 40GB")["verdict"] == "tight"


def test_a_step_in_the_backward_pass_frees_the_gradients():
    paged = ("torch.optim.AdamW", "bitsandbytes.optim.PagedAdamW8bit")
    assert estimate(edited(LORA, *FULL, paged), target="1xA10G 24GB")["verdict"] == "oom"
    config = edited(LORA, *FULL, paged, added("optimizer_in_bwd: true"), ("steps: 4", "steps: 1"))
    assert estimate(config, target="1xA10G 24GB")["verdict"] != "oom"


def test_no_remedy_accumulates_beside_a_step_in_the_backward_pass():
    changes = added("optimizer_in_bwd: true"), ("steps: 4", "steps: 1"), ("batch_size: 2", "batch_size: 64")
    advice = str(estimate(edited(LORA, *changes), target="1xA100 40GB")["remedies"])
    assert "batch_size" in advice
    assert "accumulation" not in advice


def test_offloaded_activations_leave_the_device():
    kept = estimate(FIXTURES / LORA, target="1xH100")["parts"]["activations"]
    moved = estimate(edited(LORA, added("enable_activation_offloading: true")), target="1xH100")["parts"]["activations"]
    assert kept - moved == pytest.approx(2 * 2048 * 32 * 4096 * 2)  # each layer's input


def test_a_teacher_has_its_own_size():
    alone = estimate(FIXTURES / LORA, target="1xH100")["parts"]["weights"]
    config = edited(LORA, added("teacher_model: {_component_: torchtune.models.qwen3.qwen3_14b_instruct}"))
    assert estimate(config, target="1xH100")["parts"]["weights"] - alone == pytest.approx(2 * 14.77e9, rel=0.01)


def test_preference_rows_are_pairs():
    read = facts(edited(LORA, ("modules.loss.LinearCrossEntropyLoss", "rlhf.loss.DPOLoss")))
    assert (read["batch.paired"], read["memory.reference_model"], read["memory.chunked_loss"]) == (True, True, False)


def test_ppo_steps_on_a_part_of_its_batch():
    assert facts(edited(LORA, ("batch_size: 2", "batch_size: 256\nppo_batch_size: 32")))["batch.micro"] == 8


def test_a_list_of_datasets_without_a_length():
    one = "  _component_: torchtune.datasets.alpaca_dataset\n  packed: true"
    read = facts(edited(LORA, (one, "  - {packed: false}"), ("2048", "null")))
    assert read["data.varying"]
    assert "data.seq_len" not in read


def test_an_evaluation_config_is_no_run():
    write("a.yaml", "model: {_component_: torchtune.models.llama2.llama2_7b}\nbatch_size: 8\nmax_seq_length: 4096")
    assert cli("check", "a.yaml").exit_code == 2
