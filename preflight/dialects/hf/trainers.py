"""Which trainer a script runs, and what follows from that: the defaults, the rows and the loss."""

import re
from pathlib import PurePath

from preflight.core import values
from preflight.core.fact import Fact, assume, derive, restate
from preflight.core.records import dataclass
from preflight.dialects.hf import arguments, scripts
from preflight.dialects.reader import Reader
from preflight.dialects.switches import lenient, switched_on


@dataclass(frozen=True)
class Trainer:
    lr: float
    of_trl: bool = True
    paired: bool = False
    reference: bool = False


PLAIN = Trainer(5e-5, of_trl=False)
SFT = Trainer(2e-5)
PREFERENCE = Trainer(1e-6, paired=True, reference=True)
ONLINE = Trainer(1e-6)

BY_NAME = {
    "sft": SFT,
    "dpo": PREFERENCE,
    "kto": Trainer(1e-6, reference=True),
    "reward": Trainer(1e-4, paired=True),
    **dict.fromkeys(("orpo", "cpo", "simpo"), Trainer(1e-6, paired=True)),
    **dict.fromkeys(("grpo", "rloo", "gspo"), ONLINE),
}

_PREFERENCE_KEYS = ("beta", "dpo_beta", "dpo_loss_type", "rpo_alpha", "precompute_ref_log_probs", "simpo_gamma")
_ONLINE_KEYS = ("num_generations", "use_vllm", "reward_funcs")
_SFT_KEYS = ("use_peft", "packing", "dataset_text_field", "dataset_num_proc", "loss_type", "padding_free")
_CLASSIFIER_KEYS = ("task_name", "num_labels")
# The examples of transformers whose rows are all of one length, unless a flag says otherwise.
_IN_BLOCKS = ("clm", "clm_no_trainer", "mlm", "mlm_no_trainer", "plm")
_PADDED_IN_FULL = ("glue", "qa", "xnli")
_OTHER_LENGTHS = r"(?<!prompt)(?<!completion)_len(gth)?$(?<!by_length)"


def trainer_of(reader: Reader) -> Trainer:
    """A config does not name its trainer, but the command may, and most trainers have keys of their own."""
    document = reader.document
    if document.has(*_ONLINE_KEYS):
        return ONLINE
    words = re.split(r"[\W_]+", lenient(reader).get("rlhf_type", str).get(PurePath(reader.job.program).name).lower())
    named = next((BY_NAME[word] for word in words if word in BY_NAME), None)
    if named is not None and (named is not SFT or "trl" in reader.job.program):  # anyone's script may be called sft.py
        return named
    if document.has(*_PREFERENCE_KEYS):
        return PREFERENCE
    return SFT if document.has(*_SFT_KEYS) or (document.has("max_length") and _may_be_trl(reader)) else PLAIN


def _may_be_trl(reader: Reader) -> bool:
    """Any script may have a `max_length`."""
    if "trl" in reader.job.program:
        return True
    if scripts.has_own_loop(reader) or scripts.example_of(reader) or reader.document.has(*_CLASSIFIER_KEYS):
        return False
    return all("trl" in text for text in scripts.own_code(reader))


def read_rows(reader: Reader, trainer: Trainer) -> None:
    run, script = reader.run, lenient(reader)
    run.batch.paired = assume(True, "it trains on preferences") if trainer.paired else Fact(False, "default")
    run.memory.reference_model = Fact(False, "default")
    if trainer.reference or (trainer is ONLINE and script.get("beta", values.number).get(0.0) > 0):
        run.memory.reference_model = assume(True, "DPO, and GRPO with a `beta`, compare against the starting model")
    if trainer is ONLINE:
        prompt, completion = (script.get(f"max_{part}_length", values.count, 512) for part in ("prompt", "completion"))
        both = derive(int.__add__, prompt, completion)
        run.sheet.fill("data.seq_len", both.assumed("the prompt's cap plus the completion's"))
    elif trainer.of_trl and not reader.document.has("max_length") and not reader.hints_at(_OTHER_LENGTHS):
        run.sheet.fill("data.seq_len", assume(1024, "TRL's default"))

    packing = script.get("packing", values.flag, False)
    if (run.data.seq_len.key or "").endswith("block_size") and run.data.seq_len.known:
        packing = restate(run.data.seq_len, True)
    example, in_full = scripts.example_of(reader), script.get("pad_to_max_length", values.flag)
    if example in _IN_BLOCKS and packing.span is None and not script.get("line_by_line", values.flag).get(False):
        packing = assume(True, f"run_{example}.py cuts its text into blocks of one length")
    elif example in _PADDED_IN_FULL and in_full.span is None:
        in_full = assume(True, f"run_{example}.py pads every row to the full length")
    arguments.read_rows(reader, packing, in_full)
    surely_sft = trainer is SFT and (reader.document.has(*_SFT_KEYS) or "trl" in reader.job.program)
    if surely_sft and (reader.packages.release("trl") or (0,)) >= (1, 20):
        run.sheet.fill("data.pad_multiple", assume(128, "from trl 1.20, SFT pads so on the GPUs that use cuDNN"))


def read_loss(reader: Reader, trainer: Trainer) -> None:
    """TRL's SFT chunks the loss by default in 1.9, and whatever `loss_type` says in 1.15. 1.5 never does."""
    liger = switched_on(reader, {"use_liger_kernel": True, "use_liger": True})
    loss = reader.get("loss_type", str, "")
    trl = reader.packages.release("trl")
    if liger.known:
        chunked = liger
    elif loss.get("") == "chunked_nll":
        chunked = restate(loss, True)
    elif trainer is BY_NAME["reward"] or reader.document.has(*_CLASSIFIER_KEYS):
        chunked = assume(True, "a classifier has no logits over the vocabulary")
    elif trainer is not SFT:
        chunked = assume(False, "most trainers hold all logits")
    else:
        since = (1, 15) if loss.get("") else (1, 9)
        chunked = assume(trl >= since if trl else not loss.get(""), "it depends on the version of TRL")
    reader.run.memory.chunked_loss = chunked
