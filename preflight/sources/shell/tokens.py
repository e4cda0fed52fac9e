"""The tokens of a script exactly as bash sees them, for `grammar`.

`lexer` reads a script as it was meant. Here a carriage return is part of a word, and what is left open is a fault.
"""

import re

from preflight.core.lazy import regex
from preflight.sources.errors import UnreadableError
from preflight.sources.scanning import past

WORD, REDIRECTION, END = "word", "redirection", "end"  # any other token's kind is its own text

_GAP = regex(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_OPERATOR = regex(r"(&>>?|(?:\d+|\{\w+\})?(?:<<<|<<-?|>>|[<>]&|>\||<>|[<>](?!\()))|;;&?|;&|&&|\|[|&]?|[\n;&()]")
_ATOM = r"""[^ \t\n\\'"$`;&|<>()]|\\.|'[^'\n]*'|\$\w|\$\{\w+\}|"(?:[^"\\$`\n]|\\.|\$\w|\$\{\w+\})*\""""
_PLAIN_ARGUMENTS = regex(rf"(?:[ \t](?:[ \t]|\\\n)*(?!#)(?:{_ATOM})+(?=[ \t\n]))*")
_IN_WORD = regex(r"""[^ \t\n\\'"$`;&|<>()]*""")
_IN_STRING = regex(r'[^\\"$`]*')
_IN_BRACKETS = regex(r"""[^\\'"$`()\[\]}]*""")
_ANSI_STRING = regex(r"\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_BACKTICKS = regex(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_RUNS_ON = regex(r"[\w$/.-]")
_MOST_STEPS = 100_000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class FaultError(Exception):
    def __init__(self, cause: str, help: str, start: int, end: int) -> None:
        self.cause, self.help, self.start, self.end = cause, help, start, end


class Tokens:
    """The present token is `kind`, from `start` to `at`. `word` is its text if it is a word."""

    def __init__(self, text: str, at: int) -> None:
        self.text, self.start, self.at = text, at, at
        self.kind, self.word = "\n", ""
        self.here_documents: list[tuple[str, bool, int]] = []  # each marker, whether tabs may lead it, and its place
        self.steps = 0
        self.substitutions = 0  # how many `$(` are open
        self.certain = True  # whether every release and mode of bash stops at a fault here
        self.runaway: int | None = None  # a quote that seems to have been closed by the next string's

    def substitution(self, start: int) -> None:
        """Read the commands that stand at `at`, and the `)` after them."""
        raise NotImplementedError

    def _step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise UnreadableError(f"it has more than {_MOST_STEPS:,} tokens")

    def advance(self) -> None:
        self._step()
        text = self.text
        self.start = start = past(_GAP, text, self.at)
        if start >= len(text):
            self.kind, self.word, self.at = END, "", start
        elif operator := _OPERATOR.match(text, start):
            self.kind, self.word, self.at = REDIRECTION if operator[1] else operator[0], "", operator.end()
            while self.kind == "\n" and self.here_documents:
                self._here_document(*self.here_documents.pop(0))
        else:
            self.extend_word(start, start)

    def skip_plain_arguments(self) -> None:
        """Most of a launch script is these, and one match is much quicker than a token for each."""
        self.at = past(_PLAIN_ARGUMENTS, self.text, self.at)

    def extend_word(self, start: int, at: int) -> None:
        text = self.text
        while (at := past(_IN_WORD, text, at)) < len(text):
            if text[at] in "\\'\"$`":
                at = self._quoting(at)
            elif text.startswith(("<(", ">("), at):
                at = self._commands(at)
            elif text[at] == "(" and at > start and text[at - 1] in "?*+@!":  # extglob may be on
                at = self.closed(at)
            else:
                break
        self.kind, self.start, self.at = WORD, start, min(at, len(text))
        self.word = text[start:at].replace("\\\n", "")

    def closed(self, start: int, *, in_string: bool = False) -> int:
        """The offset past the bracket that closes the one at `start`."""
        text, opener, depth, at = self.text, self.text[start], 1, start + 1
        while (at := past(_IN_BRACKETS, text, at)) < len(text):
            self._step()
            if text[at] in "\\'\"$`":
                self.certain &= not (in_string and text[at] == "'")  # as sh, bash takes it for a plain character
                at = self._quoting(at)
                continue
            depth += (text[at] == opener) - (text[at] == _CLOSERS[opener])
            at += 1
            if not depth:
                return at
        raise FaultError(f"this `{opener}` is not closed", f"add the `{_CLOSERS[opener]}`", start, start + 1)

    def _quoting(self, at: int, *, in_string: bool = False) -> int:
        text, sign = self.text, self.text[at : at + 2]
        if sign[0] == "\\" or sign == "$$":
            return at + 2
        if sign in ("${", "$[") or text.startswith("$((", at):
            return self.closed(at + 1, in_string=in_string)
        if sign == "$(":
            return self._commands(at)
        if sign[0] == "$" and (in_string or sign != "$'"):
            return at + 1
        if sign[0] == '"':
            end = at + 1
            while (end := past(_IN_STRING, text, end)) < len(text) and text[end] != '"':
                end = self._quoting(end, in_string=True)
            end = end + 1 if end < len(text) else 0
        elif sign[0] == "'":
            end = text.find("'", at + 1) + 1
        else:
            end = match.end() if (match := (_BACKTICKS if sign[0] == "`" else _ANSI_STRING).match(text, at)) else 0
        if not end:
            raise self.open_quote(at)
        if self.runaway is None and _RUNS_ON.match(text, end) and text.find("\n", at, end) >= 0:
            self.runaway = at
        return end

    def open_quote(self, at: int) -> FaultError:
        name = "backtick" if self.text[at] == "`" else "quote"
        return FaultError(f"this {name} is not closed", f"add the closing {name}", at, at + 1)

    def _commands(self, start: int) -> int:
        waiting, self.here_documents, self.at = self.here_documents, [], start + 2
        self.substitutions += 1
        self.substitution(start)
        self.substitutions -= 1
        self.here_documents = waiting + self.here_documents
        return self.at

    def _here_document(self, written: str, strips_tabs: bool, place: int) -> None:
        marker = re.sub(r"""\\(.)|\$?(['"])(.*?)\2""", r"\1\3", written)
        text, near_miss = self.text, False
        while self.at < len(text):
            start, end = self.at, text.find("\n", self.at) % (len(text) + 1)
            line, self.at = text[start:end].lstrip("\t" if strips_tabs else ""), min(end + 1, len(text))
            if line == marker:
                return
            if self.substitutions and line.startswith(f"{marker})"):
                self.at = end - len(line) + len(marker)
                return
            near_miss |= line.strip() == marker.strip()
        if near_miss:  # bash only warns, and takes the rest of the file for the text
            self.certain = False
            advice = "put its marker alone on a line, with no space before or after it"
            raise FaultError("this here-document runs to the end of the file", advice, place, place + len(written))
