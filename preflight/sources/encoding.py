"""From the bytes that an editor saved to text."""

import codecs

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # it starts as UTF-16's does
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE = 16  # bytes


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, if there is one, and the encoding of the rest."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return mark, name
    even, odd = data[:_SAMPLE:2], data[1:_SAMPLE:2]
    for zeros, letters, name in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if len(data) >= _SAMPLE and not any(zeros) and all(letters):
            return b"", name
    return b"", "utf-8"


def decoded(data: bytes) -> str:
    mark, encoding = encoding_of(data)
    return data.removeprefix(mark).decode(encoding, errors="replace")
