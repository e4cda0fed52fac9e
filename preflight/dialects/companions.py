"""accelerate's and DeepSpeed's settings, laid over what the trainer's own dialect has read."""

from preflight.dialects import accelerate, deepspeed
from preflight.dialects.deepspeed_link import find_link, forget_defaults, read_named_config
from preflight.dialects.reader import Reader

_COMPANIONS = (accelerate.DIALECT.name, deepspeed.DIALECT.name)


def read_companions(reader: Reader) -> None:
    """Called after the dialect, whichever it is. DeepSpeed settings that the trainer names replace accelerate's."""
    job, run = reader.job, reader.run
    if run.dialect in _COMPANIONS:
        return
    launcher = reader.of(job.accelerate) if job.accelerate is not None else None
    if launcher is not None:
        launcher.offer_keys(accelerate.DIALECT.name)
        accelerate.read_precision(launcher)
    if reader.document.has("zero_optimization"):  # the config is handed to DeepSpeed whole, as in GPT-NeoX
        deepspeed.read(reader)
    elif (link := find_link(reader.document)) is not None:
        read_named_config(reader, link)
    elif launcher is not None:
        accelerate.read_distribution(launcher)
    if job.unread_launcher:
        reason = "the launcher's own settings, which were not read, may set it"
        forget_defaults(reader, reason)
        if run.memory.checkpointing.origin == "default" and not run.memory.checkpointing.value:
            run.memory.checkpointing = run.memory.checkpointing.assumed(reason)
