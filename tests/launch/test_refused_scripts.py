"""Scripts that bash or sbatch refuses. bash itself gives the verdict on each piece of syntax."""

import random
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers import as_json, cli, findings, severities, write
from preflight.cli import main
from preflight.sources.errors import UnreadableError
from preflight.sources.shell.grammar import first_fault

TRAIN = "python train.py --lr 1e-4 --batch_size 8"
RULE = "shell-syntax-error"
VALID = [
    'a=(1 "2 3" # it\'s\n [5]=x)\ndeclare -A b=([k l]=v)\nc[1 + (2)]=3',
    "case $1 in\n (a|b) ;;\n if) x ;&\n *) y\nesac\ncase x in esac",
    "x=$(case a in a) echo ')';; esac)\ny=$( (a) )\nz=$((a) )\nw=$()",
    "cat <<-'A' <<B | tee x\n\tit's (\n\tA\n\" fi\nB\nx=$(cat <<C\n)\nC\n)",
    "[[ $a =~ ^(a;b|#c)$ && ( -f x ||\n $b < c ) ]] && echo ]",
    "for ((i = 0; i < 3; i++)) do :; done\nfor a; do :; done\nfor a in do done; { :; }\n((a = (1 + 2) * 3))",
    "f() ( : )\nfunction g { :; }\nfunction h() {\n :\n} >x\ni ()\n{ :; }",
    "time -p ! a |& b 2>&1>x {fd}<y &>z <(c) >(d)\ncoproc n { :; }",
    'echo $\'it\\\'s\' "${a:-"b c"}" ${#a} a#b \\( `echo \\`a\\`` $[1+(2)] {a,b} fi',
    "if a; then (b) elif c; then { d; } else e & fi\nuntil a; do b; done <x\na &&\n\n# c\nb",
    "echo 'two\nlines' \\\n  a\\\nb",
]


def bash_refuses(text):
    done = subprocess.run(["bash", "-O", "extglob", "-n"], input=text.encode(), capture_output=True)
    return bool(done.returncode or re.search(b"syntax error|expected", done.stderr))


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize("text", VALID)
def test_valid_syntax_passes(text):
    assert first_fault(text) is None
    assert not bash_refuses(text)


def test_no_damage_that_bash_takes_is_a_certain_fault():
    chance, refused = random.Random(0), 0
    for text in [each for each in VALID if "for ((" not in each] * 40:  # bash stops at a broken one without a word
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", "", *"\"'`(){};&|\\\n<># \r"]) + text[at + chance.randrange(2) :]
        if (fault := first_fault(text)) and fault.certain:
            refused += 1
            assert bash_refuses(text), text
    assert refused > 100


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (f'{TRAIN} --name "a', 1, "quote is not closed"),
        (f'echo "start\n{TRAIN}', 1, "quote is not closed"),
        (f'A="a\nB="b"\n{TRAIN} --name "$B"', 1, "quote is not closed"),
        (f'{TRAIN} --name "a\u201d', 1, "curly"),
        (f"if true; then\n{TRAIN}", 1, "`if` has no `fi`"),
        (f"for a in 1; do\nif true; then\n{TRAIN}\ndone", 2, "no `fi` before the `done` on line 4"),
        (f"if true; then\n# a\nfi\n{TRAIN}", 3, "no command stands before this `fi`"),
        (f"if a; then b\nelse c\nelif d; then e\nfi\n{TRAIN}", 3, "follows an `else`"),
        (f"if a;\u00a0then b; fi\n{TRAIN}", 1, "space that the shell does not split at"),
        (f"if [[ a == b]]; then c; fi\n{TRAIN}", 1, "no `]]`"),
        (f"A=1\nfi\n{TRAIN}", 2, "belongs to no `if`"),
        (f"A=$(date\n{TRAIN}", 1, "`$(` has no `)`"),
        (f"{TRAIN} betas=(0.9,0.99)", 1, "`(` is not quoted"),
        (f"<<<<<<< HEAD\n{TRAIN}\n=======\n{TRAIN} --a 1\n>>>>>>> b", 1, "merge conflict"),
        (f"A=1\r\nB=2\r\nfi\r\n{TRAIN}\r\n", 3, "belongs to no `if`"),
    ],
)
@pytest.mark.parametrize("how", [["a.sh"], ["--hook", "a.sh"], ["."]])
def test_a_fault_that_costs_the_run_is_named(text, line, cause, how):
    assert bash_refuses(text.replace("\r", ""))
    write("b.sh", TRAIN)
    saved("a.sh", text)
    finding = findings(*how)[RULE]
    assert (finding["severity"], finding["line"]) == ("error", line)
    assert cause in finding["message"]


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (f"{TRAIN}\n| tee log", "warning"),
        (f"{TRAIN}\nNotes (old):\n{TRAIN}", "warning"),
        ("echo 'a", "warning"),
        (f"cd <ROOT>\n{TRAIN}", "warning"),
        (f"A={{{{ a | default(1) }}}}\n{TRAIN}", "warning"),
        (f"A=$(a | | b)\n{TRAIN}", "warning"),
        (f"```bash\n{TRAIN}\n```", "warning"),
        (f"cat <<EOF\n  EOF\n{TRAIN}", "warning"),
        (f"{TRAIN}\nexit 0\nNotes (it's old)", None),
        (f"#!/bin/zsh\nfor a (1 2) {TRAIN}", None),
        (f"#!/bin/csh\nforeach a (1 2)\n{TRAIN}\nend", None),
        (f"shopt -s extglob\nrm !(a|b)\n{TRAIN}", None),
    ],
)
def test_a_fault_that_may_not(text, severity):
    assert severities(write("a.sh", text)).get(RULE) == severity


