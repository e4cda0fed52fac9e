import pytest

from helpers import FIXTURES, edited, estimate, facts, findings, severities, write

EIGHT_B = "torchtitan/8b.toml"
TENSOR = "tensor_parallel_degree = 2"


def test_the_shards_take_the_gpus_that_are_left():
    read = facts(FIXTURES / EIGHT_B, target="16xH100")
    assert (read["parallel.gpus"], read["parallel.model_split"], read["parallel.sharding"]) == (16, 2, "full")
    assert (read["batch.micro"], read["batch.accumulation"], read["batch.total"]) == (2, 8, 128)
    assert (read["model.base"], read["checkpoint.dir"]) == ("meta-llama/Llama-3.1-8B", "runs/8b/checkpoint")
    assert "parallel.gpus" not in facts(FIXTURES / EIGHT_B)
    assert not findings(FIXTURES / EIGHT_B, target="16xH100")


def test_stated_degrees_settle_the_gpus():
    degrees = "shard_degree = 4\ndata_parallel_replicate_degree = 3"
    read = facts(edited(EIGHT_B, ("shard_degree = -1", degrees), ("= 128", "= -1")))
    assert (read["parallel.gpus"], read["batch.accumulation"], read["batch.total"]) == (24, 1, 24)


def test_replicas_do_not_share_their_state():
    sharded = estimate(FIXTURES / EIGHT_B, target="32xH100")["parts"]["optimizer"]
    hybrid = edited(EIGHT_B, (TENSOR, f"{TENSOR}\ndata_parallel_replicate_degree = 4"))
    assert estimate(hybrid, target="32xH100")["parts"]["optimizer"] == pytest.approx(4 * sharded)


def test_a_pipeline_cuts_the_local_batch():
    changes = (TENSOR, "pipeline_parallel_degree = 4"), ("size = 2", "size = 16"), ("= 128", "= -1")
    read = facts(edited(EIGHT_B, *changes), target="8xH100")
    assert (read["batch.micro"], read["batch.accumulation"], read["batch.total"]) == (1, 16, 32)


def test_selective_checkpointing_lies_between_none_and_full():
    sizes = [
        estimate(edited(EIGHT_B, ('"selective"', f'"{mode}"')), target="8xH100")["parts"]["activations"]
        for mode in ("full", "selective", "none")
    ]
    assert sizes[0] < sizes[1] < sizes[2]


def test_the_keys_of_2024():
    text = """
        [model]
        name = "llama2"
        flavor = "13B"
        [training]
        batch_size = 4
        warmup_steps = 300
        tensor_parallel_degree = 8
        [experimental]
        pipeline_parallel_degree = 2
        [checkpoint]
        enable_checkpoint = true
    """
    read = facts(write("a.toml", text))
    assert (read["batch.micro"], read["schedule.warmup_steps"], read["parallel.model_split"]) == (2, 300, 16)
    assert (read["checkpoint.enabled"], read["model.layers"]) == (True, 40)


def test_a_forks_accumulation_key():
    config = edited(EIGHT_B, ("global_batch_size = 128", "gradient_accumulation_steps = 5"))
    assert facts(config)["batch.accumulation"] == 5


def test_saving_is_off_by_default():
    assert severities(edited(EIGHT_B, ("enable = true", "")))["no-checkpoints"] == "warning"


@pytest.mark.parametrize(
    ("name", "flavor", "billions", "backend"),
    [("llama3", "8B_flex", 8, "flex"), ("qwen3", "30B-A3B", 31, "sdpa"), ("deepseek_v3", "16B", 16, None)],
)
def test_flavours(name, flavor, billions, backend):
    read = facts(edited(EIGHT_B, ("llama3", name), ('"8B"', f'"{flavor}"')))
    assert (round(read["model.params"] / 1e9), read.get("attention.backend")) == (billions, backend)


def test_flux_has_no_sequences():
    read = facts(edited(EIGHT_B, ("llama3", "flux"), ('"8B"', '"flux-dev"')))
    assert read["data.image_size"] == 256
    assert not read.keys() & {"data.seq_len", "model.params"}
