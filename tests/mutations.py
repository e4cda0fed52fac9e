"""Damage for the property tests to do to a working file."""

import re

VALUES = (
    *("0", "-1", "1", "3", "0.0", "0.5", "-0.5", "1e-320", "1e18", "1e308", "1e999", "999999999999999999", "9" * 400),
    *(
        "nan",
        ".nan",
        "inf",
        ".inf",
        "NaN",
        "null",
        "true",
        "false",
        '""',
        '" "',
        '"auto"',
        '"0"',
        '"-1"',
        '"1,2"',
        "[]",
    ),
    *("{}", "[1, 2]", "[[]]", "[null]", '["a", 1]', '{"a": 1}', "[{}]", "2020-01-01", "???", "${a}", '"${x}"', "*a"),
    *('"\u00b2"', "\u0663", '"\\u0000"', '"\\ud800"', '"~nobody/x"', '"/"', '"."', '"("', '"[a"', '"a:b:c"', "!t x"),
    *('"1:2:3:4"', f'"{"a" * 300}"', '"0x0"', "$X", '"$@"', "=", "-", "--", ":", ",", "0-", "1-0", "0:0", "0G", "a/"),
    '"1,2"',
)
SHELL = (
    *("$", "${", "}", "$(", ")", "(", "$((", "))", "((", "`", "'", '"', "\\", "\\\n", ";", ";;", "&", "&&", "|", "||"),
    *("<<", "<<EOF\n", "\nEOF\n", "<<<", ">", ">>", "<(", "[[", "]]", "[", "]", "{", "#", "\n", "=", "=(", "+=", "!"),
    *("if ", "then ", "else ", "fi", "for ", " in ", "do ", "done", "while ", "case ", "esac", "f() {", "f", "*", "$'"),
    *("${A[", "${#", "${!", "${A:", "${A//", "${A%", ":-", "[@]", "$1", "$@", "{1..3}", "{a,b}", "$(seq 3)", "$[", "~"),
    *("eval ", "source ", "bash -c ", "exec ", "export ", "local ", "declare -A ", "unset ", "shift", "set -- ", "cd "),
    *("read ", "let ", "exit", "return", "break", "wait", "cat ", "echo ", "$(dirname ", "$(cd ", "printf -v ", "A"),
    *("srun ", "sbatch ", "torchrun ", "deepspeed ", "accelerate launch ", "docker run ", "ssh ", "env ", "mpirun "),
    *("python ", "-m ", "tmux ", "screen ", "uv run ", "timeout ", "yolo ", "tune run ", "litgpt ", "trl ", "@", "-c"),
    *("\n#SBATCH ", "--gres=", "--nodes ", "--time=", "--mem=", "--gpus ", "-v ", "-e ", "--wrap ", "--export="),
    "\ue000",
)
CHARACTERS = "\r\n\t \x0b\x0c\x1b\x1c\x85\u00a0\u00e9\u0130\u2028\ufeff\U0001f600\"'[]{}:=,#&*!|>%@`\\.-"
_VALUE = re.compile(r"""(?:(?<=[=:] )|(?<==)|(?<=- )|(?<=\w )(?=\d))("[^"\n]*"|\[[^\]\n]*\]|[^\s,}]+)""")


def with_other_value(text, random):
    """Most such files still parse, so these reach the dialects, the estimate and the rules."""
    if not (values := list(_VALUE.finditer(text))):
        return text
    value = random.choice(values)
    return text[: value.start()] + random.choice(VALUES) + text[value.end() :]


def with_other_lines(text, random, donor):
    lines, at = text.split("\n"), random.randrange(text.count("\n") + 1)
    lines[at : at + random.randrange(2)] = random.sample(more := donor.split("\n"), min(len(more), random.randrange(4)))
    return "\n".join(lines)


def with_other_text(text, random, pieces):
    at = random.randrange(len(text) + 1)
    rest = text[at + random.choice((0, 0, 0, 1, 5, len(text))) :]
    return text[:at] + "".join(random.choices(pieces, k=random.randrange(4))) + rest
