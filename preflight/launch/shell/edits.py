"""The configs, scripts and Python files that a script changes, so that the job does not get what is on disk now."""

import os
from collections.abc import Callable, Sequence

from preflight.core.lazy import regex
from preflight.core.records import replace
from preflight.launch.context import Context
from preflight.launch.trace import LOOKUP, Trace
from preflight.launch.words import Word, joined
from preflight.sources.load import format_of, is_script_name
from preflight.sources.paths import real_path

_IN_PLACE = regex(r"-[A-Za-z]*i.*|--in-?place.*")


def _in_place(words: Sequence[Word]) -> Sequence[Word]:
    return words if any(_IN_PLACE.fullmatch(word.text) for word in words) else ()


def _destination(words: Sequence[Word]) -> Sequence[Word]:
    """The last word is a file or a folder. An unknown one is most likely the run's own, which gets a copy."""
    if not words or not words[-1].known:
        return ()
    *sources, last = words
    inside = (joined([last, source.cut(source.text.rfind("/") + 1)], "/") for source in sources)
    return [last, *(word for word in inside if word.known)]


_EDITORS: dict[str, Callable[[Sequence[Word]], Sequence[Word]]] = {
    **dict.fromkeys(("sed", "gsed", "perl", "yq"), _in_place),
    **dict.fromkeys(("cp", "mv", "ln", "rsync"), _destination),
    **dict.fromkeys(("tee", "sponge", "patch", "dos2unix"), list),
}


def with_edits(context: Context, words: Sequence[Word], output: Word | None, trace: Trace) -> Context:
    """After a command, which may have its `output` sent to a file."""
    editor = _EDITORS.get(os.path.basename(words[0].text))
    names = [*(editor(words[1:]) if editor else ()), *([output] if output and output.known else ())]
    for name in names:
        if format_of(name.text) or is_script_name(name.text) or name.text.endswith(".py"):
            trace.spend(LOOKUP)
            if path := context.folder.find(name)[0]:
                context = replace(context, edited=context.edited | {real_path(path)})
    return context
