"""Whether bash would parse a script, and if not, why.

tree-sitter cannot tell: it refuses some valid text, and takes a stray `fi` for a command. Where releases or options of
bash differ, the text passes.
"""

from typing import NamedTuple

from preflight.core.lazy import regex
from preflight.sources.errors import UnreadableError
from preflight.sources.shell.tokens import END, REDIRECTION, WORD, FaultError, Tokens

_OPENERS = {"then": "if", "elif": "if", "else": "if", "fi": "if", "do": "for` or `while", "done": "do", "esac": "case"}
_OPENERS |= {"}": "{", ")": "(", ";;": "case", ";&": "case", ";;&": "case", "]]": "[["}
_COMPOUND = ("if", "for", "select", "while", "until", "case", "{", "[[")
_TAKE_ARRAYS = ("declare", "typeset", "local", "export", "readonly", "alias", "eval", "let")
_ASSIGNS = regex(r"(?s)[A-Za-z_]\w*(\[.*\])?\+?=")
_SUBSCRIPT = regex(r"[A-Za-z_]\w*\[")
_LEAVES = regex(r"(exit|return)([ \t]+[\w$?]+)?[ \t\r;]*(#.*)?(\n|$)|exec[ \t]+[A-Za-z\"$./][^\n&|]*(\n|$)")
_CUT_OPERATOR = regex(r"[&|;<>]\\\n[&|;<>]")
_BEFORE_COMPOUND = regex(r"[ \t]+[({]")


class Fault(NamedTuple):
    cause: str
    help: str
    start: int
    end: int
    unrun: int  # bash parses and runs one whole command after another, so all before this offset still runs
    certain: bool  # whether bash surely stops there


def first_fault(text: str) -> Fault | None:
    """What follows a plain `exit` is never parsed. Raises RecursionError or UnreadableError."""
    parser, unrun = _Parser(text, 0), 0
    try:
        while parser.kind != END:
            unrun, parser.runaway, parser.certain = parser.at, None, True
            parser.advance()
            start = parser.start
            parser.line()
            last = text.rfind(";", start, parser.at) + 1
            if _LEAVES.match(text, start) or (last and _LEAVES.match(text[last : parser.at].lstrip())):
                break
    except FaultError as error:
        if _CUT_OPERATOR.search(text, unrun, error.end + 1):  # bash joins it, and our tokens do not
            return None
        fault = error if parser.runaway is None else parser.open_quote(parser.runaway)
        # Before 5.2, a fault inside `$(...)` fails only that.
        is_contained = parser.substitutions and parser.kind != END and parser.runaway is None
        return Fault(fault.cause, fault.help, fault.start, fault.end, unrun, parser.certain and not is_contained)
    return None


def end_of_command(text: str, start: int) -> int | None:
    """The offset past the line on which the commands at `start` end. None if they do not parse."""
    parser = _Parser(text, start)
    try:
        parser.advance()
        parser.line()
    except (FaultError, RecursionError, UnreadableError):
        return None
    return parser.at


