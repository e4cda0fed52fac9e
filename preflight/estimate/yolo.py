"""A rough range for YOLO. The loss grows with the objects in an image, which no config gives."""

from preflight.catalog.yolo import find_yolo
from preflight.core.fact import UnknownFactError
from preflight.core.run import Run
from preflight.estimate import constants
from preflight.estimate.constants import Overheads
from preflight.estimate.footprint import Footprint
from preflight.estimate.picker import Picker
from preflight.estimate.tensors import STATE
from preflight.estimate.workload import BYTES

OVER_TOKENS = "a transformer over tokens"


def yolo_footprint(run: Run, overheads: Overheads) -> Footprint:
    name = run.model.base if run.model.base.known else run.model.name
    if (model := find_yolo(name.get(""))) is None:
        is_other = run.model.transformer.origin == "assumed"  # which may be a transformer, over patches or frames
        raise UnknownFactError(OVER_TOKENS if is_other else "a transformer or a stock YOLO model")
    picker = Picker("likely", inputs=[name])
    picker.guesses.append(f"a rough range for {model.name}: the number of objects in an image moves it")
    pixels = picker.need(run.batch.micro) * picker.need(run.data.image_size) ** 2
    saved = pixels * model.saved_per_pixel * BYTES[picker.pick(run.precision.compute, "fp16", "fp16", "fp32")]
    tensors = {
        "weights": 2 * 4.0 * model.params,  # and their moving average
        "gradients": 4 * model.params,
        "optimizer": 8 * model.params,
        "activations": saved,
        "logits": 0,
        "buffers": pixels * constants.YOLO_LOSS_BYTES,
    }
    holes, state = saved * overheads.activation_holes, sum(tensors[part] for part in STATE)
    low = state + constants.LEANEST_ACTIVATIONS * saved
    high = state + constants.TRANSIENT_MARGIN * saved + holes + pixels * constants.YOLO_MOST_LOSS_BYTES
    return Footprint(tensors, "the loss", holes, low, high, picker)
