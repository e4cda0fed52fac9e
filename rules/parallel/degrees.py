"""Degrees of parallelism, against the GPUs and against the model that they cut up."""

import math

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight_rules.model.shape import has_key, has_megatron_shape

# These split heads evenly or not at all. Elsewhere, as in DeepSpeed's AutoTP or JAX, the code may cope.
_EVEN_SPLITTERS = ("torchtitan", "torchtune", "nanotron", "axolotl")
_SHARED_CLUSTER = r"^colocated$"  # NeMo RL may keep some of the nodes for generation
_UNEVEN_STAGES = r"(first|last)_pipeline|pipeline.*(layout|split)|partition|standalone_emb|hybrid|layer_list"


def _splits(degree: Fact[int]) -> bool:
    return degree.get(1) > 1


def _is_strict(run: Run, degree: Fact[int]) -> bool:
    return run.dialect in _EVEN_SPLITTERS or "_model_parallel_size" in (degree.key or "").replace("-", "_")


def _may_be_lowered(run: Run, machine: Machine) -> bool:
    """Megatron-LM once lowered a pipeline's degree to the GPUs that there were, and its forks still do."""
    parallel = run.parallel
    tensor, world = parallel.tensor.get(1), parallel.gpus.get(0)
    is_old_enough = run.dialect == "generic" and not machine.packages.release("megatron-core")
    return is_old_enough and 0 < world < tensor * parallel.pipeline.get(1) and world % tensor == 0


def _divisors(count: int) -> str:
    return ", ".join(str(each) for each in range(1, min(count, 64) + 1) if count % each == 0)


@rule("error")
def degrees_do_not_fit_gpus(run: Run, machine: Machine) -> Findings:
    """Each degree of parallelism takes GPUs of its own, so their product must be the number of processes.

    Where data parallelism takes what is left, the product of the others must divide that number. With no launcher
    the degrees are held against the target, which is a warning unless its machine file states the nodes. So is a
    pipeline that is too long for Megatron-LM of an unknown version, since older ones shorten it without a word.

    Example, bad (-) and good (+):

    ```diff train.sh
      torchrun --nproc_per_node 8 pretrain_gpt.py --micro-batch-size 1 --lr 3e-4 --train-iters 1000 \\
        --tensor-model-parallel-size 2 \\
    -   --pipeline-model-parallel-size 3
    +   --pipeline-model-parallel-size 2
    ```

        preflight check train.sh --target none

    Sources:
    - torchtitan, `distributed/parallel_dims.py`; nanotron, `parallel/context.py`.
    - Megatron-LM, `training/arguments.py`: `validate_args`.
    """
    parallel = run.parallel
    data = parallel.data if parallel.data.known else parallel.replicate
    degrees = [each for each in (data, parallel.tensor, parallel.pipeline, parallel.context) if _splits(each)]
    if not degrees and not parallel.data.known:
        return
    if run.dialect == "generic" and has_key(run.keys("generic"), _SHARED_CLUSTER):
        return
    needed = math.prod(each.value for each in degrees)
    product = " x ".join(f"{each.spelling} {each}" for each in degrees) or "every degree 1"
    degrees = sorted(degrees, key=lambda each: each is data) or [data]
    if parallel.processes.known:
        world = parallel.processes.value * parallel.nodes.value
        # nanotron once counted expert parallelism as a factor too.
        exact = (needed, needed * parallel.expert.get(1) if run.dialect == "nanotron" else needed)
        fits = world in exact if parallel.data.known else world % needed == 0
        is_certain = run.dialect != "generic" or (_is_strict(run, degrees[0]) and not _may_be_lowered(run, machine))
        if not fits:
            yield Finding(
                f"{product} takes {'' if parallel.data.known else 'a multiple of '}{needed} GPUs, "
                f"and the job starts {world} processes",
                at=[*degrees, parallel.processes, parallel.nodes],
                help=f"choose degrees whose product {'is' if parallel.data.known else 'divides'} {world}",
                severity=None if is_certain else "warning",
            )
    elif not (parallel.processes.span or machine.local or run.job.nodes.known) and len(machine.gpus.get(())) > 0:
        world = len(machine.gpus.value) * max(machine.nodes.get(1), parallel.nodes.get(1))
        if needed > world:
            yield Finding(
                f"{product} takes {needed} GPUs, and the target has {world}",
                at=degrees,
                help=f"choose degrees whose product divides {world}",
                severity=None if machine.nodes.origin == "written" else "warning",
            )


