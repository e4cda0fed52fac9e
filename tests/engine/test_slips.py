"""What the user wrote for preflight takes effect, or they are told that it does not."""

import os
import subprocess
import sys

import pytest

import preflight
from helpers import PREFLIGHT, as_json, cli, findings, write

RULE = "invalid-value"
BAD = "per_device_train_batch_size: 0.5\n"


def notices(*args):
    return as_json("check", *args)["notices"]


@pytest.mark.parametrize(
    "text",
    [
        f'[tool]\npreflight = {{ ignore = ["{RULE}"] }}',
        f'[tool]\npreflight.ignore = ["{RULE}"]',
        f'[ tool . "preflight" ]\nignore = ["{RULE}"]',
        f'tool = {{ preflight = {{ ignore = ["{RULE}"] }} }}',
    ],
)
def test_each_way_to_write_our_table(text):
    write("pyproject.toml", text)
    assert RULE not in findings(write("a.yaml", BAD))


@pytest.mark.parametrize("text", ['[project.scripts]\npreflight = "a:b"', "[tool]\npreflight = 1", "preflight = [oops"])
def test_the_word_alone_makes_no_settings_file(text):
    write("preflight.toml", f'ignore = ["{RULE}"]')
    write("sub/pyproject.toml", text)
    assert RULE not in findings(write("sub/a.yaml", BAD))


@pytest.mark.parametrize(("network", "count"), [("fast", 1), ("8x400 Gbps", 0)])
def test_a_network_without_a_speed_gets_one_notice(network, count):
    write("m.toml", f'network = "{network}"')
    said = notices(write("a.yaml", BAD), write("b.yaml", BAD), "--target", "m.toml")
    assert sum(notice.startswith("m.toml:1:11: `network` states no speed") for notice in said) == count


def test_an_unknown_name_in_a_comment_gets_a_notice():
    write("a.yaml", "# preflight: ignore[mps, crlf-line-endings, invalid-valu,]\n" + BAD)
    (notice,) = [notice for notice in notices("a.yaml", "--target", "none") if "comment" in notice]
    assert notice.startswith(f"a.yaml:1:1: there is no rule or family `invalid-valu` (did you mean `{RULE}`?)")


def test_python_takes_one_name_for_a_list():
    write("a.yaml", BAD)
    assert [each.rule for each in preflight.check("a.yaml", target="none", select=RULE).findings] == [RULE]
    assert RULE not in [each.rule for each in preflight.check("a.yaml", target="none", ignore=f"mps,{RULE}").findings]


def test_each_caller_is_told_its_own_way_to_name_a_config():
    code = "import preflight; print(preflight.check(this_process=True).notices)"
    assert "check(PATH, " in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "name it before the --" in cli("dry-run", "--stand-in", "--", "true").output


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_is_no_bug(unbuffered):
    command = [*PREFLIGHT, "check", write("a.yaml", BAD), "--target", "none"]
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=env)
        assert subprocess.run(command, stdout=full, stderr=full, env=env).returncode == 2
    assert done.stderr == "preflight: the output could not be written: no space left on device\n"
    assert done.returncode == 2
