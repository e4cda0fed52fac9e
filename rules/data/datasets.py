"""The files that describe a dataset to a framework."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight.core.errors import closest
from preflight.core.finding import Severity
from preflight.core.fix import Fix, SetValue


@rule("error")
def yolo_dataset_invalid(run: Run) -> Findings:
    """YOLO refuses a dataset file without `train`, `val` and its classes, or whose `nc` is not the number of `names`.

    It reads the file after the model has loaded. YOLOv5 counts the names itself, so only Ultralytics minds `nc`.

    Example, bad (-) and good (+):

    ```diff birds.yaml
      train: images/train
      val: images/val
    - nc: 80
    + nc: 2
      names: [crow, gull]
    ```

    ```diff train.sh
      yolo train model=yolov8n.pt data=birds.yaml epochs=50
    ```

        preflight check train.sh --target none

    Sources:
    - Ultralytics 8.4.190, `check_det_dataset`; YOLOv5, `check_dataset`.
    """
    keys = run.keys("yolo-data")
    document, named = keys.document, run.keys(run.dialect).get("data", str)
    doubt: Severity | None = "warning" if keys.unseen else None
    for needed in (("train",), ("val", "validation"), ("names", "nc")):
        if not document.has(*needed):
            message = f"{document.source.name} has no `{needed[0]}`"
            yield Finding(message, at=[named], help=f"add `{needed[0]}` to it", severity=doubt)
    count, names = keys.get("nc", values.whole), document.find("names")
    if run.dialect != "ultralytics" or not count.known or names is None or not isinstance(names.value, list | dict):
        return
    if count.value != len(names.value):
        yield Finding(
            f"`nc` is {count}, and `names` has {len(names.value)}",
            at=[count, names.key_span],
            help=f"{count.set_to(len(names.value))}, or complete `names`",
            fix=Fix(SetValue(count, len(names.value)), safe=False),
            severity=doubt,
        )


@rule("error")
def dataset_not_registered(run: Run) -> Findings:
    """LLaMA-Factory takes a dataset by its name in `dataset_info.json`, and stops at one that is not listed there.

    The rule is silent when that file is not on this machine, or the data is tokenised already.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-0.5B
      stage: sft
      do_train: true
      finetuning_type: lora
      template: qwen
    - dataset: support_chat
    + dataset: support_chats
    ```

    ```diff data/dataset_info.json
      {"support_chats": {"file_name": "chats.json"}}
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory, `data/parser.py`: `get_dataset_list`.
    """
    registry, keys = run.keys("llamafactory-data"), run.keys("llamafactory")
    if keys.get("tokenized_path").span:
        return
    listed = registry.document.root.children
    for key in ("dataset", "eval_dataset"):
        written = keys.get(key, values.names)
        for name in written.get(()):
            if name and name not in listed:
                near = f"write `{match}`, or " if (match := closest(name, listed, 0.8)) else ""
                yield Finding(
                    f"{registry.document.source.name} does not list the dataset `{name}`",
                    at=[written],
                    help=f"{near}add an entry for it there",
                    severity="warning" if registry.unseen else None,
                )
