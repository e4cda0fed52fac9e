"""Quantised weights, and what cannot be done with them."""

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight_rules.model.loading import is_stock_program, loader_keys
from preflight_rules.software import is_before

# Stored as integers. FP8 and MXFP4 checkpoints can be dequantised for training.
_PACKED = ("gptq", "awq", "aqlm")
_OTHER_ADAPTERS = "adapter adapter_name_or_path lora_model_dir peft_type peft_config pre_seq_len"


def _is_packed(run: Run) -> bool:
    return run.model.prequantized.get(None) in _PACKED


def _is_quantized_on_loading(run: Run) -> bool:
    bits = run.model.quantized_bits
    return bits.origin == "written" and bool(bits.value)


@rule("error")
def quantized_without_adapter(run: Run) -> Findings:
    """Quantised weights take no gradients, so without an adapter there is nothing to train and the Trainer raises.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: Qwen/Qwen2.5-7B
      load_in_4bit: true
    + adapter: qlora
    + lora_r: 16
      sequence_len: 1024
      micro_batch_size: 1
    ```

        preflight check axolotl.yml --target none

    Sources:
    - transformers, `trainer_utils.py`: `validate_quantization_for_training`.
    - Axolotl, `utils/schemas/peft.py`; LLaMA-Factory, `model/adapter.py`.
    """
    keys, model, rank = run.keys("hf", "axolotl", "llamafactory"), run.model, run.lora.rank
    is_stored = model.prequantized.get(None) in (*_PACKED, "bnb")
    if not (is_stored or _is_quantized_on_loading(run)) or rank.value or keys.get(_OTHER_ADAPTERS).get(None):
        return
    if keys.get("finetuning_type tuner_type train_type", str).get("full") not in ("full", "freeze"):
        return
    on_loading = _is_quantized_on_loading(run)
    yield Finding(
        "the weights are quantised, and no adapter is trained",
        at=[model.quantized_bits if on_loading else model.name, rank],
        help=f"train LoRA through {rank.spelling}, or "
        + (f"remove {model.quantized_bits.spelling}" if on_loading else "start from the unquantised model"),
        severity=None if is_stock_program(run) or rank.span or not run.job.program.known else "warning",
    )


@rule("error")
def quantized_twice(run: Run) -> Findings:
    """The weights can be loaded in one quantised form only, and the loader raises when it is given two.

    LLaMA-Factory and Axolotl keep a checkpoint's own quantisation and drop the other, so there it is a note.

    Example, bad (-) and good (+):

    ```diff sft.yaml
    - model_name_or_path: Qwen/Qwen2.5-7B-Instruct-AWQ
    + model_name_or_path: Qwen/Qwen2.5-7B-Instruct
      load_in_4bit: true
      use_peft: true
      learning_rate: 2.0e-4
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `quantizers/auto.py`: `merge_quantization_configs`.
    - TRL, `trainer/model_config.py`; Axolotl, `utils/schemas/peft.py`.
    """
    keys, bits = loader_keys(run), run.model.quantized_bits
    four, eight = (keys.get(f"load_in_{width}bit", values.flag) for width in (4, 8))
    if four.get(False) and eight.get(False):
        yield Finding(
            "the weights are to be loaded in both 4 and 8 bits",
            at=[eight, four],
            help=eight.set_to(False),
            severity="warning" if run.dialect == "generic" else None,
        )
        return
    # Another key, such as Qwen's `q_lora`, may be the way to say that the checkpoint is quantised.
    quantizes = four.get(False) or eight.get(False) or run.dialect == "llamafactory"
    if quantizes and _is_quantized_on_loading(run) and _is_packed(run):
        yield Finding(
            f"{run.model.name} is already quantised with {run.model.prequantized}",
            at=[bits, run.model.name],
            help=f"remove {bits.spelling}, or start from the unquantised model",
            severity="note" if run.dialect in ("axolotl", "llamafactory") else None,
        )


