"""Whether one file is whole: a torch archive, torch's format from before 1.6, or safetensors."""

import json
import os
import re
import struct
import zipfile
from io import BytesIO
from typing import IO, Any

from preflight.core.checkpoint import Fault
from preflight.core.lazy import regex
from preflight.sources.checkpoints.outline import MOST_BYTES, Name, outline
from preflight.sources.errors import UnreadableError

_HEAD = 512
_ZIP_RECORD, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"
_ZIP_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and of the extra field
_ZIP_END_BYTES, _LONGEST_COMMENT = 22, 2**16
_SAMPLED_RECORDS = 32
_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_ELEMENT_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_ELEMENT_BYTES |= {"Char": 1, "Byte": 1, "Bool": 1}
_LONGEST_HEADER = 100_000_000  # safetensors' own limit
_PAGE = regex(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml|head)\b", re.IGNORECASE)


class DamagedError(Exception):
    def __init__(self, fault: Fault, problem: str) -> None:
        super().__init__(problem)
        self.fault: Fault = fault


def read_container(path: str, *, with_values: bool) -> Any:
    """The outline of what torch saved, if asked for and known. Raises DamagedError and UnreadableError."""
    if not os.path.isfile(path):
        if os.path.exists(path):  # a pipe would never end
            raise UnreadableError("it is not a regular file")
        raise DamagedError("missing", "is a link to a file that is gone" if os.path.islink(path) else "is missing")
    try:
        with open(path, "rb") as file:
            return _read(file, path, os.fstat(file.fileno()).st_size, with_values)
    except OSError as error:
        raise UnreadableError(error.strerror or "it could not be read") from None


def _read(file: IO[bytes], path: str, size: int, with_values: bool) -> Any:
    head = file.read(_HEAD)
    if not head:
        raise DamagedError("cut", "is empty")
    if head.startswith(b"version https://git-lfs."):
        raise DamagedError("pointer", "is a Git LFS pointer, not the file that it stands for")
    if _PAGE.match(head):
        raise DamagedError("page", "is a web page, saved in place of a download")
    if path.endswith(".safetensors"):
        return _safetensors(file, head, size)
    if _ZIP_RECORD.startswith(head[:4]):
        return _archive(file, size, with_values)
    if head.startswith(b"\x80") and _LEGACY_MAGIC in head[:32]:
        return _legacy(file, size)
    if not any(head) and not path.endswith(".bin"):  # token files are named so too
        raise DamagedError("corrupt", "starts with zeros: its contents never reached the disk")
    raise UnreadableError("it is neither a torch file nor safetensors")


def _cut(size: int, whole: int) -> DamagedError:
    return DamagedError("cut", f"is cut off: it has {size:,} of its {whole:,} bytes")


def _safetensors(file: IO[bytes], head: bytes, size: int) -> None:
    length = int.from_bytes(head[:8], "little")
    if size > 8 and (length > _LONGEST_HEADER or not head[8:].lstrip().startswith(b"{")):
        raise DamagedError("corrupt", "is not in the safetensors format")
    if size <= 8 or size < 8 + length:
        raise DamagedError("cut", "is cut off within its header")
    file.seek(8)
    try:
        tensors = json.loads(file.read(length))
        ends = (int(tensor["data_offsets"][1]) for name, tensor in tensors.items() if name != "__metadata__")
        whole = 8 + length + max(ends, default=0)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise DamagedError("corrupt", "has a header that cannot be read") from None
    if size < whole:
        raise _cut(size, whole)
    if size > whole:
        raise DamagedError("corrupt", f"has {size:,} bytes, and its header accounts for {whole:,}")


def _archive(file: IO[bytes], size: int, with_values: bool) -> Any:
    file.seek(max(0, size - _LONGEST_COMMENT - _ZIP_END_BYTES))
    if _ZIP_END not in file.read()[: len(_ZIP_END) - _ZIP_END_BYTES]:
        raise DamagedError("cut", f"is cut off: its archive stops after {size:,} bytes, without a directory")
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error):  # torch's reader may be more lenient
        raise UnreadableError("its archive's directory could not be read") from None
    records = archive.infolist()
    for record in [*records[:: len(records) // _SAMPLED_RECORDS + 1], *records[-1:]]:
        _seek_data(file, record, size)
    pickled = next((record for record in records if record.filename.partition("/")[2] == "data.pkl"), None)
    if pickled is None:
        raise UnreadableError("it is an archive, but not torch's")
    if not with_values or pickled.compress_type != zipfile.ZIP_STORED or pickled.file_size > MOST_BYTES:
        return None
    _seek_data(file, pickled, size)  # not through zipfile, which insists on checksums that torch may leave out
    return outline(BytesIO(file.read(pickled.file_size))).value


def _seek_data(file: IO[bytes], record: zipfile.ZipInfo, size: int) -> None:
    if 0 <= record.header_offset <= size - _ZIP_HEADER.size:
        file.seek(record.header_offset)
        signature, name, extra = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        if signature == _ZIP_RECORD:
            file.seek(name + extra, os.SEEK_CUR)
            return
    raise DamagedError("corrupt", "has lost a part: a record is not where its archive's directory says")


def _legacy(file: IO[bytes], size: int) -> Any:
    """Five pickles (a magic number, a version, the system, the object, its storages), then each storage's bytes."""
    file.seek(0)
    stream = BytesIO(file.read(MOST_BYTES))
    pickles = []
    for _ in range(5):
        pickles.append(outline(stream))
        if not pickles[-1].complete:
            if stream.tell() == size:
                raise DamagedError("cut", "is cut off before its tensors")
            raise UnreadableError("its pickle could not be followed")
    lengths = {}
    for reference in pickles[3].storages:
        match reference:
            case ("storage", Name(str() as kind), str() as key, _, int() as elements, *_):
                # An unknown type counts as its least, a byte.
                lengths[key] = 8 + elements * _ELEMENT_BYTES.get(kind.removesuffix("Storage"), 1)
    if size < (whole := stream.tell() + sum(lengths.values())):
        raise _cut(size, whole)
    return pickles[3].value
