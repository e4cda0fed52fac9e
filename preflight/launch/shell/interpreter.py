"""Walks a script's statements. Where a condition cannot be settled, it takes every way and merges what they leave."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

from preflight.core.lazy import regex
from preflight.core.records import dataclass, field, replace
from preflight.launch.context import Context, Launch
from preflight.launch.shell import conditions
from preflight.launch.shell.commands import run_command
from preflight.launch.shell.expansion import Expander, counted
from preflight.launch.shell.state import LIKELY, MAYBE, NO, PRESUMABLY, UNLIKELY, YES, State, merged
from preflight.launch.trace import DEEPEST, LOOKUP, TooLongError
from preflight.launch.words import Word
from preflight.sources.shell import lexer
from preflight.sources.shell import statements as syntax
from preflight.sources.shell.statements import Statement
from preflight.sources.shell.syntax import MOST_WORDS, parse_script

_CONDITIONAL = "it runs only under a condition that cannot be settled here"
_MOST_TURNS = 100
_TURN = 30  # the steps that a turn of a loop or a call costs, so that the limit is reached in about a second
_DEEPEST_GLOB = 3  # folders with a wildcard; each one multiplies the search
_SEQ = regex(r"(?:\$\(|`)\s*seq\s")

Way = tuple[float, Callable[[], object]]
# Starts a command with its standard input, and gives what it leaves running.
Starter = Callable[[Sequence[Word], Context, Word | None], Sequence[Launch]]


@dataclass(eq=False)
class Shell(Expander):
    start: Starter
    branches: int = 0  # how many conditions the present statement stands under
    tested: Sequence[Word] = ()  # the words of the latest test
    _left: list[tuple[float, State]] = field(default_factory=list)  # ways that ended in break, continue or return

    def run_text(self, text: Word) -> float:
        """Follow a script, a sourced file or the argument of `eval` in this shell."""
        self.trace.spend(text.size)
        block, fault, is_whole = parse_script(text.text)
        if fault is not None:
            where = text.locate(fault, fault + 1)
            self.trace.notice(f"{where}: the shell syntax here could not be followed, so its runs get at most warnings")
            self.state.context = replace(self.state.context, doubt=f"the syntax at {where} could not be followed")
        flow = self.run_body(block, text)
        if not is_whole:
            raise TooLongError(f"it has more than {MOST_WORDS:,} words")
        return flow

    def run_body(self, body: Statement, text: Word) -> float:
        if self.trace.depth >= DEEPEST:
            raise TooLongError(f"its scripts and functions call one another more than {DEEPEST} deep")
        outer, self.text = self.text, text
        self.trace.depth += 1
        try:
            return self.run(body)
        finally:
            self.text = outer
            self.trace.depth -= 1

    def run(self, statement: Statement) -> float:
        """How likely it is to succeed."""
        if self.state.stop:
            return MAYBE
        self.trace.spend(1)
        match statement:
            case lexer.Simple():
                return run_command(self, statement)
            case syntax.Block(statements):
                return [YES, *map(self.run, statements)][-1]
            case syntax.Subshell():
                return self._subshell(statement)
            case syntax.Chain():
                return self._chain(statement)
            case syntax.Negation(body):
                return YES - self._decide(body)
            case syntax.Arithmetic(expression):
                self.tested = [self.whole(expression)]
                return conditions.is_not_zero(self.calculate(self.tested[0]))
            case syntax.Function(name, body):
                self.state.functions[name] = body, self.text
            case syntax.If():
                self._if(statement)
            case syntax.Case():
                self._case(statement)
            case syntax.For() | syntax.While():
                with self.until("break"):
                    self._for(statement) if isinstance(statement, syntax.For) else self._while(statement)
        return PRESUMABLY

    @contextmanager
    def until(self, stop: str) -> Iterator[None]:
        """The stretch that a `break`, `continue` or `return` ends. The ways that took it join the rest here."""
        self.trace.spend(_TURN + (len(self.state.variables) + len(self.state.functions)) // 64)
        before, earlier = self.state.copy(), len(self._left)
        yield
        joining = [way for way in self._left[earlier:] if way[1].stop == stop]
        self._left[earlier:] = [way for way in self._left[earlier:] if way[1].stop != stop]
        if joining:
            here = [(YES - max(chance for chance, _ in joining), self.state)] if self.state.stop in ("", stop) else []
            self.state = merged(here + joining, before)
        if self.state.stop == stop:
            self.state.stop = ""

    def _decide(self, condition: Statement) -> float:
        self.tested = ()
        chance = self.run(condition)
        return MAYBE if chance == PRESUMABLY else chance

    def _choose(self, *ways: Way) -> None:
        possible = [way for way in ways if way[0] > NO]
        self.branches += 1
        before, outcomes = self.state, []
        for chance, follow in possible:
            if len(possible) > 1:
                self.trace.spend(len(before.variables) // 8)
                self.state = before.copy()
                self.state.context = replace(before.context, doubt=before.context.doubt or _CONDITIONAL)
            follow()
            outcomes.append((chance, self.state))
        self.branches -= 1
        if len(possible) > 1:
            going = [way for way in outcomes if not way[1].stop]
            going = going or [next((way for way in outcomes if way[1].stop != "exit"), outcomes[0])]
            self._left += [way for way in outcomes if way not in going and way[1].stop != "exit"]
            self.state = merged(going, before)

    def _subshell(self, statement: syntax.Subshell) -> float:
        outer, started, left = self.state, len(self.trace.launches), self._left
        self.state, self._left = outer.copy(), []
        self.state.context = replace(outer.context, alongside=(*outer.context.alongside, *outer.jobs))
        self.state.jobs = ()
        if statement.in_background:
            self.state.context = self.state.context.among_others()
        chance = self.run(statement.body)
        outer.jobs += tuple(self.trace.launches[started:]) if statement.in_background else self.state.jobs
        outer.context = replace(outer.context, written=self.state.context.written, edited=self.state.context.edited)
        self.state, self._left = outer, left
        return chance

    def _chain(self, chain: syntax.Chain) -> float:
        chance = self.run(chain.first)
        for sign, statement in chain.links:
            results: list[float] = []
            runs = (YES if chance >= PRESUMABLY else chance) if sign == "&&" else YES - chance
            if runs == NO and chance != PRESUMABLY:
                self._pass_over(statement)
            self._choose((runs, partial(self._run_into, statement, results)), (YES - runs, _nothing))
            chance = (min if sign == "&&" else max)([chance, *results])
        return chance

    def _run_into(self, statement: Statement, results: list[float]) -> None:
        results.append(self.run(statement))

    def _if(self, statement: syntax.If) -> None:
        chances = (self._decide(test) for test, _ in statement.branches)
        self._first_of(chances, [*(body for _, body in statement.branches), statement.otherwise])

    def _case(self, statement: syntax.Case) -> None:
        subject = self.whole(statement.subject)
        self.tested = [subject]
        chances = (
            max((conditions.matches(subject, self.whole(raw)) for raw in patterns), default=NO)
            for patterns, _ in statement.branches
        )
        self._first_of(chances, [*(body for _, body in statement.branches), syntax.Block(())])

    def _first_of(self, chances: Iterator[float], bodies: Sequence[Statement]) -> None:
        """The last body has no test of its own."""
        ways: list[Way] = []
        rest = YES
        for chance, body in zip(chances, bodies, strict=False):
            ways.append((min(chance, rest), partial(self.run, body)))
            if chance == NO:
                self._pass_over(body)
            if (rest := min(rest, YES - chance)) == NO:
                self._pass_over(*bodies[len(ways) :])
                break
        self._choose(*ways, (rest, partial(self.run, bodies[-1])))

    def _pass_over(self, *bodies: Statement) -> None:
        """Keep what a test rules out, with the assignment that settled it, or else the test itself."""
        if places := [word.place for word in self.tested]:
            switch = next((place for place in places if place.via), places[0])
            for body in bodies:
                self.trace.passed_over.setdefault(id(body), (body, self.text, switch))

    def _for(self, loop: syntax.For) -> None:
        name = self.whole(loop.name).text
        values = self.state.arguments if loop.values is None else [w for raw in loop.values for w in self._listed(raw)]
        for value in values:
            if not self.state.stop:
                self.state.assign(name, replace(value, is_open=False))
                self._turn(loop.body)

    def _listed(self, raw: lexer.RawWord) -> list[Word]:
        """A word of a `for` list, where `$(seq ...)` and `*.yaml` say how many runs there are."""
        text = self.text.text
        if len(raw.parts) == 1 and (seq := _SEQ.match(text, raw.start)):
            bounds = self.operand(seq.end(), raw.end - 1)
            if re.fullmatch(r"\s*\d{1,9}(\s+[1-9]\d{0,8})?(\s+\d{1,9})?\s*", bounds.text):
                *first, last = bounds.text.split()
                start, step = [*first, "1", "1"][:2]
                items = counted(start, last, int(step)) if int(start) <= int(last) else []
                if items is not None:
                    return [Word.of(item, self.place(raw), bounds.doubt) for item in items]
        return [match for word in self.fields(raw) for match in self._globbed(word)]

    def _globbed(self, word: Word) -> list[Word]:
        if "*" not in word.text:
            return [word]
        self.trace.spend(LOOKUP)
        is_shallow = sum("*" in folder or "?" in folder for folder in word.text.split("/")) <= _DEEPEST_GLOB
        for pattern in self.state.context.folder.places(word.text, word.span) if word.known and is_shallow else ():
            if found := sorted(islice(glob.iglob(str(pattern)), _MOST_TURNS)):
                return [Word.of(os.path.abspath(path), word.span) for path in found]
        return [Word.unknown(word.span)]

    def _while(self, loop: syntax.While) -> None:
        for _ in range(_MOST_TURNS):
            chance = self._decide(loop.condition)
            if chance == NO or self.state.stop:
                return
            before, left = self.state.copy(), len(self._left)
            if chance in (YES, LIKELY):
                self._turn(loop.body)
                self.run(loop.step)
            else:
                self._choose((chance, partial(self._turn, loop.body)), (YES - chance, _nothing))
            # One turn stands for all, when it cannot be told whether there is another or it changes nothing.
            is_same = self.state.variables == before.variables and self.state.arguments == before.arguments
            if chance in (MAYBE, UNLIKELY) or len(self._left) > left or is_same:
                return

    def _turn(self, body: Statement) -> None:
        with self.until("continue"):
            self.run(body)


def _nothing() -> None:
    """The way on which a branch is not taken."""
