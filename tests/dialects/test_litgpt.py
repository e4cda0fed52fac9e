import pytest

from helpers import FIXTURES, cli, edited, facts, shown, write

QLORA = "litgpt/qlora-2b.yaml"
UNQUANTIZED = ("quantize: bnb.nf4\n", "")
PRETRAIN = "train: {global_batch_size: 64, micro_batch_size: 8, max_tokens: 1310720}\n"


def test_a_qlora_config():
    read = facts(FIXTURES / QLORA, target="8xH100")
    assert (read["parallel.gpus"], read["batch.micro"], read["batch.accumulation"]) == (1, 2, 6)
    assert (read["lora.rank"], read["lora.targets"]) == (16, ["q_proj", "k_proj", "v_proj"])
    assert (read["model.quantized_bits"], read["optim.paged"], read["memory.checkpointing"]) == (4, True, False)
    assert "schedule.steps" not in read


def test_the_head_is_never_tied_in_fine_tuning():
    read = facts(FIXTURES / QLORA)
    assert (read["model.tied"], read["model.params"]) == (False, pytest.approx(2.506e9 + 256_000 * 2048, rel=1e-3))


def test_several_devices_shard_checkpoint_and_divide_the_batch():
    read = facts(edited(QLORA, ("quantize: bnb.nf4", "devices: 3\nnum_nodes: 2")))
    assert (read["parallel.gpus"], read["batch.accumulation"]) == (6, 1)
    assert (read["parallel.sharding"], read["memory.checkpointing"]) == ("full", True)


@pytest.mark.parametrize(
    ("written", "compute", "weights"),
    [("bf16-true", "bf16", "bf16"), ("16-mixed", "fp16", "fp32"), ("32-true", "fp32", "fp32"), ("", "bf16", "fp32")],
)
def test_precision(written, compute, weights):
    read = facts(edited(QLORA, UNQUANTIZED, ("bf16-true", written)))
    assert (read["precision.compute"], read["precision.weights"]) == (compute, weights)


def test_without_lora_keys_the_method_is_only_assumed():
    rank = shown(write("a.yaml", "checkpoint_dir: x\ntrain: {micro_batch_size: 1}"))["facts"]["lora.rank"]
    assert (rank["value"], rank["origin"]) == (None, "assumed")
    assert facts(write("adapter.yaml", "checkpoint_dir: x\ntrain: {micro_batch_size: 1}"))["model.frozen"]


def test_a_null_interval_turns_saving_off():
    assert facts(edited(QLORA, ("interval: 200", "interval:")))["checkpoint.enabled"] is False
    assert facts(edited(QLORA, ("  save_interval: 200\n", "")))["checkpoint.interval"] == 1000


def test_pretraining_counts_its_length_in_tokens():
    read = facts(write("a.yaml", "model_name: tiny-llama-1.1b\n" + PRETRAIN), target="4xH100")
    assert (read["data.seq_len"], read["schedule.steps"], read["batch.accumulation"]) == (2048, 10, 2)
    assert (read["model.layers"], read["model.pretrained"], read["batch.token_budget"]) == (22, False, None)


def test_an_inline_model_outranks_its_name():
    shape = "model_config: {n_layer: 2, n_embd: 64, n_head: 4, padded_vocab_size: 1000, block_size: 128}\n"
    read = facts(write("a.yaml", "model_name: pythia-70m\n" + shape + PRETRAIN))
    assert (read["model.params"], read["data.seq_len"]) == (pytest.approx(2 * 12 * 64**2 + 128_000, rel=0.01), 128)


def test_the_checkpoints_own_config_is_read_and_is_no_run():
    shape = write("checkpoints/google/gemma-2b/model_config.yaml", "n_layer: 3\nn_embd: 64\nn_head: 4\nblock_size: 128")
    assert facts(edited(QLORA))["model.layers"] == 3
    assert cli("check", shape).exit_code == 2


def test_a_home_grown_trainer_with_the_same_batch_keys():
    config = write("a.yaml", "out_dir: x\nlr: 1e-3\nrun_name: a\n" + PRETRAIN)
    assert shown(config)["dialect"] == "generic"