class _Parser(Tokens):
    def line(self) -> None:
        while self.kind not in ("\n", END):
            self._chain()
            if self.kind in (";", "&"):
                self.advance()
            elif self.kind not in ("\n", END):
                raise self._unexpected()

    def substitution(self, start: int) -> None:
        self.advance()
        self._commands_until((start, start + 2), ")", may_be_empty=True)

    @property
    def _token(self) -> str:
        return self.word or self.text[self.start : self.at]

    def _unexpected(self) -> FaultError:
        token, start = self._token, self.start
        if self.kind in ("\n", END):
            start = len(self.text[:start].rstrip()) - 1
            return FaultError("the command is not complete", "finish it, or remove its last sign", start, start + 1)
        if token in ("(", ")"):
            cause, advice = f"this `{token}` is not quoted", "quote the word that holds it"
        elif token in _OPENERS:
            cause, advice = f"this `{token}` belongs to no `{_OPENERS[token]}`", "remove it, or add what it follows"
        elif token in ("|", "||", "&", "&&", ";"):
            cause, advice = (
                f"no command stands before this `{token}`",
                "remove it, or continue the line above with `\\`",
            )
        else:
            cause, advice = "the shell does not expect this here", "correct the command"
        return FaultError(cause, advice, start, self.at)

    def _lacks(self, opener: tuple[int, int], wanted: str) -> FaultError:
        name = self.text[opener[0] : opener[1]]
        if self.kind != END and self._token not in _OPENERS and self.kind not in (WORD, "\n", ";"):
            return self._unexpected()
        if wanted == "fi" and self.word in ("elif", "else"):
            return FaultError(f"this `{self.word}` follows an `else`", "put the `else` last", self.start, self.at)
        line = self.text.count("\n", 0, self.start) + 1
        before = f" before the `{self._token}` on line {line}" if self._token in _OPENERS else ""
        return FaultError(f"this `{name}` has no `{wanted}`{before}", f"add the `{wanted}`", *opener)

    def _skip_lines(self) -> None:
        while self.kind == "\n":
            self.advance()

    def _commands_until(self, opener: tuple[int, int], *closers: str, may_be_empty: bool = False) -> str:
        """Stops at the closer, and gives it. The first is the one to name if there is none."""
        self._skip_lines()
        if self._token in closers and not may_be_empty:
            advice = "put a command there; `:` does nothing"
            raise FaultError(f"no command stands before this `{self._token}`", advice, self.start, self.at)
        while self.kind != END and self._token not in _OPENERS:
            self._chain()
            if self.kind not in (";", "&", "\n"):
                if self.kind != END and self._token not in _OPENERS:
                    raise self._unexpected()
                break
            self.advance()
            self._skip_lines()
        if self._token not in closers:
            raise self._lacks(opener, closers[0])
        return self._token

    def _body(self, opener: tuple[int, int], *closers: str) -> str:
        self.advance()
        return self._commands_until(opener, *closers)

    def _chain(self) -> None:
        while True:
            is_led = False
            while self.word in ("!", "time") or (is_led and self.word in ("-p", "--")):
                is_led = True
                self.advance()
            if not (is_led and self.kind in (";", "\n", END)):
                self._command()
            if self.kind not in ("&&", "||", "|", "|&"):
                return
            self.advance()
            self._skip_lines()

    def _command(self) -> None:
        if self.word.startswith("```"):  # it pairs up as backticks, so the commands inside are captured
            self.certain, self.runaway = False, None
            raise FaultError("this is a Markdown fence", "remove it, and its pair", self.start, self.start + 3)
        if self.word == "coproc":
            self.advance()
            if self.kind == WORD and _BEFORE_COMPOUND.match(self.text, self.at):
                self.advance()
        if self.word == "function":
            self.advance()
            self.advance()
            self._function()
        elif self.kind == "(" or self.word in _COMPOUND:
            self._compound()
        elif self.kind in (WORD, REDIRECTION) and self.word not in _OPENERS:
            self._simple()
        else:
            raise self._unexpected()

    def _function(self) -> None:
        if self.kind == "(" and self.text[self.at : self.at + 80].lstrip(" \t").startswith(")"):
            self.advance()
            self.advance()
        self._skip_lines()
        if self.kind != "(" and self.word not in _COMPOUND:
            raise self._unexpected()
        self._compound()

    def _simple(self) -> None:
        name, count = "", 0
        while self.kind in (WORD, REDIRECTION):
            count += 1
            if self.kind == REDIRECTION:
                self._redirection()
                continue
            if not name and (subscript := _SUBSCRIPT.match(self.text, self.start)):
                self.extend_word(self.start, self.closed(subscript.end() - 1))
            if name and name not in _TAKE_ARRAYS:
                self.skip_plain_arguments()
            elif not _ASSIGNS.match(self.word):
                name = name or self.word
            elif self.text.startswith("=(", self.at - 1):
                self._array()
            self.advance()
        if self.kind == "(":
            if not (name and count == 1 and self.text[self.at : self.at + 80].lstrip(" \t").startswith(")")):
                raise self._unexpected()
            self._function()

    def _array(self) -> None:
        opener = self.at, self.at + 1
        self.at += 1
        self.advance()
        while self.kind in (WORD, "\n"):
            if self.word.startswith("["):
                self.extend_word(self.start, self.closed(self.start))
            self.advance()
        if self.kind != ")":
            raise self._lacks(opener, ")")
        self.extend_word(self.at, self.at)

    def _redirection(self) -> None:
        sign, start, end = self._token, self.start, self.at
        self.advance()
        if self.kind != WORD and not (sign.endswith("&") and self._token[:1].isdigit()):  # `2>&1>log`
            raise FaultError(f"no file follows this `{sign}`", "name the file, or quote the sign", start, end)
        if sign.endswith(("<<", "<<-")) and not sign.endswith("<<<"):
            self.here_documents.append((self.word, sign.endswith("-"), self.start))
        if self.kind == WORD:
            self.advance()

    def _compound(self) -> None:
        opener, word = (self.start, self.at), self._token
        if self.text.startswith("((", self.start) and self.text.startswith(")", end := self.closed(self.at)):
            self.at = end + 1
        elif word in ("(", "{"):
            self._body(opener, ")" if word == "(" else "}")
        elif word == "if":
            closer = "elif"
            while closer == "elif":
                self._body(opener, "then")
                closer = self._body(opener, "fi", "elif", "else")
            if closer == "else":
                self._body(opener, "fi")
        elif word in ("while", "until"):
            self._body(opener, "do")
            self._body(opener, "done")
        elif word == "case":
            self._case(opener)
        elif word == "[[":
            self._test(opener)
        else:
            self._for(opener)
        self.advance()
        while self.kind == REDIRECTION:
            self._redirection()

    def _for(self, opener: tuple[int, int]) -> None:
        self.advance()
        if self.text.startswith("((", self.start):
            self.at = self.closed(self.start)
        self.advance()
        self._skip_lines()
        if self.word == "in":
            while self.kind == WORD:
                self.advance()
        if self.kind == ";":
            self.advance()
        self._skip_lines()
        if self.word not in ("do", "{"):
            raise self._lacks(opener, "do")
        self._body(opener, "done" if self.word == "do" else "}")

    def _case(self, opener: tuple[int, int]) -> None:
        self.advance()
        self.advance()
        self._skip_lines()
        if self.word != "in":
            raise self._lacks(opener, "in")
        while self.word != "esac":
            self.advance()
            self._skip_lines()
            if self._token == "esac":
                return
            if self.kind == "(":
                self.advance()
            self.advance()
            while self.kind == "|":
                self.advance()
                self.advance()
            if self.kind != ")":
                raise self._lacks(opener, "esac")
            self.advance()
            self._commands_until(opener, "esac", ";;", ";&", ";;&", may_be_empty=True)

    def _test(self, opener: tuple[int, int]) -> None:
        """Only its end is looked for. After `=~`, parentheses and `|` are part of the pattern."""
        is_pattern = False
        while self.word != "]]":
            is_pattern = self.word == "=~" or (is_pattern and self.kind not in ("&&", "||"))
            if is_pattern and self.kind == "(":
                self.extend_word(self.start, self.closed(self.start))
            elif is_pattern and self.kind == "|":
                self.extend_word(self.start, self.at)
            elif self.kind in (";", END):
                raise self._lacks(opener, "]]")
            self.advance()
