import pytest

from helpers import FIXTURES, estimate, facts, findings, shown, write

HEAD = 'name_model = "150M"\ntype_model = "llama2"\n'


def test_the_2025_schema():
    run = shown(FIXTURES / "prime/150m-fixed.toml", target="4xH100")
    read = {name: fact["value"] for name, fact in run["facts"].items()}
    assert run["dialect"] == "prime"
    assert (read["optim.lr"], read["batch.micro"], read["batch.accumulation"]) == (6e-4, 32, 4)
    assert (read["batch.step_tokens"], read["attention.backend"]) == (512 * 1024, "flex")
    assert read["model.params"] == pytest.approx(219.7e6, rel=1e-3)
    assert (run["facts"]["optim.lr"]["origin"], run["facts"]["optim.lr"]["line"]) == ("written", 16)


def test_the_2024_schema_and_the_defaults():
    run = shown(write("a.toml", HEAD + "[optim]\nlr = 1e-3"))["facts"]
    assert (run["optim.lr"]["value"], run["attention.backend"]["value"]) == (1e-3, "flash")
    assert (run["data.seq_len"]["value"], run["data.seq_len"]["origin"]) == (1024, "default")


def test_the_batch_is_a_nodes():
    config = write("a.toml", HEAD + "[train]\nmicro_bs = 16\n[optim]\nbatch_size = 512")
    read = facts(config, target="16xH100")
    assert (read["batch.total"], read["batch.accumulation"]) == (1024, 4)
    assert "batch.accumulation" not in facts(config)


@pytest.mark.parametrize(("value", "on"), [("true", True), ("1", True), ("2", False), ("false", False)])
def test_only_true_and_1_checkpoint_every_layer(value, on):
    assert facts(write("a.toml", HEAD + f"[train]\nac_ckpt = {value}"))["memory.checkpointing"] is on


def test_a_preset_that_the_family_lacks():
    finding = findings(write("a.toml", 'name_model = "150M"\n[train]\nmicro_bs = 1'))["invalid-value"]
    assert "llama3 has no 150M" in finding["message"]


def test_a_home_grown_micro_bs_is_not_prime():
    assert shown(write("a.toml", "[train]\nmicro_bs = 4\nlr = 1e-3"))["dialect"] == "generic"


def test_the_micro_batch_that_prime_ships_for_an_h100_fits_one():
    config = write("a.toml", HEAD + "[train]\nmicro_bs = 64\nreshard_after_forward = false")
    assert estimate(config, target="8xH100")["verdict"] == "fits"


def test_workers_and_kept_checkpoints():
    read = facts(write("a.toml", HEAD + "[ckpt]\ntopk = 3"))
    assert (read["data.workers"], read["checkpoint.keep"]) == (4, 3)
