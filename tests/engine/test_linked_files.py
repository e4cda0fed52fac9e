"""A script, the files that it names and its flags are one run."""

import pytest

from helpers import BILLION, as_json, cli, facts, findings, shown, write

HIGH = "PYTORCH_MPS_HIGH_WATERMARK_RATIO"
SFT = "--model_name_or_path meta-llama/Llama-3.2-1B --learning_rate 1e-5 --per_device_train_batch_size 2 --bf16"
HYDRA_MAIN = "import hydra\n\n@hydra.main(config_path='../conf', config_name='train')\ndef main(cfg): ..."


def runs(*args):
    return as_json("show", "--target", "none", *args)["runs"]


def test_a_finding_shows_every_file():
    write("configs/big.toml", BILLION)
    write("scripts/common.sh", "LR=3e-3")
    write(
        "scripts/job.sbatch",
        'source "$(dirname "$0")/common.sh"\ntorchrun train.py \\\n  --config configs/big.toml \\\n  --lr $LR',
    )
    finding = findings(write("submit.sh", "sbatch scripts/job.sbatch"))["large-model-lr"]
    assert (finding["file"], finding["line"], finding["column"]) == ("scripts/common.sh", 1, 4)
    related = {(place["file"], place["line"]) for place in finding["related"]}
    assert related >= {("scripts/job.sbatch", 4), ("submit.sh", 1)}
    assert "configs/big.toml" in {file for file, _ in related}


def test_a_comment_above_a_command_covers_all_its_lines():
    write("big.toml", BILLION)
    command = "torchrun train.py \\\n  --config big.toml \\\n  --lr 3e-3\n"
    write("a.sh", f"# preflight: ignore[large-model-lr] we know\n{command}{command}")
    assert findings("a.sh")["large-model-lr"]["run"] == 2
    assert "(1 ignored)" in cli("check", "--target", "none", "a.sh").stdout


@pytest.mark.parametrize(
    ("command", "lr"),
    [
        ("python train.py --lr 0.5 --config a.yaml", 0.5),
        ("python train.py a.yaml b.yaml", 0.2),
        ("python train.py --config a.yaml optim.lr=0.5", 0.5),
        ("python train.py --config a.yaml --output_file b.yaml", 0.1),
        ("cd sub && python train.py --config a.yaml", 0.3),
        ("python train.py --config $ROOT/sub/a.yaml", 0.3),
        ("for f in su*/*.yaml; do python train.py --config $f; done", 0.3),
        ("cat > a.yaml <<EOF\nlr: $((2 + 2))\nbatch_size: $(nproc)\nEOF\npython train.py --config a.yaml", 4),
        ("litgpt pretrain --optimizer.init_args.lr 0.5 --config lit.yaml", 0.4),  # jsonargparse goes left to right
        ("litgpt pretrain --config lit.yaml --optimizer.init_args.lr 0.5", 0.5),
    ],
)
def test_files_and_flags_in_their_order(command, lr):
    write("a.yaml", "optim: {lr: 0.1}\nbatch_size: 8\nepochs: 1")
    write("b.yaml", "optim: {lr: 0.2}")
    write("sub/a.yaml", "optim: {lr: 0.3}\nbatch_size: 8\nepochs: 1")
    write("lit.yaml", "optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 0.4}}")
    assert facts(write("job.sh", command))["optim.lr"] == lr


def test_a_plain_value_for_a_section_names_its_class():
    write(
        "t.yaml",
        "model: {_component_: torchtune.models.llama3.llama3_8b}\noptimizer: {_component_: torch.optim.AdamW, lr: 0.1}",
    )
    found = facts(write("a.sh", "tune run full_finetune_single_device --config t.yaml optimizer=torch.optim.SGD"))
    assert (found["optim.name"], found["optim.lr"]) == ("sgd", 0.1)


def test_a_config_that_is_not_there_leaves_the_defaults_unknown():
    write("a.sh", "trl sft --config absent.yaml --learning_rate 1e-5")
    assert "batch.micro" not in facts("a.sh")
    assert "a.sh names absent.yaml, which was not read: it was not found" in as_json("check", "a.sh")["notices"]


def test_a_broken_config_is_reported_once_for_its_script():
    write("a.toml", "[oops")
    found = as_json("check", write("a.sh", "python train.py --config a.toml"))["findings"]
    assert [(each["rule"], each["entry"], each["file"]) for each in found] == [("syntax-error", "a.sh", "a.toml")]


