"""What one loader takes and another refuses is an error only under the one that refuses it."""

import json

import pytest
import yaml

from helpers import as_json, cli, facts, findings, severities, write
from preflight.core.span import Source
from preflight.sources.load import parse
from seeds import holds

REFUSED = "loader-refuses-file"
OWN = "lr: 0.1\nbatch_size: 8\n"
HF = "model_name_or_path: gpt2\nper_device_train_batch_size: 1\n"
AXOLOTL = "base_model: gpt2\nsequence_len: 512\nmicro_batch_size: 1\ndatasets:\n  - path: a\n"
TUNE = "model:\n  _component_: torchtune.models.llama3.llama3_8b\noptimizer: {lr: 0.1}\nbatch_size: 1\n"
YOLO = "task: detect\nmode: train\nmodel: yolo11n.pt\ndata: coco8.yaml\nimgsz: 640\nepochs: 3\n"
ACCELERATE = "compute_environment: LOCAL_MACHINE\ndistributed_type: DEEPSPEED\nnum_processes: 2\n"
FACTORY = '{"model_name_or_path": "gpt2", "stage": "sft", "do_train": true, "finetuning_type": "lora",}'
TAB = "seed: 1\t# why\n"


def harm(*args):
    found = severities(*args)
    assert "syntax-error" not in found
    return found.get(REFUSED)


@pytest.mark.parametrize(
    "text",
    [
        '{"train_batch_size": 8, "zero_optimization": {"stage": 2},}',
        '{"train_batch_size": 8\n"zero_optimization": {"stage": 2}}',
        "{train_batch_size: 8, 'zero_optimization': {stage: 2}}",
    ],
)
@pytest.mark.parametrize(
    ("entry", "content", "expected"),
    [
        ("a.sh", "deepspeed train.py --deepspeed --deepspeed_config ds.json", "note"),
        ("a.yaml", HF + "deepspeed: ds.json", "error"),
        ("a.yaml", AXOLOTL + "deepspeed: ds.json", "error"),
        ("a.sh", "accelerate launch --config_file b.yaml train.py --lr 0.1 --batch_size 8", "error"),
    ],
)
def test_deepspeeds_settings_by_who_opens_them(text, entry, content, expected):
    write("ds.json", text)
    write("b.yaml", ACCELERATE + "deepspeed_config: {deepspeed_config_file: ds.json}")
    assert harm("--hook", "ds.json") == "warning"
    assert harm(write(entry, content)) == expected
    assert facts(entry)["parallel.sharding"] == "gradients"


