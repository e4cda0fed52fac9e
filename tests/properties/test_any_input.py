"""No input gives a traceback or a crashed rule, and every span lies inside its file."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from helpers import FIXTURES
from mutations import CHARACTERS, SHELL, VALUES, with_other_lines, with_other_text, with_other_value
from pages import CHECKED, RULES, example_check, example_files
from preflight.core.errors import PreflightError
from preflight.engine.api import entries
from preflight.engine.describing import CRASHED
from preflight.engine.judge import judge
from preflight.engine.result import Report
from preflight.engine.workspace import Options, Workspace
from preflight.report import json_output
from preflight.report.estimate import estimate_text
from preflight.report.facts import facts_text
from preflight.report.sarif import sarif_text
from preflight.report.text import finding_text
from preflight.sources.load import format_of, is_script_name
from seeds import holds

TARGETS = ("none", "1xT4", "16xH100", "M4 Max 64GB", str(FIXTURES / "machines/h100-pod.toml"))


@cache
def samples():
    """Each is its files, the paths to check, and options."""
    pages = [RULES[name].page for name in CHECKED if "saved/" not in RULES[name].page]
    found = [(example_files(page, "bad"), *example_check(page)) for page in pages]
    configs = [path for path in sorted(FIXTURES.glob("*/*")) if format_of(path) and path.parent.name != "machines"]
    return found + 3 * [({path.name: path.read_text()}, [path.name], Options()) for path in configs]


def fail(fault):
    raise AssertionError(fault.message.partition("failed on it")[2])


def spans_in(node):
    yield from (node.span, node.key_span)
    for child in node.value if isinstance(node.value, list) else node.children.values():
        yield from spans_in(child)


def survives(files, paths, options):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
    report, found = Report(), []
    with suppress(PreflightError):
        found += entries(paths, Workspace(options), [], fail)
    spans = []
    for runs in found:
        judge(runs, report)
        json_output.dumps(json_output.show_fields(runs))
        for entry in runs:
            facts_text(entry, runs)
            if entry.has_config:
                estimate_text(entry)
                json_output.dumps(json_output.estimate_fields([entry]))
            spans += [fact.span for fact in entry.run.sheet.known()]
            spans += [span for document in entry.documents for span in spans_in(document.root)]
    for finding in report.findings:
        assert CRASHED not in finding.message, f"{finding.rule}: {finding.message}"
        spans += [place.span for place in (finding, *finding.related)]
        finding_text(finding)
    sarif_text(report, RULES)
    for span in filter(None, spans):
        assert 0 <= span.start <= span.end <= len(span.source.text), span.source.text


def damaged(random, damage, among=lambda name: True):
    files, paths, options = random.choice([sample for sample in samples() if any(map(among, sample[0]))])
    files = dict(files)
    for _ in range(random.randint(1, 3)):
        name = random.choice([name for name in files if among(name)])
        files[name] = damage(name, files[name])
    survives(files, paths, replace(options, target=random.choice((options.target or "none", *TARGETS))))


def test_other_values():
    holds(lambda random: damaged(random, lambda _, text: with_other_value(text, random)))


def test_lines_of_other_files():
    def mixed(random):
        def damage(name, text):
            alike = [each for files, *_ in samples() for other, each in files.items() if other[-3:] == name[-3:]]
            return with_other_lines(text, random, random.choice(alike))

        damaged(random, damage)

    holds(mixed)


def test_stray_characters():
    holds(lambda random: damaged(random, lambda _, text: with_other_text(text, random, CHARACTERS)))


def test_stray_shell_syntax():
    holds(lambda random: damaged(random, lambda _, text: with_other_text(text, random, SHELL), is_script_name))


def test_scripts_of_nothing_but_syntax():
    def soup(random):
        pieces = random.choices((*SHELL, *SHELL, *VALUES), k=random.randint(1, 12))
        text = "".join(piece + random.choice(("", " ")) for piece in pieces)
        trainer = random.choice(("", " train.py --lr 1 --batch_size 2", "\npython train.py --lr $A --batch_size 2"))
        survives({"a.sh": random.choice(("", "A=1\n", "A=(a b)\n")) + text + trainer}, ["a.sh"], Options(target="none"))

    holds(soup)
