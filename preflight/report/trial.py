"""A dry run's measurements, for people."""

from preflight.core.trial import Save, Trial
from preflight.core.units import plural, show_count, show_size
from preflight.report.safe_text import printable
from preflight.report.style import style
from preflight.report.table import table

_MOST_SHAPES = 4
_MOST_PATHS = 3


def trial_text(trial: Trial) -> str:
    if trial.outcome == "refused":
        return style("The dry run was not started.", bold=True)
    finite = f"NaN or infinite in {trial.not_finite}" if trial.not_finite else "all finite"
    new_shape, wait, is_command = trial.new_shape_seconds, trial.data_wait_seconds, trial.subject == "command"
    estimate = f" (estimated: {show_size(trial.estimated_bytes)})" if trial.estimated_bytes else ""
    device_peak, host_peak = trial.peak_device_bytes, trial.peak_host_bytes
    rows = {
        "processes": (trial.processes or 0) > 1 and trial.processes,
        "trained parameters" if is_command else "parameters": trial.parameters and show_count(trial.parameters),
        "batch shapes": _some([f"{rows} x {length}" for rows, length in trial.shapes], _MOST_SHAPES),
        "attention": trial.attention_kernel,
        "forward, backward, step": trial.step_seconds and f"{trial.step_seconds:.3f} s",
        "waiting for data": is_command and trial.steps and ("not seen" if wait is None else f"{wait:.3f} s of that"),
        "a new shape costs": new_shape is not None and f"{new_shape:.3f} s more, once",
        "peak device memory": device_peak and show_size(device_peak) + estimate,
        "peak host memory": host_peak and show_size(host_peak) + estimate * (trial.device == "cpu"),
        "first loss": trial.initial_loss is not None and f"{trial.initial_loss:,.2f}",
        "values": (trial.steps or trial.not_finite) and finite,
        "skipped by the scaler": trial.skipped_steps and plural(trial.skipped_steps, "step"),
        "save": trial.save and _save_text(trial.save),
        "stopped": trial.outcome == "stopped" and trial.detail,
        "guards": trial.guards and f"{', '.join(trial.guards)} (not a sandbox)",
        "written to a copy": _some(list(trial.diverted), _MOST_PATHS),
        "left behind": trial.left_behind and f"{', '.join(trial.left_behind)}: new, with files of unknown origin",
    }
    ending = "" if trial.outcome == "completed" else f", then {trial.outcome.replace('-', ' ')}"
    subject = ("the command" if is_command else "a stand-in") + f" on {trial.device}" * (trial.device != "unknown")
    lines = [style(f"Dry run of {subject}: {plural(trial.steps, 'step')}{ending}", bold=True)]
    measured = [(name, str(value)) for name, value in rows.items() if value]
    lines += table([*measured, *(("unlike the run", text) for text in trial.differences)])
    if trial.output and not trial.passed:
        lines += [style("The end of its output:", bold=True), *(printable(f"  | {line}") for line in trial.output)]
    return "\n".join(lines)


def _some(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def _save_text(save: Save) -> str:
    if save.bytes is None:
        return "failed"
    return f"{show_size(save.bytes)}, written in {save.seconds:.2f} s and read back in {save.load_seconds:.2f} s"
