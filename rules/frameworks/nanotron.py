"""nanotron."""

from preflight import Finding, Findings, Run, rule


@rule("error")
def nanotron_stages_refused(run: Run) -> Findings:
    """nanotron counts steps from 1. It needs a data stage that starts there, and refuses two of one name or start.

    Example, bad (-) and good (+):

    ```diff config.yaml
      parallelism: {dp: 1, tp: 1, pp: 1}
      tokens: {micro_batch_size: 2, batch_accumulation_per_replica: 1}
      data_stages:
        - name: stable
    -     start_training_step: 0
    +     start_training_step: 1
    ```

        preflight check config.yaml --target none

    Sources:
    - nanotron, `config/config.py`; https://github.com/huggingface/nanotron/issues/121
    """
    listed = run.keys("nanotron").document.find("data_stages")
    stages = listed.value if listed and isinstance(listed.value, list) else []
    starts = [start for stage in stages if (start := stage.at("start_training_step")) and isinstance(start.value, int)]
    if starts and len(starts) == len(stages) and all(start.value != 1 for start in starts):
        yield Finding("no data stage starts at step 1", at=[starts[0].span], help="start the first stage at 1")
    for key in ("name", "start_training_step"):
        seen = set()
        for node in filter(None, (stage.at(key) for stage in stages)):
            if isinstance(node.value, str | int):
                if node.value in seen:
                    yield Finding(f"two data stages have this `{key}`", at=[node.span], help="give each its own")
                seen.add(node.value)
