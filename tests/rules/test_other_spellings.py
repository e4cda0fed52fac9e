"""Known kinds of fault, as they are met in another framework or under another launcher."""

import pytest

from tests.helpers import facts, severities, write

SWIFT = "swift sft --dataset alpaca --output_dir out --max_length 1024 --per_device_train_batch_size 1"
SWIFT_FULL = f"{SWIFT} --model Qwen/Qwen2.5-7B-Instruct --train_type full --torch_dtype bfloat16"
EXAMPLE = "--do_train --output_dir out --per_device_train_batch_size 1 --model_name_or_path"
DDP = f"torchrun --nproc_per_node 8 run_clm.py {EXAMPLE} meta-llama/Llama-2-7b-hf --bf16 --block_size 512"
YOLO = "python train.py --weights yolov5x.pt --data coco.yaml --img 1280"
LITGPT = "checkpoint_dir: checkpoints/x\nlora_r: 8\ntrain: {global_batch_size: 8, micro_batch_size: 1, epochs: 1}\n"
AXOLOTL = "base_model: Qwen/Qwen2.5-0.5B\nsequence_len: 512\nmicro_batch_size: 2\ngradient_accumulation_steps: 1\n"


def machine(card="A100 40GB", count=1, packages=""):
    return write("machine.toml", f'nodes = 1\n[[gpus]]\nname = "{card}"\ncount = {count}\n[packages]\n{packages}\n')


def of_script(command, target):
    return severities(write("train.sh", command + "\n"), target=target)


@pytest.mark.parametrize(
    ("command", "count", "is_certain"),
    [
        (SWIFT_FULL, 1, True),
        (f"{SWIFT_FULL} --external_plugins mine.py", 1, False),
        (f"{SWIFT_FULL} --use_galore true", 1, False),
        (f"{SWIFT_FULL} --freeze_parameters_ratio 0.9", 1, False),
        (SWIFT_FULL, 4, False),
        (DDP, 8, True),
        (f"ACCELERATE_USE_FSDP=true {DDP}", 8, False),
        (f"{DDP} --deepspeed unseen.json", 8, False),
        (f"{DDP} --fsdp full_shard", 8, False),
        (DDP.replace("run_clm", "train"), 8, False),
    ],
)
def test_memory_is_certain_where_the_flags_say_all(command, count, is_certain):
    assert (of_script(command, machine(count=count)).get("out-of-memory") == "error") is is_certain


@pytest.mark.parametrize(("version", "rule"), [("4.44.0", "out-of-memory"), ("5.2.0", "memory-tight")])
def test_the_examples_load_fp32_before_transformers_5(version, rule):
    command = f"python run_summarization.py {EXAMPLE} google/flan-t5-xl --max_source_length 512"
    assert rule in of_script(command, machine("A10G", packages=f'transformers = "{version}"'))


@pytest.mark.parametrize("name", ["Qwen/Qwen1.5-7B-Chat", "internlm/internlm2-chat-7b", "THUDM/chatglm2-6b"])
def test_older_chat_models_have_a_shape(name):
    assert facts(write("train.sh", f"python run_clm.py {EXAMPLE} {name}\n"))["model.hidden"] == 4096


def test_swift_calls_flash_attention():
    found = of_script(f"{SWIFT} --model Qwen/Qwen2.5-0.5B --attn_impl flash_attn", machine("T4"))
    assert found["gpu-too-old-for-option"] == "error"


def test_yolov5_shares_its_batch_among_the_gpus_that_there_are():
    assert facts(write("train.sh", f"{YOLO} --batch 64\n"), target=machine(count=4))["batch.micro"] == 16
    assert "memory-tight" in of_script(f"{YOLO} --batch 64", machine("T4"))


