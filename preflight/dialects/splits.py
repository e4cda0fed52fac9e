"""Tensor, pipeline and context parallelism, as frameworks around the Trainer state them."""

import math
from collections.abc import Mapping

from preflight.core import values
from preflight.core.fact import derive
from preflight.dialects.reader import Reader
from preflight.dialects.switches import is_set, lenient

_DEGREES = ("parallel.tensor", "parallel.pipeline", "parallel.context")


def read_splits(reader: Reader, spellings: Mapping[str, str]) -> None:
    """`spellings` gives the keys of each degree. Where any is written, they settle `parallel.model_split` too."""
    sheet = reader.run.sheet
    stated = {name: keys for name, keys in spellings.items() if any(is_set(reader, key) for key in keys.split())}
    for name, keys in stated.items():
        sheet[name] = lenient(reader).get(keys, values.count)
    if stated:
        degrees = [fact for name in _DEGREES if (fact := sheet[name]).known or fact.span]
        sheet["parallel.model_split"] = derive(lambda *each: math.prod(each), *degrees)


def read_shard_group(reader: Reader, shards: str, replicas: str) -> None:
    """With several replicas, each is sharded across its own GPUs, those of context parallelism among them."""
    parallel = reader.run.parallel
    if lenient(reader).get(replicas, values.count).get(1) > 1:
        size = lenient(reader).get(shards, values.count, 1)
        parallel.shard_group = derive(lambda size: size * parallel.context.get(1), size)
