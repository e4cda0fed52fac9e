"""verl, whose keys arrive as a home-grown trainer's."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight_rules.trainer_keys import lowered

_ACTOR = "actor_rollout_ref.actor"


@rule("error")
def verl_batch_mismatch(run: Run) -> Findings:
    """verl shares a rollout's responses evenly among its GPUs, and needs its prompts to fill a mini-batch.

    Example, bad (-) and good (+):

    ```diff train.sh
      python -m verl.trainer.main_ppo data.train_batch_size=128 \\
        actor_rollout_ref.model.path=Qwen/Qwen2.5-0.5B actor_rollout_ref.actor.optim.lr=1e-6 \\
        actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4 trainer.total_epochs=1 \\
    -   actor_rollout_ref.actor.ppo_mini_batch_size=256
    +   actor_rollout_ref.actor.ppo_mini_batch_size=64
    ```

        preflight check train.sh --target none

    Sources:
    - verl, `utils/config.py` and `workers/config/actor.py`.
    """
    keys = run.keys("generic")
    dynamic = keys.get(f"{_ACTOR}.use_dynamic_bsz", values.flag)
    if run.job.program.get("") != "verl.trainer.main_ppo" or (dynamic.span and dynamic.get(True)):
        return
    prompts = keys.get("data.train_batch_size", values.count)
    mini = keys.get(f"{_ACTOR}.ppo_mini_batch_size", values.count)
    if mini.get(0) > prompts.value:
        message = f"a mini-batch of {mini} is larger than the rollout's {prompts} prompts"
        yield Finding(message, at=[mini, prompts], help=mini.set_to(prompts.value))
    if keys.document.has(f"{_ACTOR}.megatron") or keys.get(f"{_ACTOR}.strategy", lowered).get("") == "megatron":
        return
    each, gpus, nodes = (
        keys.get(key, values.count)
        for key in ("actor_rollout_ref.rollout.n", "trainer.n_gpus_per_node", "trainer.nnodes")
    )
    if each.known and gpus.known and (responses := prompts.value * each.value) % (world := gpus.value * nodes.get(1)):
        message = f"{responses} responses do not divide among {world} GPUs"
        yield Finding(
            message, at=[prompts, each, gpus, nodes], help=prompts.set_to(max(1, prompts.value // world) * world)
        )
