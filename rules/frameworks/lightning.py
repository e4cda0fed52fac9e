"""Lightning."""

from preflight import Findings, Run, rule
from preflight_rules.conflicts import Conflict, Setting, conflicts, on

_CLIPS = on("trainer.gradient_clip_val")
_CLIPPING = (
    Conflict(
        (
            _CLIPS,
            Setting(
                "trainer.strategy.class_path trainer.strategy._target_ trainer.strategy",
                r"fsdp(_cpu_offload)?|(lightning|pytorch_lightning)\.[\w.]*\.fsdpstrategy",
            ),
            Setting("trainer.gradient_clip_algorithm", "norm", "norm"),
        ),
        "Lightning cannot clip gradients by norm under FSDP",
        "set `trainer.gradient_clip_algorithm` to value, or clip in the module's `configure_gradient_clipping`",
    ),
    Conflict(
        (_CLIPS, on("optimizer.init_args.fused"), Setting("trainer.precision", "16(-mixed)?")),
        "Lightning cannot clip gradients for a fused optimizer in fp16",
        "set `optimizer.init_args.fused` to false",
    ),
)


@rule("warning")
def lightning_cannot_clip(run: Run) -> Findings:
    """Lightning raises at the first optimizer step when it cannot clip, unless the module does its own clipping.

    Example, bad (-) and good (+):

    ```diff fit.yaml
      seed_everything: 1
      model:
        class_path: project.Model
      trainer:
        strategy: fsdp
        gradient_clip_val: 1.0
    +   gradient_clip_algorithm: value
    ```

        preflight check fit.yaml --target none

    Sources:
    - Lightning 2.6, `pytorch/plugins/precision/fsdp.py` and `amp.py`.
    """
    yield from conflicts(run.keys("lightning"), _CLIPPING)
