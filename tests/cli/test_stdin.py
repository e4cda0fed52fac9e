import pytest
from click.testing import CliRunner

from helpers import FIXTURES, write
from preflight.cli import main

BAD = (FIXTURES / "prime/150m.toml").read_text()
GOOD = (FIXTURES / "prime/150m-fixed.toml").read_text()


def piped(data, *args):
    command = ["check", "--target", "none", "--format", "concise", *args]
    return CliRunner().invoke(main, command, input=data, catch_exceptions=False)


@pytest.mark.parametrize("paths", [["-"], []])
def test_it_stands_in_for_the_saved_file_under_its_settings(paths):
    write("llm/preflight.toml", 'ignore = ["first-save-too-late"]')
    result = piped(BAD, *paths, "--stdin-filename", write("llm/a.toml", GOOD))
    (line,) = result.stdout.splitlines()
    assert line.startswith("llm/a.toml:11:14: warning[batch-in-tokens]")


def test_a_script_pulls_in_the_files_that_it_names():
    write("a.toml", BAD)
    assert "a.toml:11:14" in piped("python train.py @a.toml\n", "--stdin-filename", write("run.sh", "")).stdout


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["-"], "needs --stdin-filename"),
        (["a.toml", "--stdin-filename", "a.toml"], "goes with `-`"),
        (["--stdin-filename", "a.toml", "--fix"], "cannot be fixed"),
        (["--stdin-filename", "."], "it is a folder"),
    ],
)
def test_misuse(args, said):
    write("a.toml", GOOD)
    result = piped(BAD, *args)
    assert result.exit_code == 2
    assert said in result.stderr


def test_endless_input_is_refused():
    assert "larger than" in piped(b"#" * 2**26, "--stdin-filename", write("a.toml", GOOD)).stderr


def test_the_file_need_not_exist():
    assert piped(BAD, "--stdin-filename", "new/a.toml").stdout.startswith("new/a.toml:11:14: ")
