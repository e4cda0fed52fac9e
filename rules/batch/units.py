"""A batch size in the wrong unit."""

from preflight import Fact, Finding, Findings, Run, rule
from preflight.core.fact import UnknownFactError
from preflight.core.units import show_count

# Rows and tokens that must both be passed. Steps of 15,360 sequences and 63M tokens have been published.
STEP = (16_384, 2**26)
FORWARD_PASS = (2_047, 2**22)


def _divisor(run: Run, rows: Fact[int]) -> int:
    """What a number of rows must be a multiple of, so that our advice does not cause the next failure."""
    if rows is run.batch.micro or rows is run.batch.size:
        return 1
    nodes = run.parallel.nodes.get(1) if rows is run.batch.per_node else 1
    return run.batch.micro.get(1) * max(1, run.parallel.gpus.get(1) // nodes)


@rule("warning")
def batch_in_tokens(run: Run) -> Findings:
    """Papers give batch sizes in tokens, but this key counts sequences, so each step is far larger than was meant.

    With accumulation such a run does not fail: it prints nothing for hours while the GPUs are billed. The rule fires
    from 67M tokens in a step of more than 16,384 sequences, or 4M tokens in one forward pass of 2,048 or more. It
    judges a step and not the whole run, since working configs use a huge step count to mean "until stopped".

    Example, bad (-) and good (+):

    ```diff 150m.toml
      name_model = "150M"
      type_model = "llama2"
      [optim]
    - batch_size = 1048576
    + batch_size = 1024
      [data]
      seq_length = 1024
    ```

        preflight check 150m.toml --target 4xH100

    Sources:
    - https://github.com/PrimeIntellect-ai/prime-diloco/issues/174
    """
    batch, length = run.batch, run.data.seq_len
    sizes = ((batch.micro, FORWARD_PASS), (batch.per_node, STEP), (batch.total, STEP), (batch.size, STEP))
    stated = [(rows, limits) for rows, limits in sizes if rows.origin in ("written", "set", "default")]
    if not stated and not batch.token_budget.get(None) and not batch.micro.known:
        raise UnknownFactError(batch.micro.name)
    for rows, (most_rows, most_tokens) in stated:
        if rows.value > most_rows and (tokens := rows.value * length.value) >= most_tokens:
            unit = _divisor(run, rows)
            meant = max(1, round(rows.value / length.value / unit)) * unit
            yield Finding(
                f"{rows.spelling} counts sequences: {rows} of {length} tokens each is {show_count(tokens)} tokens "
                + ("in one forward pass" if rows is batch.micro else "a step"),
                at=[rows, length],
                help=f"{rows.set_to(meant)}, which is {show_count(meant * length.value)} tokens",
            )


@rule("warning")
def batch_smaller_than_one_pass(run: Run) -> Findings:
    """A trainer that takes both a batch and a micro-batch divides one by the other, and here gets no pass at all.

    Example, bad (-) and good (+):

    ```diff train.sh
    - torchrun --nproc_per_node 8 finetune.py --lr 1e-4 --micro_batch_size 4 --batch_size 16
    + torchrun --nproc_per_node 8 finetune.py --lr 1e-4 --micro_batch_size 4 --batch_size 128
    ```

        preflight check train.sh --target none

    Sources:
    - https://github.com/YiLunLee/missing_aware_prompts/issues/11
    """
    keys, whole, micro, gpus = run.keys("generic"), run.batch.size, run.batch.micro, run.parallel.gpus
    are_both_stated = whole.origin == micro.origin == "written" and whole.span != micro.span
    if not are_both_stated or keys.document.format != "flags" or run.batch.accumulation.origin == "written":
        return
    copies = gpus.value if gpus.span and gpus.known and run.parallel.model_split.get(0) == 1 else 1
    if whole.value != micro.value and whole.value < micro.value * copies:
        yield Finding(
            f"{whole.spelling} is {whole}, and one pass takes {micro.value * copies} rows",
            at=[whole, micro, gpus],
            help=f"set {whole.spelling} to a multiple of {micro.value * copies}",
        )
