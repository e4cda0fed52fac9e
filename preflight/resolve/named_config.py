"""A Hugging Face config that a run names by itself, as one does that trains from scratch."""

from preflight.core.fact import Fact
from preflight.core.keys import node_fact
from preflight.core.run import Run
from preflight.core.values import text
from preflight.launch.job import Job
from preflight.resolve.model_config import ModelConfig, read_config_file, read_model_config
from preflight.resolve.model_folders import model_folders


def named_config(run: Run, job: Job, names: str) -> tuple[Fact[str], ModelConfig] | None:
    """The key, and the language model's shape that it leads to."""
    for path, node in run.keys(run.dialect).document.named(names):
        name = node_fact(".".join(path), node, text)
        if not name.known or path[:-1] not in ((), ("model",)):  # in another section it is another model's
            continue
        if name.value.endswith(".json"):
            file = job.files.folder.locate(name.value, node.span)
            config = read_config_file(file) if file else None
        else:
            config = next(filter(None, map(read_model_config, model_folders(name.value, node.span, job))), None)
        if config and "model.vocab" in config.facts:
            return name, config
        if not run.model.name.known:
            run.model.params = Fact.unknown(
                reason=f"the model `{name}` was not found or gives no language model's shape, so its memory is not "
                "checked: --set model.params=COUNT settles it"
            )
    return None