@rule("error")
def degree_does_not_divide_heads(run: Run) -> Findings:
    """Tensor parallelism gives each GPU whole heads, so its degree must divide the heads and the key and value heads.

    It often shows as a reshape error in the first forward pass. Ulysses sequence parallelism splits heads too.
    Recent Megatron-LM and verl copy key and value heads when the degree is a multiple of them.

    Example, bad (-) and good (+):

    ```diff train.toml
      [model]
      name = "llama3"
      flavor = "8B"
      [parallelism]
    - tensor_parallel_degree = 16
    + tensor_parallel_degree = 8
    ```

        preflight check train.toml --target none

    Sources:
    - https://github.com/pytorch/torchtitan/issues/932
    - nanotron, `models/llama.py`; Megatron-LM, `core/transformer/transformer_config.py`.
    - verl, `models/transformers/monkey_patch.py`.
    """
    model, parallel = run.model, run.parallel
    is_ulysses = "ulysses" in (parallel.context.key or "")
    for degree in filter(_splits, (parallel.tensor, parallel.context) if is_ulysses else (parallel.tensor,)):
        heads, shared = model.heads.value, model.kv_heads.get(model.heads.value)
        is_copied = run.dialect not in _EVEN_SPLITTERS and degree.value % shared == 0
        if heads % degree.value:
            uneven, what = model.heads, "heads"
        elif shared % degree.value and not is_copied:
            uneven, what = model.kv_heads, "key and value heads"
        else:
            continue
        yield Finding(
            f"{uneven} {what} do not divide among {degree} GPUs",
            at=[degree, uneven],
            help=f"set {degree.spelling} to one of {_divisors(math.gcd(heads, shared))}",
            severity=None if degree.name == "parallel.context" or _is_strict(run, degree) else "warning",
        )


@rule("error")
def degree_does_not_divide_layers(run: Run, machine: Machine) -> Findings:
    """Megatron-LM gives each pipeline stage as many layers as the next, and no pipeline can have empty stages.

    Example, bad (-) and good (+):

    ```diff train.sh
      python pretrain_gpt.py --micro-batch-size 1 --lr 3e-4 --train-iters 1000 \\
        --num-layers 30 --hidden-size 1024 --num-attention-heads 16 \\
    -   --pipeline-model-parallel-size 4
    +   --pipeline-model-parallel-size 2
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `training/arguments.py`; torchtitan, `distributed/pipeline_parallel.py`.
    """
    stages, layers = run.parallel.pipeline, run.model.layers
    if not _splits(stages) or run.model.decoder_layers.get(0) > 0:
        return
    must_be_even = has_megatron_shape(run) and not has_key(run.keys("generic"), _UNEVEN_STAGES)
    # The embedding and the head may each have a stage.
    if stages.value > layers.value + 2 or (must_be_even and layers.value % stages.value):
        yield Finding(
            f"{layers} layers do not divide into {stages} stages",
            at=[stages, layers],
            help=f"set {stages.spelling} to one of {_divisors(layers.value)}",
            severity="warning" if _may_be_lowered(run, machine) else None,
        )


@rule("error")
def degree_does_not_divide_experts(run: Run) -> Findings:
    """Expert parallelism gives each GPU the same number of experts, so its degree must divide them.

    Example, bad (-) and good (+):

    ```diff train.sh
      python pretrain_gpt.py --micro-batch-size 1 --lr 3e-4 --train-iters 1000 --num-experts 8 \\
    -   --expert-model-parallel-size 16
    +   --expert-model-parallel-size 8
    ```

        preflight check train.sh --target none

    Sources:
    - Megatron-LM, `training/arguments.py` and `core/transformer/moe/moe_layer.py`.
    """
    degree, experts = run.parallel.expert, run.model.experts
    if _splits(degree) and experts.value > 1 and experts.value % degree.value:
        yield Finding(
            f"{experts} experts do not divide among {degree} GPUs",
            at=[degree, experts],
            help=f"set {degree.spelling} to one of {_divisors(experts.value)}",
            severity=None if _is_strict(run, degree) else "warning",
        )


@rule("error")
def degree_does_not_divide_length(run: Run, machine: Machine) -> Findings:
    """Context parallelism cuts each sequence into two equal pieces for every GPU, so the length must divide.

    From 0.2, torchtitan asks that tensor parallelism divide what is left.

    Example, bad (-) and good (+):

    ```diff train.toml
      [model]
      name = "llama3"
      flavor = "8B"
      [training]
    - seq_len = 8200
    + seq_len = 8192
      [parallelism]
      context_parallel_degree = 8
    ```

        preflight check train.toml --target none

    Sources:
    - torchtitan, `distributed/parallel_dims.py`: `seq_len_divisor`; Megatron-LM, `training/arguments.py`.
    """
    tensor, context, length = run.parallel.tensor, run.parallel.context, run.data.seq_len
    is_titan = run.dialect == "torchtitan"
    if not ((is_titan and _splits(tensor)) or ((is_titan or has_megatron_shape(run)) and _splits(context))):
        return
    pieces = 2 * context.value * (tensor.value if is_titan else 1)
    if length.value % pieces:
        is_certain = (
            (_splits(context) and length.value % (2 * context.value))
            or (is_titan and length.value % tensor.value)
            or (machine.packages.release("torchtitan") or (0,)) >= (0, 2, 2)
        )
        yield Finding(
            f"{length} tokens do not divide into {pieces} pieces",
            at=[length, context, tensor],
            help=length.set_to(max(pieces, length.value // pieces * pieces)),
            severity=None if is_certain else "warning",
        )
