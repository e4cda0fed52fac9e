"""Keys of batches and rows, whose meaning depends on their neighbours."""

import re

from preflight.core import values
from preflight.core.fact import assume, derive, restate
from preflight.dialects.generic.keys import DATA, OPTIMIZER, SIGNS_OF_RL, TRAINING
from preflight.dialects.generic.leaves import Search, own_name
from preflight.dialects.reader import SHRINKING_BATCH_WORDS

# More than this in one forward pass is rare, so a larger `max_tokens` is a step's budget or the whole run's.
_LARGEST_TOKEN_BUDGET = 2**18
_MOST_ROWS = 16_384
_MOST_USUAL_ROWS = 4096
_PROMPT_CAP = r"max_prompt_len(gth)?|prompt_max_len"
_RESPONSE_CAP = r"max_(response|completion)_len(gth)?|generate_max_len"


def settle(search: Search) -> None:
    for step in (_length, _total, _batch, _shapes):
        step(search)


def _length(search: Search) -> None:
    key = search.reader.run.data.seq_len.key
    sections = {leaf.section for leaf in search.all(r"max_len(gth)?") if key in (leaf.key, leaf.node.spelling)}
    if any(leaf.section in sections for leaf in search.all(r"num_beams|beam_size")):
        search.withdraw("data.seq_len", f"beside a beam search, `{key}` may cap what is generated")
    length = search.reader.run.data.seq_len
    if not (length.known or length.span) and (prompt := search.find(_PROMPT_CAP, values.count)).known:
        both = derive(int.__add__, prompt, search.find(_RESPONSE_CAP, values.count))
        if both.known:
            search.reader.run.data.seq_len = both.assumed("the prompt's cap plus the response's")


def _total(search: Search) -> None:
    """After nanoGPT, `total_batch_size` beside a micro batch counts tokens by design."""
    run = search.reader.run
    batch = run.batch
    total = search.find("total_(train_)?batch_size", values.count)
    rows, stated = batch.micro.get(0) or batch.size.get(0), total.get(0)
    is_whole_passes = rows and run.data.seq_len.known and stated % (rows * run.data.seq_len.value) == 0
    if rows and (stated > _MOST_ROWS or (stated > _MOST_USUAL_ROWS and is_whole_passes)):
        run.sheet.fill("batch.step_tokens", total.assumed("it is too large to be rows"))
    else:
        run.sheet.fill("batch.total", total)
    whole = total if total.known else batch.total
    if batch.size.known and whole.get(0) > batch.size.value and whole.value % batch.size.value == 0:
        run.sheet.fill("batch.micro", batch.size.assumed(f"{whole.spelling} is the total, so it is one device's"))


def _batch(search: Search) -> None:
    run = search.reader.run
    batch = run.batch
    if not search.has(SIGNS_OF_RL):  # there, it is how often a target network is updated
        run.sheet.fill("batch.accumulation", search.find("update_freq", values.count, f"{OPTIMIZER}|{TRAINING}|"))
        # Beside another batch, or in reinforcement learning, it is a part of one.
        if not any(rows.known or rows.span for rows in (batch.micro, batch.size, batch.total)):
            run.sheet.fill("batch.size", search.find(r"(train_)?mini_?batch_?size", values.count))
    unit = search.find(r"batch_(size_)?(type|unit)|batching", values.text)
    if re.search(r"token|frame|dynamic|sec|numel|length", unit.get("").lower()):
        for name in ("batch.micro", "batch.size", "batch.total"):
            search.withdraw(name, f"`{unit.key}` says that it does not count rows")
    if (dynamic := search.find(r"use_dynamic_(bsz|batch(_size)?)", values.flag)).get(False):
        search.withdraw("batch.micro", f"`{dynamic.key}` fills each pass by tokens")
    if search.reader.hints_at(SHRINKING_BATCH_WORDS):
        batch.micro, batch.size = (rows.assumed("the trainer shrinks it to fit") for rows in (batch.micro, batch.size))
    has_rows = batch.micro.known or batch.size.known
    budget = search.find("max_tokens", values.count, DATA)
    if not budget.known and not has_rows:  # elsewhere it as often caps a generation
        budget = search.find("max_tokens", values.count, f"{TRAINING}|")
    if run.data.seq_len.get(_LARGEST_TOKEN_BUDGET) <= budget.get(0) and not batch.token_budget.known:
        batch.token_budget = budget
    if (batch.token_budget.get(0) or 0) > _LARGEST_TOKEN_BUDGET:
        search.withdraw("batch.token_budget", "it is too large to be one forward pass")
    elif batch.token_budget.known and has_rows:
        why = "the file gives both a number of rows and a token budget"
        batch.token_budget = batch.token_budget.assumed(why)
        batch.micro = batch.micro.assumed(why)


def _shapes(search: Search) -> None:
    run = search.reader.run
    data = run.data
    packing = search.find(r"(sample_|sequence_|use_)?(packing|pack|packed)|pack_sequences", values.flag)
    padding = search.find(r"padding|pad_to_max_len(gth)?", lambda raw: str(raw).lower())
    fixed = padding.get("") == "max_length" or (padding.get("") == "true" and "max" in (padding.key or ""))
    sampler = search.find(r"(batch_)?sampler(_type)?|batching", values.text)
    signs_of_variety = (
        restate(sampler, bool(re.search(r"bucket|length|dynamic|token", sampler.get("").lower()))),
        search.find(r"(group|bucket|sort)_by_length|dynamic_(padding|batching|shapes)|bucketing", values.flag),
        restate(padding, padding.get("") in ("longest", "dynamic", "true")),
        restate(run.batch.token_budget, run.batch.token_budget.get(None) is not None),
    )
    variety = next((sign for sign in signs_of_variety if sign.get(False)), None)
    flattened = search.find(r"padding_free|(use_)?(remove_padding|rmpad)", values.flag)
    if packing.get(False):
        data.varying = data.padded = restate(packing, False)
    elif flattened.get(False):
        data.varying, data.padded = flattened, restate(flattened, False)
        why = f"{flattened.spelling} takes flash attention's kernel for rows of any length"
        run.sheet.fill("attention.backend", restate(flattened, "flash").assumed(why))
        run.sheet.fill("precision.compute", assume("bf16", "flash attention takes no fp32"))
    elif fixed:
        data.varying, data.padded = restate(padding, False), restate(padding, True)
    elif variety is not None:
        data.varying = variety
        data.padded = variety.assumed("rows of unlike length are padded")
    elif data.seq_len.known and not re.search("max|cutoff", own_name(data.seq_len) or "max"):
        data.varying = data.padded = derive(lambda _: False, data.seq_len)  # a length, not a cap on one
