import pytest

from helpers import FIXTURES, edited, estimate, facts, findings

ONE_B = "nanotron/1b.yaml"


def test_the_degrees_settle_the_gpus_and_the_step():
    read = facts(FIXTURES / ONE_B, target="8xH100")
    assert (read["parallel.gpus"], read["batch.step_tokens"]) == (16, 4 * 8 * 8 * 2048)
    assert (read["optim.lr"], read["data.workers"], read["parallel.sharding"]) == (4e-4, 3, "optimizer")
    assert read["model.params"] == pytest.approx(1.1e9, rel=0.001)
    assert not findings(FIXTURES / ONE_B, target="16xH100")


def test_the_keys_of_early_2024():
    factory = "optimizer_factory: {name: adamW, adam_eps: 1.0e-8, torch_adam_is_fused: true}"
    stages = "data_stages:\n  - name: web\n    start_training_step: 1\n    data:"
    read = facts(edited(ONE_B, (factory, "adam_eps: 1.0e-6"), (stages, "data:")))
    assert (read["optim.name"], read["optim.eps"], read["data.workers"]) == ("adamw", 1e-6, 3)


def test_context_parallelism_splits_tokens_and_not_weights():
    plain = estimate(FIXTURES / ONE_B, target="64xH100")["parts"]
    split = estimate(edited(ONE_B, ("pp: 1", "pp: 1, context_parallel_size: 4")), target="64xH100")["parts"]
    assert (split["weights"], split["activations"]) == pytest.approx((plain["weights"], plain["activations"] / 4))


def test_where_the_weights_come_from():
    assert facts(FIXTURES / ONE_B)["model.pretrained"] is False
    assert facts(edited(ONE_B, ("std: 0.02", "path: weights")))["model.pretrained"] is True
    resumed = "checkpoints:\n  resume_checkpoint_path: weights\n  load_optimizer: false"
    assert "model.pretrained" not in facts(edited(ONE_B, ("checkpoints:", resumed)))


def test_a_model_without_attention_is_not_counted_as_a_transformer():
    assert "model.params" not in facts(edited(ONE_B, ("num_attention_heads: 32", "is_mamba_config: true")))
