"""Keys of the rate, the run's length and saving, whose meaning depends on their neighbours."""

import re

from preflight.core import values
from preflight.core.fact import Fact, restate
from preflight.dialects.generic.keys import OPTIMIZER, SAVING, SCHEDULE, SIGNS_OF_RL, TRAINING, switched_on
from preflight.dialects.generic.leaves import Search, own_name

# Noam's schedule multiplies a factor of about 1 by the inverse roots of the width and the step.
_SMALLEST_FACTOR = 0.1


def settle(search: Search) -> None:
    for step in (_rate, _steps, _warmup, _saving):
        step(search)


def _rate(search: Search) -> None:
    optim = search.reader.run.optim
    if not optim.lr.known:
        return
    if optim.lr.value >= _SMALLEST_FACTOR and search.reader.hints_at("noam", in_names=True):
        search.withdraw("optim.lr", "under Noam's schedule it is a factor, not the peak")
    elif optim.lr.value == 0 and search.has(r"lr_\w+|\w+_lr"):
        search.withdraw("optim.lr", "a schedule may set the rate in its place")
    elif (scaled := search.find(r"(auto_)?scale_lr", values.flag)).get(False):
        optim.lr = optim.lr.assumed(f"`{scaled.key}` multiplies it by the batch size")


def _steps(search: Search) -> None:
    schedule = search.reader.run.schedule
    if search.has(SIGNS_OF_RL) and not re.search("max|train", own_name(schedule.steps)):
        schedule.steps = Fact.unknown(reason="in diffusion and RL, a count of steps is often not the run's")


def _warmup(search: Search) -> None:
    """A bare `warmup` is steps in some trainers, and a share or epochs in others."""
    run = search.reader.run
    warmup = search.find(r"(lr_)?warm_?up", values.number, f"{OPTIMIZER}|{SCHEDULE}|{TRAINING}|")
    if 0 < warmup.get(0) < 1:
        run.sheet.fill("schedule.warmup_ratio", warmup)
    elif warmup.get(0) > 1 and run.schedule.steps.known and not run.schedule.epochs.get(0):
        run.sheet.fill("schedule.warmup_steps", restate(warmup, int(warmup.value)).assumed("its unit is not stated"))


def _saving(search: Search) -> None:
    run = search.reader.run
    if run.schedule.steps.known and run.schedule.epochs.get(0) <= 1:  # otherwise these as often count epochs
        cadence = r"every|interval|freq|frequency"
        leaves = search.all(rf"(save|checkpoint|ckpt|save_checkpoint)_({cadence})") + search.all(cadence, SAVING)
        run.sheet.fill("checkpoint.interval", search.agreed([(leaf, values.count) for leaf in leaves]))
    interval = run.checkpoint.interval
    strategy = search.find("save_strategy", lambda raw: str(raw).lower())
    if strategy.get("steps") != "steps":
        run.checkpoint.interval = restate(strategy, None)
        run.checkpoint.enabled = restate(strategy, strategy.value not in ("no", "false"))
    for period in (interval, run.checkpoint.interval_epochs, run.checkpoint.interval_seconds):
        if period.known:
            run.sheet.fill("checkpoint.enabled", restate(period, True))
    uploads = search.find(r"push_to_hub|remote_save_folder|upload_checkpoints?", switched_on)
    run.sheet.fill("checkpoint.uploaded", uploads)
