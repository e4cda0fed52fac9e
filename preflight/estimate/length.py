"""How many steps and tokens a run has, and how far apart its checkpoints are."""

import math

from preflight.core.budget import Length, Range
from preflight.core.run import Run
from preflight.estimate import rates
from preflight.estimate.evidence import Evidence


def length(run: Run) -> Length:
    evidence = Evidence()
    schedule, checkpoint = run.schedule, run.checkpoint

    def steps_of(epochs: float) -> int | None:
        if not (run.data.rows.known and run.batch.total.known and epochs):
            return None
        return math.ceil(epochs * math.ceil(evidence.need(run.data.rows) / evidence.need(run.batch.total)))

    steps = evidence.need(schedule.steps) if schedule.steps.known else steps_of(schedule.epochs.get(0))
    if steps and not schedule.steps.known:
        evidence.need(schedule.epochs)
    tokens = None
    if steps and run.batch.step_tokens.known:
        tokens = row_fill(run, evidence) * steps * evidence.need(run.batch.step_tokens)
    between: int | None = None
    if not checkpoint.enabled.get(True):
        evidence.need(checkpoint.enabled)
        between = steps
    elif checkpoint.interval.get(None):
        between = evidence.need(checkpoint.interval)
    elif checkpoint.interval_epochs.known and (between := steps_of(checkpoint.interval_epochs.value)):
        evidence.need(checkpoint.interval_epochs)
    between = min(between, steps) if between and steps else between
    return Length(steps=steps, tokens=tokens, steps_between_saves=between, **evidence.fields())


def row_fill(run: Run, evidence: Evidence) -> Range:
    """The share of the longest row that the rows take."""
    if run.batch.token_budget.get(None) or not run.data.varying.get(True):
        return Range.exactly(1)
    evidence.assumptions.append(f"the length is only a cap: rows are taken to fill {rates.ROW_FILL.likely:.0%} of it")
    return rates.ROW_FILL
