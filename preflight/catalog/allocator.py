"""The CUDA allocator's settings, read as PyTorch reads them (c10/core/AllocatorConfig.cpp)."""

import re
from collections.abc import Callable

from preflight.core.errors import did_you_mean
from preflight.core.lazy import regex
from preflight.core.records import dataclass

CUDA_NAME, HIP_NAME, NEW_NAME = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF"
NEW_NAME_SINCE = (2, 10)
NEWEST_READ = (2, 14)  # a later release may have options that this table lacks


@dataclass(frozen=True)
class Option:
    since: tuple[int, int]
    expects: str
    accepts: Callable[[str], bool]


def _whole(test: Callable[[int], bool]) -> Callable[[str], bool]:
    """As `stoull`: `128MB` is 128, and a negative number wraps round."""
    return lambda text: bool(match := re.match(r"[+-]?\d{1,19}", text)) and test(int(match[0] if match else 0) % 2**64)


def _real(test: Callable[[float], bool]) -> Callable[[str], bool]:
    pattern = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
    return lambda text: bool(match := re.match(pattern, text, re.IGNORECASE)) and test(float(match[0] if match else 0))


_power_of_two = _whole(lambda number: number.bit_count() == 1)


def _divisions(text: str) -> bool:
    if not text.startswith("["):
        return _power_of_two(text)
    pairs = [entry.partition(":") for entry in text.strip("[]").split(",") if entry]
    return all(
        (size == ">" or _power_of_two(size)) and (parts == "0" or _power_of_two(parts)) for size, _, parts in pairs
    )


def _switch(*since: int) -> Option:
    return Option((since[0], since[1]), "True or False, with a capital", lambda text: text in ("True", "False"))


def _megabytes(since: tuple[int, int], least: int) -> Option:
    return Option(since, f"a whole number, {least} or more", _whole(lambda number: number >= least))


_BACKENDS = ("native", "cudaMallocAsync", "hipMallocAsync")
# `since` is the earliest release that may have the option.
OPTIONS = {
    "max_split_size_mb": _megabytes((1, 0), 11),  # `_floor` may be higher
    "garbage_collection_threshold": Option((1, 0), "a number between 0 and 1", _real(lambda share: 0 < share < 1)),
    "roundup_power2_divisions": Option((1, 0), "a power of two, or a list such as [256:1,>:8]", _divisions),
    "backend": Option((2, 0), "native or cudaMallocAsync", lambda text: text in _BACKENDS),
    "expandable_segments": _switch(2, 1),
    "release_lock_on_cudamalloc": _switch(2, 1),
    "release_lock_on_hipmalloc": _switch(2, 1),
    "pinned_use_cuda_host_register": _switch(2, 1),
    "pinned_use_hip_host_register": _switch(2, 1),
    "pinned_num_register_threads": Option((2, 1), "a power of two", _power_of_two),
    "max_non_split_rounding_mb": _megabytes((2, 6), 11),
    "pinned_use_background_threads": _switch(2, 6),
    "graph_capture_record_stream_reuse": _switch(2, 9),
    "per_process_memory_fraction": Option((2, 10), "a number from 0 to 1", _real(lambda share: 0 <= share <= 1)),
    "pinned_reserve_segment_size_mb": _megabytes((2, 10), 1),
    "large_segment_size_mb": _megabytes((2, 11), 11),
    "throw_on_cudamalloc_oom": _switch(2, 12),
    "pinned_free_catch_all": _switch(2, 12),
    "pinned_max_round_threshold_mb": _megabytes((2, 13), 0),
    "pinned_max_cached_size_mb": _megabytes((2, 13), 0),
    "expandable_segments_reserve": Option((2, 14), "a share or a size", bool),
    "expandable_segments_reserve_by_class": Option((2, 14), "a list", bool),
}
_ABOVE_A_SEGMENT = ("max_split_size_mb", "max_non_split_rounding_mb")
_ENTRY = regex(r"([^,:\[\]]+):(\[[^\[\]]*\]|[^,:\[\]]+)(?:,|$)")


@dataclass(frozen=True)
class Refusal:
    cause: str
    certain: bool = True


def entries(text: str) -> list[tuple[str, str]] | None:
    """The options and their values. None when the text is not a list of `option:value`."""
    text, found, position = re.sub(r"\s", "", text), [], 0
    while position < len(text):
        if (match := _ENTRY.match(text, position)) is None:
            return None
        found.append((match[1], match[2]))
        position = match.end()
    return found


def refusal(text: str, torch: tuple[int, ...] | None) -> Refusal | None:
    """Why this release of PyTorch would raise. With the release unknown, why all of them would."""
    if re.search("[\"']", text):
        return Refusal("its quotes are part of the value")
    if (pairs := entries(text)) is None:
        return Refusal("it is not a list of `option:value`, apart by commas")
    for name, value in pairs:
        if (option := OPTIONS.get(name)) is None:
            hint = did_you_mean(name, OPTIONS)
            is_covered = torch is not None and torch[:2] <= NEWEST_READ
            return Refusal(f"there is no option `{name[:40]}`{hint}", certain=is_covered or bool(hint))
        if torch is not None and torch < option.since:
            return Refusal(f"`{name}` needs torch {option.since[0]}.{option.since[1]}")
        if name in _ABOVE_A_SEGMENT and not _whole(_floor(dict(pairs), torch).__le__)(value):
            return Refusal(f"`{name}` takes a whole number, {_floor(dict(pairs), torch)} or more")
        if not option.accepts(value):
            return Refusal(f"`{name}` takes {option.expects}")
    return None


def _floor(options: dict[str, str], torch: tuple[int, ...] | None) -> int:
    if segment := re.match(r"\d{1,19}", options.get("large_segment_size_mb", "")):
        return int(segment[0])
    return 21 if torch is not None and torch < (2, 10) else 20


def respelt(text: str) -> str:
    """The text with the usual slips of punctuation and case put right."""
    text = re.sub(r"\s*[=:]\s*", ":", text.strip("\"' \t\r"))
    text = re.sub(r"[\s;,]+", ",", text)
    return re.sub(r"(?i):(true|false)\b", lambda match: f":{match[1].title()}", text)