@rule("error")
def quantized_cannot_be_sharded(run: Run, machine: Machine) -> Findings:
    """ZeRO-3 and FSDP cut up floating-point weights, and these are stored as integers.

    That holds for GPTQ, AWQ, AQLM, HQQ, EETQ and 8-bit bitsandbytes. Only 4-bit bitsandbytes can be sharded, from
    transformers 4.39. LLaMA-Factory refuses the rest. With 8 bits and transformers 4.47 or later, FSDP 1 raises "Cannot
    flatten integer dtype tensors". Otherwise it is a warning: the weights may load whole on each GPU. Axolotl
    shards 8 bits under FSDP 2.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B-Instruct-AWQ
      finetuning_type: lora
      do_train: true
    - deepspeed: {zero_optimization: {stage: 3}}
    + deepspeed: {zero_optimization: {stage: 2}}
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory, `model/model_utils/quantization.py`.
    - https://github.com/axolotl-ai-cloud/axolotl/issues/2250
    - https://github.com/axolotl-ai-cloud/axolotl/issues/1240; transformers 4.38 and 4.39, `modeling_utils.py`.
    """
    keys, model, parallel = loader_keys(run), run.model, run.parallel
    is_zero = parallel.zero_stage.get(0) == 3
    if not (is_zero or parallel.fsdp.get(False)):
        return
    method = keys.get("quantization_method", str)
    cause: Fact[object]
    if _is_packed(run) or (run.dialect == "llamafactory" and model.prequantized.get(None) == "bnb"):
        cause, form = model.name, model.prequantized.value
    elif _is_quantized_on_loading(run) and method.get("") in ("hqq", "eetq"):
        cause, form = method, method.value
    elif _is_quantized_on_loading(run) and model.quantized_bits.value == 8:
        cause, form = model.quantized_bits, "8-bit"
    elif is_zero and _is_quantized_on_loading(run) and is_before(machine, "transformers", 4, 39):
        transformers = machine.packages.get("transformers")
        # accelerate's `zero3_init_flag`, or a script, can keep the loading out of ZeRO's hands.
        loads_sharded = is_stock_program(run) and keys.document.has("deepspeed")
        yield Finding(
            f"transformers {transformers} cannot load 4-bit weights under ZeRO-3",
            at=[model.quantized_bits, parallel.zero_stage, transformers],
            help=f"{parallel.zero_stage.set_to(2)}, or install 'transformers>=4.39'",
            severity=None if loads_sharded else "warning",
        )
        return
    else:
        return
    sharder = parallel.zero_stage if is_zero else parallel.fsdp
    if run.dialect == "axolotl" and form == "8-bit" and parallel.engine.get("") == "fsdp2":
        return
    flattens = parallel.engine.get("") == "fsdp1" and form == "8-bit"
    release = machine.packages.release
    is_recent = (release("transformers") or ()) >= (4, 47) or (release("axolotl") or ()) >= (0, 6)
    is_certain = run.dialect == "llamafactory" or (flattens and is_recent)
    yield Finding(
        f"{'ZeRO-3' if is_zero else 'FSDP'} cannot shard {form} weights",
        at=[sharder, cause, keys.get("deepspeed")],
        help=(sharder.set_to(2) if is_zero else "train without FSDP")
        + ", or load the unquantised model in 4 bits with bitsandbytes",
        severity=None if is_certain else "warning",
    )


@rule("error")
def qlora_storage_under_fsdp(run: Run, machine: Machine) -> Findings:
    """FSDP 1 flattens weights of one floating type, and 4-bit weights are stored as uint8 unless told otherwise.

    It raises "Cannot flatten integer dtype tensors", or "Must flatten tensors with uniform dtype" when the storage type
    is not the model's. Axolotl and LLaMA-Factory set it themselves. A script may too, so there it is a warning.

    Example, bad (-) and good (+):

    ```diff train.sh
      trl sft --model_name_or_path Qwen/Qwen2.5-7B --learning_rate 2e-4 --use_peft --load_in_4bit \\
    -   --dtype bfloat16 \\
    +   --dtype bfloat16 --bnb_4bit_quant_storage bfloat16 \\
        --fsdp "full_shard auto_wrap"
    ```

        preflight check train.sh --target none --set packages.transformers=4.57.6

    Sources:
    - TRL, `trainer/utils.py`: `get_quantization_config`.
    - https://github.com/huggingface/alignment-handbook/issues/169
    """
    keys, parallel, weights = run.keys("hf"), run.parallel, run.precision.weights
    if not (parallel.fsdp.get(False) and _is_quantized_on_loading(run) and run.model.quantized_bits.value == 4):
        return
    # The Trainer's own default became 2 in the course of transformers 5. accelerate's is 1.
    is_old = (machine.packages.release("transformers") or (5,)) < (5,)
    is_first = is_old or parallel.engine.span is not None or not keys.document.has("fsdp")
    storage = keys.get("bnb_4bit_quant_storage bnb_4bit_quant_storage_dtype", str, "uint8")
    if parallel.engine.get("") != "fsdp1":
        return
    wanted = {"fp16": "float16", "fp32": "float32"}.get(weights.value if weights.firm else "", "bfloat16")
    differs = weights.origin == "written" and storage.value in {"float16", "bfloat16", "float32"} - {wanted}
    if "int8" in storage.value or differs:
        is_stated = storage.span or is_stock_program(run)
        yield Finding(
            f"FSDP cannot flatten 4-bit weights stored as {storage} with the model's other weights"
            + ("" if is_stated else ", unless the script sets another type"),
            at=[storage, run.model.quantized_bits, parallel.fsdp],
            help=storage.set_to(wanted),
            fix=Fix(SetValue(storage, wanted), safe=True) if weights.origin == "written" else None,
            severity=None if is_first and is_stated else "warning",
        )


@rule("error")
def qlora_without_four_bits(run: Run) -> Findings:
    """Axolotl's `adapter: qlora` needs `load_in_4bit`, and it refuses the config otherwise.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: Qwen/Qwen2.5-7B
      adapter: qlora
      lora_r: 16
    - load_in_8bit: true
    + load_in_4bit: true
      micro_batch_size: 1
    ```

        preflight check axolotl.yml --target none

    Sources:
    - Axolotl, `utils/schemas/peft.py`: `validate_qlora`.
    """
    keys = run.keys("axolotl")
    adapter, four = keys.get("adapter", str), keys.get("load_in_4bit", values.flag, False)
    if adapter.get("") == "qlora" and not keys.get("merge_lora", values.flag).get(False) and not four.value:
        yield Finding(
            "QLoRA is asked for, but the weights are not loaded in 4 bits",
            at=[adapter, four, keys.get("load_in_8bit")],
            help=f"{four.set_to(True)}, or {adapter.set_to('lora')}",
        )
