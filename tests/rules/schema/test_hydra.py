"""Commands under Hydra. Each error is one at which hydra-core 1.3.2 stops."""

import pytest

from helpers import as_json, findings, severities, write

RULE = "hydra-override-refused"
MAIN = '@hydra.main(version_base="1.3", config_path="conf", config_name="train")\ndef main(cfg: DictConfig): ...\n'
OWN = "lr: 0.001\nbatch_size: 8\nepochs: 3\nseed: null\nname: ???\nsame: ${seed}\nsizes: [1, 2]\n"


def command(arguments, defaults="{model: small}, {debug: null}", code=MAIN, trainer=""):
    write("train.py", f"import hydra\n{code}")
    write("conf/train.yaml", f"defaults: [{defaults}, _self_]\n{OWN}")
    write("conf/model/small.yaml", "width: 64")
    write("conf/model/large.yaml", "width: 512\ndepth: 8")
    write("conf/debug/quick.yaml", "steps: 1")
    write("conf/extra/one.yaml", "size: 1")
    write("conf/trainer/default.yaml", trainer or "max_epochs: 3")
    return write("a.sh", f"python train.py {arguments}\n")


@pytest.mark.parametrize(
    ("arguments", "severity"),
    [
        ("lr=1e-4 model.width=32 name=a sizes.0=4 hydra.run.dir=out", None),
        ("learning_rate=1e-4", "error"),
        ("-m learning_rate=1e-4,1e-3", "error"),
        ("learning_rate=$RATE", "error"),
        ("model.depth=4", "error"),
        ("model.depth=4 model=large", None),
        ("model.depth=4 model=$SIZE", None),
        ("lr.peak=1", "error"),
        ("+model.depth=4 model.depth=5", None),
        ("model.depth=5 +model.depth=4", "error"),
        ("+lr=1e-4", "error"),
        ("++lr=1e-4 ++other=1 +seed=1 +name=a +same=1 +sizes=[3]", None),
        ("~lr", None),
        ("~rate", "error"),
        pytest.param(f"{'k' * 300}=1", "error", id="too long for a folder"),
        ("extra=one", "error"),
        ("+extra=one extra.size=2", None),
        ("+debug=quick", "error"),
        ("debug=quick debug.steps=2", None),
        ("+model=[large]", None),
        ("model=larg", "warning"),
        ("-m model=small,large", None),
        ('learning_rate=1e-4 "$@"', "warning"),
        ("+db=mysql db.port=1 other=1", "warning"),
    ],
)
def test_overrides(arguments, severity):
    assert severities(command(arguments)).get(RULE) == severity


@pytest.mark.parametrize(("arguments", "severity"), [("", "error"), ("model=small", None), ('"$@"', "warning")])
def test_a_group_that_must_be_chosen(arguments, severity):
    assert severities(command(arguments, "{model: '???'}")).get(RULE) == severity


def test_the_near_key_is_named():
    assert "`width`" in findings(command("model.widht=3"))[RULE]["help"]


def test_groups_under_a_hydra_of_unknown_age():
    assert severities(command("other=1", code=MAIN.replace('version_base="1.3", ', "")))[RULE] == "warning"


@pytest.mark.parametrize(
    ("defaults", "code"),
    [
        ("base_config", MAIN),
        ("{optimizer: adam}", MAIN),
        ("{model: small}", MAIN.replace("DictConfig", "TrainConfig")),
        ("{model: small}", f"ConfigStore.instance().store('train', Config)\n{MAIN}"),
        ("{model: small}", f"sys.argv = strip(sys.argv)\n{MAIN}"),
        ("{model: small}", MAIN + MAIN),
    ],
)
def test_keys_that_may_come_from_code_are_not_checked(defaults, code):
    answer = as_json("check", "--target", "none", command("other=1", defaults, code))
    assert RULE in [each["rule"] for each in answer["not_checked"]]


@pytest.mark.parametrize(
    ("target", "keys", "package", "expected"),
    [
        ("pytorch_lightning.Trainer", "gpus: 1", "pytorch-lightning=2.1.0", {"removed-key": "error"}),
        ("pytorch_lightning.Trainer", "gpus: 1", "pytorch-lightning=1.9.0", {}),
        ("pytorch_lightning.Trainer", "gpus: 1", "lightning=2.1.0", {}),
        ("project.Trainer", "gpus: 1", "lightning=2.1.0", {}),
        ("lightning.pytorch.trainer.Trainer", "acumulate_grad_batches: 2", "torch=2.6.0", {"unknown-key": "error"}),
        ("pytorch_lightning.Trainer", "reload_dataloaders_every_epoch: false", "torch=1.8.0", {}),
        ("lightning.Trainer", "_partial_: true\nmax_steps: 1.0e+5", "lightning=2.1.0", {}),
        (
            "lightning.Trainer",
            "strategy: fsdp\ngradient_clip_val: 1",
            "torch=2.6.0",
            {"lightning-cannot-clip": "warning"},
        ),
        (
            "lightning.Trainer",
            "accelerator: mps\nstrategy: ddp",
            "torch=2.6.0",
            {"distributed-backend-unavailable": "error"},
        ),
    ],
)
def test_lightnings_trainer(target, keys, package, expected):
    script = command("", "{trainer: default}", trainer=f"_target_: {target}\nmax_epochs: 3\n{keys}")
    chosen = "schema,lightning-cannot-clip,distributed-backend-unavailable"
    assert severities(script, "--select", chosen, "--set", f"packages.{package}") == expected