@pytest.mark.parametrize(
    ("caller", "other", "severity"),
    [
        ("bash b.sh", f"{TRAIN} 'a", "error"),
        ("source b.sh", f"{TRAIN} 'a", "error"),
        ("[ -f a ] && bash b.sh", f"{TRAIN} 'a", "warning"),
        ("zsh b.sh", f"for a (1 2) {TRAIN}", "warning"),
        (f"source b.sh\n{TRAIN}", "echo 'a", "warning"),
    ],
)
def test_a_fault_in_another_script(caller, other, severity):
    write("b.sh", other)
    assert severities(write("a.sh", caller))[RULE] == severity


def test_the_gate_stops_at_it():
    result = cli("run", "--no-dry-run", "--select", "shell", "--", "bash", write("a.sh", f"echo 'a\n{TRAIN}"))
    assert result.exit_code == 1
    assert f"error[{RULE}]" in result.output


@pytest.mark.parametrize("text", ["(" * 90 + "()" * 400_000 + " )" * 90, "a;" * 500_000, "$(" * 100_000], ids=len)
def test_the_grammar_gives_up_in_time(text):
    start = time.process_time()
    with suppress(UnreadableError, RecursionError):
        first_fault(text)
    assert time.process_time() - start < 3


@pytest.mark.parametrize("text", [TRAIN.replace("py ", "py\u00a0"), TRAIN.replace(" ", "\u00a0", 1), f"\u3000{TRAIN}"])
def test_an_odd_space_that_hides_the_program(text):
    write("b.sh", TRAIN)
    saved("a.sh", text)
    assert severities(".")["typographic-character"] == "error"


@pytest.mark.parametrize(
    "text", [f"echo {TRAIN}\u00a0a.py\u00a0b", "python my\u00a0train.py --lr 1e-4", "\u00a0A=1", f"# \u00a0{TRAIN}"]
)
def test_an_odd_space_that_does_not(text):
    assert "error" not in severities(saved("a.sh", text)).values()


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (f"# what to do\r\n{TRAIN}\n", "warning"),
        (f"# a \\\r\necho done\r\n{TRAIN}\n", "warning"),
        (f"cat <<EOF\nlog in\r\na \\\r\nEOF\n{TRAIN}\n", "warning"),
        (f"{TRAIN}\r\nif a; then\r\nb\r\nfi\r\n", "warning"),
        (f"echo a \\\r\n b\r\n{TRAIN}\r\n", "warning"),
        (f"if a; then\r\nb\r\nfi\r\n{TRAIN}\r\n", "error"),
        (f"f() {{\r\n{TRAIN}\r\n}}\r\nf\r\n", "error"),
        (f"{TRAIN} \\\r\n --a 1\r\n", "error"),
        (f'A="--a 1 \\\r\n --b 2"\r\n{TRAIN} $A\r\n', "error"),
        (f"#!/bin/bash\n#SBATCH --gres=gpu:1\n{TRAIN}\r\n", "error"),
    ],
)
def test_windows_line_endings(text, severity):
    assert severities(saved("a.sh", text), "--select", "shell") == {"crlf-line-endings": severity}


@pytest.mark.parametrize(
    ("caller", "head", "severity"), [("sbatch", "#!/bin/bash", "error"), ("bash", "#SBATCH --nodes=1", "warning")]
)
def test_only_sbatch_refuses_every_windows_line_ending(caller, head, severity):
    saved("b.sh", f"{head}\r\n{TRAIN}\n")
    assert severities(write("a.sh", f"{caller} b.sh"))["crlf-line-endings"] == severity


@pytest.mark.parametrize(
    ("caller", "other", "severity"),
    [
        (f". ./b.sh || true\n{TRAIN}", "echo 1", "warning"),
        (". ./b.sh", f"# bash drops the nulls of a short one\n{TRAIN}", "warning"),
        ("[ -f a ] && bash b.sh", TRAIN, "warning"),
        ("bash b.sh", TRAIN, "error"),
    ],
)
def test_another_script_in_utf_16(caller, other, severity):
    Path("b.sh").write_bytes(other.encode("utf-16"))
    assert severities(write("a.sh", caller))["script-encoding"] == severity


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (f"{TRAIN}\n# for evaluation\n  --tasks a \\\n  --limit 8", "warning"),
        (f"{TRAIN}\n\n  --lr 2e-4", "warning"),
        ("python train.py --batch_size 8\n# the rate\n  --lr 2e-4", "error"),
        ("python train.py\n\n  --batch_size 8", "error"),
    ],
)
def test_flags_that_are_parked_below_a_command(text, severity):
    assert severities(write("a.sh", text))["broken-continuation"] == severity


def test_a_script_on_standard_input_is_known_by_its_first_line():
    arguments = ["check", "-", "--stdin-filename", "train", "--target", "none"]
    assert RULE in CliRunner().invoke(main, arguments, input=f"#!/bin/bash\nfi\n{TRAIN}\n").output
    assert as_json("check", "--target", "none", write("train", f"#!/bin/bash\n{TRAIN}"))["findings"] == []
