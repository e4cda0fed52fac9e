"""Ultralytics and YOLOv5."""

from preflight import Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.lazy import regex
from preflight_rules.software import cuda_cards, is_before
from preflight_rules.trainer_keys import lowered

_USUAL_RATE = 0.01
_NAN_UNDER_AMP = regex(r"\b(16[356]0|T(400|550|600|1000|1200|2000)|K40M)\b")


@rule("warning")
def yolo_lr_ignored(run: Run) -> Findings:
    """With `optimizer` at its default, auto, Ultralytics picks a learning rate of its own and discards `lr0`.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo detect train model=yolo11n.pt data=coco8.yaml lr0=0.0002
    + yolo detect train model=yolo11n.pt data=coco8.yaml lr0=0.0002 optimizer=AdamW
    ```

        preflight check train.sh --target none

    Sources:
    - Ultralytics 8.4, `engine/trainer.py`: `build_optimizer`.
    - https://github.com/ultralytics/ultralytics/issues/8400
    """
    keys = run.keys("ultralytics")
    rate, optimizer = keys.get("lr0", values.number), keys.get("optimizer", lowered, "auto")
    if optimizer.span is None and (not run.job.program.known or keys.document.has("cfg")):
        return  # the command, or the file that it names, may give the optimizer
    written = keys.document.find("optimizer")  # as a fact, auto is unknown
    if rate.get(_USUAL_RATE) != _USUAL_RATE and (written is None or lowered(written.value) == "auto"):
        yield Finding(
            f"{rate.spelling} is {rate}, but {optimizer.spelling} is auto, which ignores it",
            at=[rate, optimizer],
            help=f"{optimizer.set_to('AdamW')}, or to SGD",
        )


@rule("note")
def yolo_adam_at_sgd_rate(run: Run) -> Findings:
    """YOLO's default `lr0` of 0.01 is for SGD. Adam takes a tenth of it, and at the full rate may diverge.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo detect train model=yolo11n.pt data=coco8.yaml optimizer=AdamW
    + yolo detect train model=yolo11n.pt data=coco8.yaml optimizer=AdamW lr0=0.001
    ```

        preflight check train.sh --target none

    Sources:
    - Ultralytics, `cfg/default.yaml`, on `lr0`.
    """
    run.keys("ultralytics", "yolov5")
    name, lr = run.optim.name, run.optim.lr
    if name.get("") == "adamw" and lr.get(0) >= _USUAL_RATE:
        yield Finding(f"Adam runs at {lr}, a rate for SGD", at=[lr, name], help=lr.set_to(0.001))


@rule("error")
def yolo_batch_over_gpus(run: Run, machine: Machine) -> Findings:
    """YOLO's batch is the total over all GPUs. On several, it cannot be automatic, and may need even shares.

    YOLOv5 refuses both. Ultralytics refuses an automatic batch from 8.2.29, and before that takes 16 for it. It refuses
    uneven shares up to 8.3.200, and no longer from 8.3.210. With its version unknown, either is a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo detect train model=yolo11n.pt data=coco8.yaml device=0,1 batch=-1
    + yolo detect train model=yolo11n.pt data=coco8.yaml device=0,1 batch=32
    ```

        preflight check train.sh --target none --set packages.ultralytics=8.4.0

    Sources:
    - Ultralytics 8.0 to 8.4, `engine/trainer.py` and `utils/torch_utils.py`; YOLOv5, `train.py`.
    """
    keys, gpus = run.keys("ultralytics", "yolov5"), run.parallel.gpus
    batch = keys.get("total_batch_size batch_size batch", values.signed)
    is_distributed = run.dialect == "ultralytics" or run.parallel.processes.get(1) > 1
    if not (batch.known and is_distributed and gpus.span and gpus.value > 1):
        return
    installed, is_v5 = machine.packages.release("ultralytics"), run.dialect == "yolov5"
    is_new = not is_v5 and installed is not None and installed >= (8, 3, 210)
    is_old = installed is not None and installed <= (8, 3, 200)
    if batch.value < 1:
        message = f"{batch.spelling} asks for an automatic batch, which does not work on {gpus} GPUs"
        yield Finding(
            message,
            at=[batch, gpus],
            help=batch.set_to(8 * gpus.value),
            severity=None if is_v5 or (installed or ()) >= (8, 2, 29) else "warning",
        )
    elif not is_new and batch.value % gpus.value:
        fitting = max(1, int(batch.value) // gpus.value) * gpus.value
        message = f"{int(batch.value)} images do not divide among {gpus} GPUs"
        yield Finding(
            message, at=[batch, gpus], help=batch.set_to(fitting), severity=None if is_v5 or is_old else "warning"
        )


@rule("warning")
def yolo_amp_gives_nan(run: Run, machine: Machine) -> Findings:
    """On GTX 16 cards and the small Quadro T cards, YOLO's mixed precision has given NaN losses and a mAP of zero.

    It is on by default. Releases of Ultralytics after 8.3.40 switch it off on those cards themselves.

    Example, bad (-) and good (+):

    ```diff train.sh
    - yolo detect train model=yolo11n.pt data=coco8.yaml
    + yolo detect train model=yolo11n.pt data=coco8.yaml amp=False
    ```

        preflight check train.sh --target 'GTX 1660 6GB' --set packages.ultralytics=8.3.40

    Sources:
    - Ultralytics 8.3.40 and 8.3.44, `check_amp` in `utils/checks.py`.
    """
    amp = run.keys("ultralytics").get("amp", values.flag, True)
    if not is_before(machine, "ultralytics", 8, 3, 41) or not amp.value:
        return
    if card := next((card for card in cuda_cards(run, machine) if _NAN_UNDER_AMP.search(card.name.upper())), None):
        yield Finding(
            f"mixed precision may give NaN on the {card.name}",
            at=[amp, card.span, machine.packages.get("ultralytics")],
            help=f"{amp.set_to(False)}, or upgrade ultralytics",
        )
