"""A dry run's measurements, for people."""

from click import style

from preflight.core.trial import Trial
from preflight.core.units import plural, show_count, show_size
from preflight.report.table import table


def trial_text(trial: Trial) -> str:
    if trial.outcome == "refused":
        return style("The dry run was not started.", bold=True)
    finite = f"NaN or infinite in {trial.not_finite}" if trial.not_finite else "all finite"
    new_shape = trial.new_shape_seconds
    rows = {
        "parameters": trial.parameters and show_count(trial.parameters),
        "batch shapes": ", ".join(f"{rows} x {length}" for rows, length in trial.shapes),
        "attention": trial.attention_kernel,
        "forward, backward, step": trial.step_seconds and f"{trial.step_seconds:.3f} s",
        "a new shape costs": new_shape is not None and f"{new_shape:.3f} s more, once",
        "peak device memory": trial.peak_device_bytes and show_size(trial.peak_device_bytes),
        "peak host memory": trial.peak_host_bytes and show_size(trial.peak_host_bytes),
        "values": trial.steps and finite,
    }
    ending = "" if trial.outcome == "completed" else f", then {trial.outcome.replace('-', ' ')}"
    heading = style(f"Dry run of a stand-in on {trial.device}: {plural(trial.steps, 'step')}{ending}", bold=True)
    measured = [(name, str(value)) for name, value in rows.items() if value]
    return "\n".join([heading, *table([*measured, *(("unlike the run", text) for text in trial.differences)])])
