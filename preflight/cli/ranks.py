"""`dry-run` and `run` where a launcher has started them once a rank: rank 0 reports, and all follow its verdict.

Only the stand-in runs here. The real command would use up the rendezvous that the job is about to need.
"""

import os
from collections.abc import Callable
from functools import partial

import click

from preflight.cli.output import CANNOT, GO, STOPPED, launch_decision, say, say_dry_run, say_report, way_past
from preflight.core.trial import Trial
from preflight.dryrun.planning import CannotDryRunError, Limits
from preflight.dryrun.ranks.seat import find_seat
from preflight.engine.gate import Gate
from preflight.engine.result import Report
from preflight.report.ranks import ranks_text
from preflight.report.safe_text import printable
from preflight.report.trial import trial_text

# Given the trial, if there was one, and whether to print the report, it returns the exit code.
Conclude = Callable[[Trial | None, bool], int]


def dry_run_as_rank(gate: Gate, limits: Limits, *, strict: bool | None, output: str, verbose: bool) -> int | None:
    """The exit code, or None if this process is not one rank of several."""
    report = gate.report

    def conclude(trial: Trial | None, speaks: bool) -> int:
        if trial is None:
            say_report(report, verbose=verbose, err=True)
            return STOPPED if report.failed() else CANNOT
        if speaks:
            say_dry_run(report, trial, output, gate.options, verbose=verbose, measurements=_measurements(trial))
        return _verdict(trial, report, strict)

    return _as_rank(gate, limits, conclude, ready=not report.failed())


def run_as_rank(gate: Gate, limits: Limits, *, strict: bool, force: bool, verbose: bool) -> int | None:
    """GO if all the ranks are to launch, or None if this process is not one of several."""
    report, has_spoken = gate.report, False

    def conclude(trial: Trial | None, speaks: bool) -> int:
        nonlocal has_spoken
        has_spoken, stopped = speaks, report.failed(strict=strict) and not force
        advice = partial(way_past, stopped=stopped, strict=strict)
        if speaks:
            say_report(report, verbose=verbose, err=True, before_summary=_measurements(trial), way_past=advice)
        if speaks and stopped:
            say(launch_decision(report, failed=True, stopped=True), err=True)
        return STOPPED if stopped else GO

    code = _as_rank(gate, limits, conclude, ready=not report.failed(strict=strict))
    if has_spoken and code == GO:  # only now, as a SIGTERM may have come between
        say(launch_decision(report, failed=report.failed(strict=strict), stopped=False), err=True)
    return code


def _as_rank(gate: Gate, limits: Limits, conclude: Conclude, *, ready: bool) -> int | None:
    try:
        seat = find_seat(os.environ)
        here = gate.for_one_rank() if seat else None
        if seat is None or here is None:
            return None
        from preflight.engine.ranks import RankGate  # psutil is slow to import

        if limits.try_save:
            gate.report.notices.append("no save was tried: started once a rank, the dry run is of a stand-in")

        def progress(text: str) -> None:
            if seat.leads:
                say(click.style(f"dry run: {printable(text)}", dim=True), err=True)

        def conclude_here(trial: Trial) -> int:
            """Other ranks get here only without rank 0. Then rank 1 reports, and the rest say a line each."""
            if seat.rank > 1 and trial.ranks:
                say(printable(f"preflight: rank {seat.rank} has no word from rank 0: {trial.ranks.fault}"), err=True)
            return conclude(trial, seat.rank <= 1)

        return RankGate(*here, gate.report, seat, limits).run(progress, conclude_here, ready=ready)
    except CannotDryRunError as error:
        gate.report.notices.append(f"no dry run: {error}")
        return conclude(None, True)


def _verdict(trial: Trial, report: Report, strict: bool | None) -> int:
    ranks = trial.ranks
    if report.failed(strict=strict) or ranks is None or not ranks.worked_together:
        return STOPPED
    outcomes = {member.outcome for member in ranks.members}
    if outcomes - {"completed", "skipped"} or any(member.not_finite for member in ranks.members):
        return STOPPED
    return CANNOT if "skipped" in outcomes else GO  # no stand-in could be built


def _measurements(trial: Trial | None) -> str:
    if trial is None:
        return ""
    own = trial_text(trial) if trial.outcome != "skipped" else ""
    return "\n\n".join(filter(None, [own, ranks_text(trial.ranks) if trial.ranks else ""]))
