"""No credential reaches any output, by whatever way it came."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import preflight
from helpers import cli, facts, write
from preflight.cli import checking
from preflight.core.secrets import forget_secrets, hidden, note_environment, note_text, without_secrets

SECRET = "c0ffee5eed1234abcd5678ef90c0ffee5eed1234"
TRAINER = "python train.py --learning_rate 0.5 --per_device_train_batch_size 4 --num_train_epochs 1"
USES = (
    f"{TRAINER} --model_name_or_path org/$V --output_dir /out/$V --deepspeed $V.json --warmup_steps $V --optim $V\n"
    "bash $V.sh\nCUDA_VISIBLE_DEVICES=$V NCCL_DEBUG=$V PYTORCH_CUDA_ALLOC_CONF=$V " + TRAINER
)
FORMATS = next(option.type.choices for option in checking.check.params if option.name == "output")
WAYS = {
    "the environment": ({"a.sh": f"V=$INHERITED_TOKEN\n{USES}"}, "a.sh"),
    "an export": ({"a.sh": f"export WANDB_API_KEY={SECRET}; V=$WANDB_API_KEY; {USES}"}, "a.sh"),
    "a default": ({"a.sh": f"V=${{HF_TOKEN:-{SECRET}}}; {USES}"}, "a.sh"),
    "a name given later": ({"a.sh": f"V={SECRET}; export HF_TOKEN=$V; {USES}"}, "a.sh"),
    "a flag": ({"a.sh": f"V={SECRET}; {USES} --hub_token $V"}, "a.sh"),
    "a login": ({"a.sh": f"V={SECRET}; wandb login $V; {USES}"}, "a.sh"),
    "a part of it": ({"a.sh": f"MY_SECRET={SECRET}; V=${{MY_SECRET:0:16}}; V=${{V^^}}; {USES}"}, "a.sh"),
    "a sourced .env": ({"a.sh": f". ./.env\nV=$DB_PASSWORD\n{USES}", ".env": f"DB_PASSWORD='{SECRET}'"}, "a.sh"),
    "a .env beside": ({"a.sh": USES, "a.env": f"HF_TOKEN={SECRET}\nV=$HF_TOKEN\nNCCL_DEBUG=$V"}, "a.sh a.env"),
    "an interpolation": (
        {"a.yaml": "model_name_or_path: ${oc.env:INHERITED_TOKEN}\nlearning_rate: 0.5\nmax_steps: 9\nbatch_size: 4"},
        "a.yaml",
    ),
    "a repeated key": ({"a.yaml": f"lr: 0.5\nepochs: 3\nhub_token: {SECRET}\nhub_token: x{SECRET}"}, "a.yaml"),
    "a repeated variable": ({"a.env": f"HF_TOKEN={SECRET}\nHF_TOKEN=x{SECRET}\nNCCL_DEBUG=loud"}, "a.env"),
    "a URL": ({"a.sh": f"V=https://me:{SECRET}@example.org/a; {USES}"}, "a.sh"),
}


@pytest.mark.parametrize("way", WAYS)
def test_no_command_prints_it(way, monkeypatch):
    files, paths = WAYS[way]
    if "INHERITED" in str(files):
        monkeypatch.setenv("INHERITED_TOKEN", SECRET)
    for name, text in files.items():
        write(name, text)
    commands = [*(f"check -v --format {format}" for format in FORMATS), "check --diff --unsafe-fixes"]
    commands += [f"{verb} --format {format}" for verb in ("show", "estimate") for format in ("text", "json")]
    said = "".join(cli(*command.split(), *paths.split()).output for command in commands)
    report = preflight.check(*paths.split())
    said += str([(each.message, each.help, each.assumptions) for each in report.findings]) + str(report.notices)
    assert "*" * 12 in said
    assert SECRET[:12] not in said.lower()


def test_the_gate_hides_what_is_in_its_command():
    write("train.py", "")
    command = [*TRAINER.split(), "--hub_token", SECRET, "--model_name_or_path", f"org/{SECRET}", "--max_steps", "0.5"]
    said = cli("run", "--no-dry-run", "--target", "1xH100", "--", *command).output
    assert "Not launched" in said
    assert SECRET[:12] not in said


def test_machine_prints_no_variable(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    assert SECRET[:12] not in cli("machine").output + cli("machine", "--format", "json").output


def test_a_diff_leaves_out_a_neighbours_secret_and_still_applies():
    config = write("a.json", f'{{\n"hub_token": "{SECRET}",\n"lr": 1e-3,\n"epochs": 3,\n}}\n')
    diff = cli("check", config, "--target", "none", "--diff").stdout
    assert SECRET not in diff
    subprocess.run(["patch", "-p0"], input=diff.encode(), check=True, capture_output=True)
    assert Path(config).read_text() == f'{{\n"hub_token": "{SECRET}",\n"lr": 1e-3,\n"epochs": 3\n}}\n'


def test_a_token_that_was_pasted_without_its_name():
    said = cli("check", write("a.env", "wJalrXUtn3EMI7K7MDENG4bPx/RfiCY+9zQ\n"), "--target", "none").output
    assert "a.env:1:1" in said
    assert "wJalr" not in said


@pytest.mark.parametrize(
    "line",
    [
        'os.environ["HF_TOKEN"] = "hunter2"',
        'os.environ.setdefault("WANDB_API_KEY", "hunter2")',
        'PASSWORD="my hunter2"',
        "curl -H 'Authorization: Bearer hunter2'",
        "docker login -u me -p hunter2",
        "python a.py --api-key hunter2",
        "https://example.org/a?X-Amz-Signature=hunter2&b=1",
        "DB_PASSWORD=$ecret!hunter2",
        "AWS_SECRET_ACCESS_KEY=/hunter2/K7MDENG",
        "KEY=hunter2",
        "sshpass -p hunter2 ssh host",
        "X=hf_hunter2hunter2hunter2",
    ],
)
def test_a_line_that_holds_one(line):
    assert "hunter2" not in without_secrets(line)
    assert len(without_secrets(line)) == len(line)


def test_the_tokens_and_keys_of_training_are_no_secrets():
    forget_secrets()
    note_environment({"HF_TOKEN_PATH": "/home/me/token", "GOOGLE_APPLICATION_CREDENTIALS": "/home/me/a.json"})
    text = (
        "pad_token: <|endoftext|>\nper_token: true\nmax_tokens: 131072\nhub_token: $HF_TOKEN\nhf_model_name_or_path: a"
    )
    note_text(text + "\nprompt_key: question\n--input_key context_messages")
    assert without_secrets(text) == text
    assert hidden(plain := "question context_messages /home/me/a.json") == plain


def test_a_model_or_a_column_under_a_key_is_no_credential():
    note_text("hf_key: NousResearch/Llama-2-7b-chat-hf\nanswer_key: [perturbed_answer, x]\naws_key: AbCd/Efgh1234ijkl")
    assert hidden(plain := "NousResearch/Llama-2-7b-chat-hf [perturbed_answer") == plain
    assert hidden("AbCd/Efgh1234ijkl") == "*" * 17


def test_hiding_a_value_does_not_change_what_is_read():
    script = write("a.sh", f"PASSWORD=1000000000\n{TRAINER} --max_steps $PASSWORD")
    assert facts(script)["schedule.steps"] == 10**9


@pytest.mark.parametrize("verb", ["check -v", "show", "estimate"])
def test_no_value_or_name_drives_the_terminal(verb, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    bad = "\\e]0;x\\a\\n::error::x\\u202e"
    text = (
        f'model_name_or_path: "{bad}"\noutput_dir: "{bad}"\noptim: "{bad}"\n"{bad}": 1\nlearning_rate: 0.5\nbf16: true'
    )
    said = cli(
        *verb.split(), write("a\x1b]0;\n::b.yaml", text), "--target", "1xH100", "--set", "model.params=1e9"
    ).output
    assert not [each for each in ("\x1b]", "\a", "\n::", "\u202e") if each in said]


CAPPED = "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.7\n"
OWN = "lr: 0.5\nepochs: 3\n"
PASSWORD = "Zq7madeupXk29"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.env", f"0{SECRET}\n"),
        ("a.env", "DB_PASSWORD=\nmadeup!\n"),
        ("a.env", f"WANDB_API_KEY_TEAM={SECRET}\nWANDB_API_KEY_TEAM=b"),
        ("a.env", f"WB={SECRET}\nWB=b"),
        ("a.env", f"DB=madeup\n# or madeup\n{CAPPED}"),
        ("a.yaml", f"{OWN}wandb:\n  key: {SECRET}\n  key: b"),
        ("a.yaml", f"{OWN}api_key:\n  {SECRET}\napi_key: b\nwarmup_steps: 0500"),
        ("a.yaml", f"{OWN}password: my madeup phrase\npassword: b"),
        ("a.sh", f"HF_TOKEN_WRITE={SECRET}; V=$HF_TOKEN_WRITE; {USES}"),
    ],
)
def test_less_plain_ways_to_write_one(name, text):
    write(name, text)
    said = "".join(cli("check", name, *flags.split()).output for flags in ("", "--diff --unsafe-fixes"))
    assert f"{name}:" in said
    assert SECRET[:12] not in said
    assert "madeup" not in said


@pytest.mark.parametrize(
    "line",
    [
        f"wandb_api_key: ${{oc.env:ANY,{PASSWORD}}}",
        f"wandb: ${{oc.env:WANDB_API_KEY,{PASSWORD}}}",
        f'API_KEY="${{1:-{PASSWORD}}}"',
        f'A="AccountName=a;AccountKey={PASSWORD}=="',
        f'{{"sasToken2Write": "{PASSWORD}"}}',
        f"wandb login --host=https://example.invalid {PASSWORD}",
        f"wandb login --relogin --host https://example.invalid {PASSWORD}",
        f"curl -sSu ann:{PASSWORD} https://example.invalid",
        f"curl https://example.invalid --user 'ann:{PASSWORD}'",
        f"A=https://hooks.slack.com/services/T000/B000/{PASSWORD}",
        f"notify: https://discord.com/api/webhooks/1234/{PASSWORD}",
        f"A=https://ann:a/{PASSWORD}@example.invalid/1",
        f"A=https://ann:a@{PASSWORD}@example.invalid/1",
    ],
)
def test_more_lines_that_hold_one(line):
    forget_secrets()
    assert "madeup" not in without_secrets(line)
    assert len(without_secrets(line)) == len(line)


@pytest.mark.parametrize(
    "line",
    [
        f"revision: {SECRET}",
        f"token_model_revision: {SECRET}",
        f"REV={SECRET}; python train.py --token_budget 100000000000000 --model_revision {SECRET}",
        f"pip install git+https://example.invalid:8443/a.git@{SECRET}",
        f"pip install git+https://example.invalid:$PORT/a.git@{SECRET}",
        f"token_cache: /data/{SECRET}",
        "key: Llama2ForSequenceClassification",
        "PASSWORD=$1 python train.py --lr 0.5",
        "docker run -u ubuntu:ubuntu image",
        "curl -u ann:$PASSWORD https://example.invalid",
        "password: null # none is needed",
        "prompt_key: ${oc.env:COLUMN,${data.column}}",
        "prompt_key:\n  question",
    ],
)
def test_what_a_finding_needs_is_shown(line):
    forget_secrets()
    note_text(line)
    assert without_secrets(line) == line


def test_a_revision_in_an_env_file_is_shown():
    assert SECRET in cli("check", write("a.env", f"MODEL_REVISION={SECRET}\nMODEL_REVISION=main")).output


@pytest.mark.parametrize("name", ["a b.env", " a.env", 'a"\\.env', "a\tb\n.env", "é b/é.env"])
@pytest.mark.parametrize("tool", ["patch -p0 --batch", "git apply -p0 --unidiff-zero"])
def test_a_diff_applies_whatever_the_name(name, tool):
    write(name, f"A=madeup\n{CAPPED}B=madeup\n")
    subprocess.run(tool.split(), input=cli("check", "--diff", name).stdout_bytes, check=True, capture_output=True)
    assert "LOW_WATERMARK" in Path(name).read_text().splitlines()[2]


@pytest.mark.parametrize(
    "command", [*(f"check -v --format {format}" for format in FORMATS), "show", "show --format json", "estimate"]
)
def test_no_text_from_a_file_is_a_runners_command(command):
    bad = "##[error]x " + "::error::x " * 20
    name = write("::error::a.yaml", f'model_name_or_path: "{bad}"\nlearning_rate: 0.5\noptim: "{bad}"')
    write("sub/a.yaml", OWN)
    write("sub/preflight.toml", f'ignore = ["x\\n{bad}"]')
    results = [cli(*command.split(), "--target", "1xH100", path) for path in (name, "sub")]
    assert not re.search(r"(?m)^\s*::error::|##\[", "".join(result.output for result in results))
    if "json" in command:
        assert "##[error]" in str(json.loads(results[0].stdout))