@pytest.mark.parametrize(
    ("name", "text", "given", "expected"),
    [
        ("a.json", '{"lr": 0.1, "epochs": 3,}', [], "warning"),
        ("a.json", '{"lr": .1, "epochs": 0x3}', [], "warning"),
        ("a.json", '# why\n{"lr": 0.1, "epochs": 3,}', [], "note"),
        ("a.jsonc", '{"lr": 0.1, "epochs": 3,}', [], None),
        ("a.json", FACTORY, ["--set", "packages.llamafactory=0.9.3"], "error"),
        ("a.json", FACTORY, ["--set", "packages.llamafactory=0.9.4"], "warning"),
        ("a.json", json.dumps(yaml.safe_load(ACCELERATE))[:-1] + ",}", [], "error"),
        ("a.yaml", AXOLOTL + TAB, [], "error"),
        ("a.yaml", AXOLOTL + "seed:\t1\n", [], "error"),
        ("a.yaml", AXOLOTL + "#\ta\nwandb_name: 'a\tb' # c\td\nchat_template_jinja: |\n  a\tb\n", [], None),
        ("a.yaml", AXOLOTL + "chat_template_jinja: |\n  \ta\n", [], None),
        ("a.yaml", OWN + TAB, [], "note"),
        ("a.yaml", YOLO + TAB, [], None),
        ("a.yaml", TUNE + TAB, [], "warning"),
        ("a.yaml", TUNE + TAB, ["--set", "packages.omegaconf=2.3.0"], "error"),
        ("a.yaml", TUNE + TAB, ["--set", "packages.omegaconf=2.4.0"], None),
        ("a.yaml", AXOLOTL + "seed: &n 1\nnum_epochs: &n 2\n", [], "error"),
        ("a.yaml", OWN + "a: &n 1\nb: &n 2\n", [], "warning"),
        ("a.yaml", OWN + "a: &n 1\n---\nb: &n 2\n", [], "note"),
        ("a.yaml", AXOLOTL + "wandb_name: {{ name }}\n", [], "warning"),
        ("a.yaml", AXOLOTL + "wandb_name: '{{ name }}'\n", [], None),
        ("a.yaml", AXOLOTL + "[a, b]: 1\n", [], "error"),
        ("a.yaml", OWN + "? !!python/tuple [a, b]\n: 1\n", [], None),
        ("a.yaml", AXOLOTL + "<<: base\n", [], "error"),
        ("a.yaml", "kind: Job\n---\n" + AXOLOTL, [], "warning"),
        ("a.yaml", "---\n# why\n---\n" + AXOLOTL, [], "error"),
    ],
)
def test_by_the_loader(name, text, given, expected):
    assert harm(write(name, text), *given) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"lr": 0.1\n"epochs": 3}'),
        ("a.json", '{"lr": 0.1, "epochs": 3'),
        ("a.json", '{"lr": 0.1, "epochs": 3}}'),
        ("a.json", '{"lr": 0.1, "epochs": 3, "zero_optimization": {"stage": 2 "a": 1}}'),
        ("a.yaml", OWN + "out: ${HOME}/a\n  epochs: 3"),
        ("a.yaml", OWN + "sizes: [${a.b}, 1]"),
        ("a.yaml", OWN + "owner: @me"),
    ],
)
def test_a_broken_config_is_an_error(name, text):
    assert severities(write(name, text))["syntax-error"] == severities("--hook", name)["syntax-error"] == "error"


@pytest.mark.parametrize(
    "line", ["a: %(a)s", "a: %d", "a: @A@", "${EXTRA}", "$extra", "a: {out}/b", "a: [${A}, 1]", "<% if a %>"]
)
def test_a_yaml_template(line):
    assert cli("check", "--hook", "--strict", write("a.yaml", f"{OWN}{line}\nepochs: 3\n")).output == ""
    assert severities("a.yaml") == {"syntax-error": "warning"}


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n", ",\n", ""])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_log_is_no_config(between, indent):
    record = json.dumps({"lr": 0.1, "batch_size": 8}, indent=indent)
    write("log.json", between.join([record, record, record[:9]]))
    write("a.yaml", OWN)
    assert cli("check", "--hook", "log.json").output == ""
    assert "syntax-error" not in findings(".")


def test_the_config_among_several_documents_is_the_one_that_is_read():
    write("a.yaml", "kind: Job\n---\n" + OWN)
    assert facts("a.yaml")["optim.lr"] == 0.1
    assert "only the one at line 3 was checked" in as_json("check", "--hook", "a.yaml")["findings"][0]["message"]


def _damaged(text, insertions, random):
    for _ in range(random.randint(1, 2)):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(insertions) + text[at + random.choice([0, 0, 1]) :]
    return text


def _agrees(text, format, loader):
    document = parse(Source("", text), format)
    try:
        value = loader(text)
    except (ValueError, yaml.YAMLError):
        assert document.broken or document.liberties, text
    else:
        assert (document.problems, document.liberties) == ((), ()), text
        assert format == "yaml" or document.root.plain() == value, text


def test_json_is_free_of_liberties_just_where_python_takes_it():
    text = '{"a": [1, -2.5e3, true, null, {"b": "x\\n\\u00e9 // #"}],\n "c": {"zero_optimization": [],\n"e": 0}}'
    insertions = ["", "//", "/*", *",\"'.+-0ex:}]\\#\t\n\r\u00a0\u0663"]
    holds(lambda random: [_agrees(_damaged(text, insertions, random), "json", json.loads) for _ in range(20)])


def test_a_tab_is_a_liberty_just_where_pyyaml_refuses_it():
    text = "# c\na: 1 # c\nb: 'x # y'\nc: |  # h\n  t u\n  # v\nd: [1, {e: f g}]\né: a#b c\nm: plain\n  more\n"
    holds(lambda random: [_agrees(_damaged(text, "\t", random), "yaml", yaml.safe_load) for _ in range(5)])
