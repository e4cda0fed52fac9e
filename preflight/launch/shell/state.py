"""One shell's variables, and what is known of them after a branch that may or may not have been taken."""

from collections.abc import Mapping, Sequence

from preflight.core.records import dataclass, field, replace
from preflight.core.secrets import note_variable
from preflight.core.span import Span
from preflight.launch.context import Context, Launch
from preflight.launch.words import UNKNOWN, Piece, Word
from preflight.sources.shell.statements import Statement

# How likely a command is to succeed. `not` is then one minus it, `and` the lesser and `or` the greater.
NO, UNLIKELY, MAYBE, LIKELY, PRESUMABLY, YES = 0.0, 0.25, 0.5, 0.75, 0.875, 1.0

ARGUMENT = "it is an argument of the script"
NOT_SET = "nothing here sets the variable"
_BRANCH = "it depends on a condition that only running could tell"


@dataclass(frozen=True)
class Variable:
    items: Mapping[str, Word]  # a plain value is item 0, as in bash; none at all means unset
    exported: bool = False
    associative: bool = False
    complete: bool = True  # False for an array that may hold other items too


@dataclass(eq=False)
class State:
    context: Context
    arguments: tuple[Word, ...]  # if the last is open, it stands for all the rest
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, tuple[Statement, Word]] = field(default_factory=dict)  # each with the text that it is in
    jobs: tuple[Launch, ...] = ()
    hidden: dict[str, Variable | None] = field(default_factory=dict)  # what `local` has covered
    exports_all: bool = False
    stop: str = ""  # exit, return, break or continue

    def copy(self) -> "State":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions), hidden=dict(self.hidden))

    def find(self, name: str, used_at: Span) -> Variable | None:
        """None when nothing that we saw sets or unsets it."""
        if name in self.variables:
            return self.variables[name]
        word = self.context.variable(name, used_at)
        return None if word is None else Variable({"0": word}, exported=True)

    def assign(self, name: str, word: Word, key: str = "0") -> None:
        note_variable(name, word.shown)
        old = self.find(name, word.span) or Variable({})
        self.variables[name] = replace(old, items={**old.items, key: word}, exported=old.exported or self.exports_all)

    def doubt_variables(self, doubt: str) -> None:
        """After an assignment to a name that only running could tell."""
        for name, variable in self.variables.items():
            if (word := variable.items.get("0")) and word.known and not word.doubt:
                self.variables[name] = replace(variable, items={**variable.items, "0": word.doubted(doubt)})

    def doubt_exports(self, doubt: str) -> None:
        """After `unset` of a name that only running could tell, which is how scripts clear a scheduler's variables."""
        exports = self.context.exports
        self.context = self.context.exporting({name: word.doubted(doubt) for name, word in exports.items() if word})

    def for_child(self) -> Context:
        exports = {
            name: variable.items.get("0") if variable.exported else None
            for name, variable in self.variables.items()
            if variable.exported or not variable.items or name in self.context.exports
        }
        context = self.context.exporting(exports)
        return replace(context, alongside=(*context.alongside, *self.jobs))


def merged(outcomes: Sequence[tuple[float, State]], before: State) -> State:
    """What holds whichever way it went. Each outcome comes with how likely it is."""
    states = [state for _, state in sorted(outcomes, key=lambda pair: -pair[0])]
    chances = sorted((chance for chance, _ in outcomes), reverse=True)
    first = states[0].copy()
    has_favourite = len(chances) > 1 and chances[0] > max(MAYBE, chances[1])
    for name in {name: None for state in states for name in state.variables}:
        options = [state.variables.get(name) for state in states]
        if any(option is not options[0] for option in options):
            place = next((word.span for option in options if option for word in option.items.values()), None)
            found = [state.find(name, place) for state in states] if place else []
            first.variables[name] = _either_variable(found, has_favourite) if found else Variable({})
    for state in states[1:]:
        first.functions = state.functions | first.functions
        first.hidden = state.hidden | first.hidden
        first.context = _either_context(first.context, state.context)
        if state.arguments != first.arguments:
            first.arguments = (Word.unknown((*first.arguments, *state.arguments)[0].span, ARGUMENT, is_open=True),)
    # A job that any way has waited for counts as ended, so that no overlap is claimed wrongly.
    jobs = dict.fromkeys(job for state in states for job in state.jobs)
    first.jobs = tuple(job for job in jobs if job not in before.jobs or all(job in state.jobs for state in states))
    first.context = replace(first.context, doubt=before.context.doubt)
    return first


def _either_context(one: Context, other: Context) -> Context:
    return replace(
        one,
        folder=one.folder if one.folder == other.folder else one.folder.entered(None),
        written={**other.written, **one.written},
        edited=one.edited | other.edited,
        documents=tuple({id(document): document for document in (*one.documents, *other.documents)}.values()),
        unseen_exports=one.unseen_exports or other.unseen_exports,
        own_packages=one.own_packages or other.own_packages,
    )


def _either_variable(options: Sequence[Variable | None], has_favourite: bool) -> Variable:
    present = [option for option in options if option is not None and option.items]
    items: dict[str, Word] = {}
    for key in {key: None for option in present for key in option.items}:
        words = [option.items.get(key) if option else None for option in options]
        items[key] = _either_word(words, has_favourite)
    if len(items) > 1:  # an item that only some ways add is any number of words
        common = [key for key in items if all(key in option.items for option in present)]
        items = {
            key: word if key in common else Word.unknown(word.span, _BRANCH, is_open=True)
            for key, word in items.items()
        }
    return Variable(
        items,
        exported=any(option.exported for option in present),
        associative=any(option.associative for option in present),
        complete=all(option.complete for option in present),
    )


def _either_word(options: Sequence[Word | None], has_favourite: bool) -> Word:
    words = [word for word in options if word is not None]
    first = words[0]
    if len(words) == len(options) and all(word.text == first.text for word in words):
        return next((word for word in words if word.doubt), first)
    if has_favourite and options[0] is None:
        return Word.unknown(first.span, NOT_SET)
    if all(word.text in ("", UNKNOWN) for word in words):
        return next((word for word in words if word.text), Word.unknown(first.span, NOT_SET))
    stated = [word for word in words if word.text != UNKNOWN]
    if stated[0].text and all(word.text == stated[0].text for word in stated):
        return stated[0].doubted("the script may give it another value")
    shared = 0
    while all(shared < len(word.pieces) and word.pieces[shared] == first.pieces[shared] for word in words):
        shared += 1
    tails = [Word(word.pieces[shared:], word.span) for word in words]
    if has_favourite and tails[0].text:
        return Word(first.pieces[:shared] + tails[0].doubted(_BRANCH).pieces, first.span)
    # Flags that were added to a string leave the earlier ones as they were.
    apart = shared and all(not tail.text or tail.text[0].isspace() for tail in tails)
    place = next((tail for tail in tails if tail.text), first).place
    gap = (Piece(" ", place),) if apart else ()
    return Word((*first.pieces[:shared], *gap, Piece(UNKNOWN, place, _BRANCH)), first.span)
