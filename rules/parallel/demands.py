"""What a framework asks of a run that splits its model, and of the engine that generates for it."""

from preflight import Finding, Findings, Run, rule
from preflight.core import values
from preflight_rules.conflicts import ABOVE_ONE, Conflict, Setting, conflicts, off, on

_TITAN_DDP = (
    Setting("parallelism.data_parallel_shard_degree", "1"),
    Setting("parallelism.data_parallel_replicate_degree", ABOVE_ONE),
    Setting("parallelism.context_parallel_degree", "1", "1"),
    Setting("model.name", "llama3"),
)
_DEMANDS = {
    "axolotl": (
        Conflict(
            (
                Setting("micro_batch_size", ABOVE_ONE),
                Setting("context_parallel_size", ABOVE_ONE),
                on("sample_packing"),
            ),
            "ring attention over packed rows takes one row at a time",
            "set `micro_batch_size` to 1",
        ),
    ),
    "torchtune": (
        Conflict(
            (Setting("tensor_parallel_dim", ABOVE_ONE), off("tensor_parallel_plan")),
            "tensor parallelism is on, but nothing says how to split the layers",
            "add `tensor_parallel_plan`",
        ),
    ),
    "torchtitan": tuple(
        Conflict(
            (*_TITAN_DDP, Setting(f"parallelism.{kind}_parallel_degree", ABOVE_ONE)),
            f"replicas that are not sharded cannot be combined with {kind} parallelism",
            "move the replicas to `parallelism.data_parallel_shard_degree`",
        )
        for kind in ("tensor", "pipeline")
    ),
}
_ROLLOUT_DEGREE = "vllm_tensor_parallel_size actor_rollout_ref.rollout.tensor_model_parallel_size"


@rule("error")
def parallelism_conflict(run: Run) -> Findings:
    """The framework refuses this kind of parallelism with these settings, most often after the model is built.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: Qwen/Qwen2.5-7B
      context_parallel_size: 2
      sample_packing: true
    - micro_batch_size: 2
    + micro_batch_size: 1
    ```

        preflight check axolotl.yml --target none

    Sources:
    - Axolotl, `utils/schemas/validation.py`: `check_context_parallel_size`.
    - torchtune, `recipes/full_finetune_distributed.py`; torchtitan, `models/llama3/infra/parallelize.py`.
    """
    yield from conflicts(run.keys(*_DEMANDS), _DEMANDS[run.dialect])


@rule("error")
def nanotron_device_connections(run: Run) -> Findings:
    """nanotron's tensor parallelism relies on kernels starting in order, and asserts CUDA_DEVICE_MAX_CONNECTIONS=1.

    Where the script does not set the variable at all this is a warning, since the shell that starts it may.

    Example, bad (-) and good (+):

    ```diff train.sh
    - export CUDA_DEVICE_MAX_CONNECTIONS=8
    + export CUDA_DEVICE_MAX_CONNECTIONS=1
      torchrun --nproc_per_node 2 run_train.py --config-file config.yaml
    ```

    ```diff config.yaml
      parallelism: {dp: 1, tp: 2, pp: 1}
      tokens: {micro_batch_size: 2, batch_accumulation_per_replica: 1}
    ```

        preflight check train.sh --target none

    Sources:
    - nanotron, `parallel/tensor_parallel/nn.py`.
    """
    tensor, variable = run.parallel.tensor, run.env.get("CUDA_DEVICE_MAX_CONNECTIONS")
    if run.dialect == "nanotron" and tensor.get(1) > 1 and run.job.launcher.known and variable.value != "1":
        yield Finding(
            "tensor parallelism needs CUDA_DEVICE_MAX_CONNECTIONS=1",
            at=[variable, tensor, run.job.launcher],
            help="export CUDA_DEVICE_MAX_CONNECTIONS=1",
            severity=None if variable.span else "warning",
        )


@rule("error")
def rollout_degree_does_not_divide(run: Run) -> Findings:
    """vLLM splits the model's heads evenly, and its groups of GPUs must share out the run's evenly too.

    Example, bad (-) and good (+):

    ```diff grpo.yaml
      model_name_or_path: Qwen/Qwen2.5-7B-Instruct
      learning_rate: 1.0e-6
      use_vllm: true
      vllm_mode: colocate
    - vllm_tensor_parallel_size: 8
    + vllm_tensor_parallel_size: 4
    ```

        preflight check grpo.yaml --target none

    Sources:
    - https://github.com/THU-KEG/AdaptThink/issues/1
    - TRL, `generation/vllm_generation.py`; verl, `workers/engine_workers.py`.
    """
    keys, parallel = run.keys("hf", "generic"), run.parallel
    degree = keys.get(_ROLLOUT_DEGREE, values.count)
    if degree.get(1) == 1 or keys.get("vllm_mode", str).get("") == "server":
        return
    if not keys.get("use_vllm", values.flag).get(True):
        return
    heads = run.model.heads
    if heads.known and heads.value % degree.value:
        yield Finding(
            f"{heads} heads do not divide among {degree} GPUs",
            at=[degree, heads],
            help=f"set {degree.spelling} to a divisor of {heads}",
        )
    # Elsewhere, the engines may have GPUs of their own.
    shares_gpus = keys.get("vllm_mode", str).get("") == "colocate" or keys.document.has("algorithm.adv_estimator")
    has_own_pool = keys.document.has("rollout.nnodes", "rollout.n_gpus_per_node")
    if shares_gpus and not has_own_pool and parallel.processes.known and parallel.gpus.value % degree.value:
        yield Finding(
            f"groups of {degree} do not divide the run's {parallel.gpus} GPUs",
            at=[degree, parallel.processes],
            help=f"set {degree.spelling} to a divisor of {parallel.gpus}",
        )