@pytest.mark.parametrize(
    ("arguments", "lr"),
    [
        ("", 0.1),
        ("optim=sgd", 0.2),
        ("optim.lr=0.5", 0.5),
        ("--config-name other", 0.2),
        ("-cn other.yaml optim=adam", 0.1),
        ("--config-path=../mine", 0.7),
        ("--config-dir mine optim=own", 0.8),
        ("--config-name absent", None),
    ],
)
def test_hydra_starts_where_the_code_says(arguments, lr):
    write("src/train.py", HYDRA_MAIN)
    write("conf/train.yaml", "defaults: [{optim: adam}]\nbatch_size: 8\nepochs: 1")
    write("conf/other.yaml", "defaults: [{optim: sgd}]\nbatch_size: 8")
    write("mine/train.yaml", "lr: 0.7\nbatch_size: 8")
    for name, rate in (("conf/optim/adam", 0.1), ("conf/optim/sgd", 0.2), ("mine/optim/own", 0.8)):
        write(f"{name}.yaml", f"lr: {rate}")
    assert facts(write("a.sh", f"python src/train.py {arguments}")).get("optim.lr") == lr


@pytest.mark.parametrize(
    ("code", "warned"),
    [
        ("import torch", True),
        ("# torch.backends.cuda.enable_cudnn_sdp(False)", True),
        ("torch.backends.cuda.enable_cudnn_sdp(True)", True),
        ("if cuda:\n    torch.backends.cuda.enable_cudnn_sdp(False)", False),
        ("with sdpa_kernel([SDPBackend.FLASH_ATTENTION]):\n    pass", False),
        ("import os\nos.environ['TORCH_CUDNN_SDPA_DEPRIORITIZED'] = '1'", False),
        ("enable_cudnn_sdp(False", True),
    ],
)
def test_a_fault_that_the_code_has_fixed_is_not_reported(code, warned):
    write("pkg/train.py", code)
    write("a.sh", f"torchrun -m pkg.train {SFT}")
    assert ("cudnn-attention-varying-shapes" in findings("a.sh", target="1xH100")) is warned


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"os.environ['{HIGH}'] = '0.7'", ("0.7", "written")),
        (f"RATIO = '0.7'\nif __name__ == '__main__':\n    os.environ.update({HIGH}=RATIO)", ("0.7", "written")),
        (f"if mac:\n    os.environ['{HIGH}'] = '0.7'", ("0.7", "assumed")),
        (f"os.environ.setdefault('{HIGH}', '0.7')", ("1.5", "written")),
        (f"os.environ['{HIGH}'] = args.ratio", None),
    ],
)
def test_variables_that_the_code_sets(code, expected):
    write("train.py", code)
    fact = shown(write("a.sh", f"{HIGH}=1.5 python train.py --lr 0.1"))["facts"].get(f"env.{HIGH}")
    assert (fact and (fact["value"], fact["origin"])) == expected


@pytest.mark.parametrize("checked", ["go.py", "a.sh"])
def test_ultralytics_from_python(checked):
    write("a.sh", "python go.py")
    write(
        "go.py",
        """
        from ultralytics import YOLO
        SIZE = 320
        model = YOLO("yolo11n.pt"); other.train()
        model.train(name="é", imgsz=SIZE, epochs=args.epochs, **dict(batch=4))
        """,
    )
    (run,) = runs(checked)
    found = run["facts"]
    assert [found[name]["value"] for name in ("model.name", "data.image_size", "batch.micro")] == ["yolo11n.pt", 320, 4]
    assert (found["batch.micro"]["line"], found["batch.micro"]["column"]) == (4, 68)
    assert "schedule.epochs" not in found


@pytest.mark.parametrize(
    ("script", "overlaps"),
    [
        ("T; T", [[], []]),
        ("T & T & wait; T", [[2], [1], []]),
        ("(T; T) & T", [[3], [3], [1, 2]]),
        ("for i in 1 2; do nohup T > log 2>&1 & done", [[2], [1]]),
        ("if [ -f a ]; then T & else T & fi", [[], []]),
        ("T & if [ -f a ]; then wait; fi; T", [[], []]),
        ("bash -c 'T &'; T", [[2], [1]]),
        ("screen -dmS a T; T", [[2], [1]]),
        ("sbatch --wrap 'T &'; T", [[], []]),
    ],
)
def test_which_runs_overlap(script, overlaps):
    write("a.sh", script.replace("T", "python train.py --lr 0.1"))
    assert [run["overlaps"] for run in runs("a.sh")] == overlaps


@pytest.mark.parametrize(
    ("script", "warned"),
    [
        ("T & T", True),
        ("CUDA_VISIBLE_DEVICES=1 T & CUDA_VISIBLE_DEVICES=1,0 T", True),
        ("T --device cuda:0 & T --device cuda:1", False),
        ("T --gpu 0 & T --gpu 1", False),
        ("RANK=0 T & RANK=1 T", False),
        ("ssh a T & ssh b T", False),
        ("ssh a T & ssh me@a T", True),
        ("srun T & srun T", False),
    ],
)
def test_jobs_add_up_only_where_they_surely_share(script, warned):
    write("a.toml", BILLION.replace("8192", "12288"))
    write(
        "a.sh",
        script.replace(" T", " python train.py a.toml").replace("T ", "python train.py a.toml ", script[0] == "T"),
    )
    assert ("jobs-share-a-gpu" in findings("a.sh", target="2xH100")) is warned