@pytest.mark.parametrize("command", [f"{YOLO} --device 0,1", "yolo train model=yolov8n.pt data=coco8.yaml device=0,1"])
def test_yolo_names_more_gpus_than_there_are(command):
    assert of_script(command, machine())["more-ranks-than-gpus"] == "error"
    assert "more-ranks-than-gpus" not in of_script(command, machine(count=2))


@pytest.mark.parametrize(("address", "fires"), [("127.0.0.1", True), ("node01", False)])
def test_accelerate_meets_at_the_address_of_its_flag(address, fires):
    launch = f"accelerate launch --num_machines 2 --num_processes 8 --machine_rank 1 --main_process_ip {address}"
    assert ("rendezvous-on-localhost" in of_script(f"{launch} train.py --lr 1e-4", "none")) is fires


def test_an_image_folder_on_google_drive():
    command = f"python run_image_classification.py {EXAMPLE} vit --train_dir /content/drive/MyDrive/images"
    assert of_script(command, "none")["data-on-slow-mount"] == "warning"


@pytest.mark.parametrize(("count", "severity"), [(1, "error"), (3, "warning")])
def test_generations_on_the_only_gpu(count, severity):
    config = write("grpo.yaml", AXOLOTL + "rl: grpo\ntrl: {num_generations: 8}\n")
    assert severities(config, target=machine(count=count))["generations-do-not-divide-batch"] == severity


@pytest.mark.parametrize(("packages", "severity"), [('axolotl = "0.8.0"', "error"), ("", None)])
def test_axolotl_dropped_sharegpt(packages, severity):
    config = write("sft.yaml", AXOLOTL + "datasets: [{path: a/b, type: sharegpt}]\n")
    assert severities(config, target=machine(packages=packages)).get("axolotl-training-conflict") == severity


@pytest.mark.parametrize(
    ("line", "severity"), [("precision: bf16-mixed", "error"), ("devices: 2", "error"), ("precision: bf16-true", None)]
)
def test_litgpt_quantises_on_one_gpu_in_true_precision(line, severity):
    config = write("lora.yaml", f"{LITGPT}quantize: bnb.nf4\n{line}\n")
    assert severities(config).get("litgpt-training-conflict") == severity


@pytest.mark.parametrize(("length", "severity"), [("null", "error"), ("2048", None)])
def test_torchtune_packs_to_a_length(length, severity):
    config = f"""
        model: {{_component_: torchtune.models.llama3_2.llama3_2_1b}}
        tokenizer: {{_component_: torchtune.models.llama3.llama3_tokenizer, max_seq_len: {length}}}
        dataset: {{_component_: torchtune.datasets.alpaca_dataset, packed: true}}
        optimizer: {{_component_: torch.optim.AdamW, lr: 2e-5}}
        batch_size: 2
    """
    assert severities(write("full.yaml", config)).get("torchtune-training-conflict") == severity


@pytest.mark.parametrize(
    ("before", "count", "severity"), [("", 1, "error"), ("", 2, None), ("FORCE_TORCHRUN=1", 1, None)]
)
def test_llamafactory_starts_no_launcher_on_one_gpu(before, count, severity):
    write("ds.json", '{"zero_optimization": {"stage": 2}}')
    write("sft.yaml", "model_name_or_path: Qwen/Qwen2.5-0.5B\nstage: sft\ndo_train: true\ndeepspeed: ds.json\n")
    found = of_script(f"{before} llamafactory-cli train sft.yaml", machine(count=count))
    assert found.get("llamafactory-training-conflict") == severity


@pytest.mark.parametrize("split", ["--sequence_parallel_size 8", "--ring_cp_size 8"])
def test_a_long_context_that_is_split_across_gpus_is_not_refused(split):
    flags = (
        "--packing true --max_length 512000 --use_liger_kernel true --deepspeed zero3_offload --attn_impl flash_attn"
    )
    script = write("a.sh", f"NPROC_PER_NODE=8 swift sft --model Qwen/Qwen2.5-32B {flags} {split}")
    assert "out-of-memory" not in severities(script, target="8xH100")
