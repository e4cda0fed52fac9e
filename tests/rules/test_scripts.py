"""The shell, slurm and launch families, at their edges."""

import pytest

from helpers import as_json, severities, spawn, write

TRAIN = "train.py --lr 1e-4 --epochs 1"
TWO_NODES = "#SBATCH --nodes=2 --ntasks-per-node=1 --gres=gpu:4\n"
STATIC = "torchrun --nnodes 2 --nproc_per_node 4 --master_addr $HEAD"
LIGHTNING = "python main.py fit --trainer.devices 4 --trainer.max_epochs 1 --model.lr 0.1"
HYDRA = "python train.py trainer._target_=lightning.pytorch.Trainer trainer.devices=4 model.lr=0.1 data.batch_size=8"
FOUR = f"torchrun --nproc_per_node 4 {TRAIN}"
CUDA = f"python {TRAIN} --device cuda"
FAMILIES = ("--select", "shell,slurm,launch")


def found(script, target="none"):
    return severities(write("job.sh", script), *FAMILIES, target=target)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (" \\ \n  --a 1", "a space follows"),
        (" \\# why\n  --a 1", "a comment follows"),
        (" \\\n  # --b 2 \\\n  --a 1", "a comment line ends"),
        (" \\\n\n  --a 1", "an empty line"),
        (" # why \\\n  --a 1", "inside a comment"),
        ("\n  --a 1", "no backslash"),
        ("\n  optim.lr=1", "no backslash"),
        ('\n  "--a" 1', "no backslash"),
        (" \\\n  # why\n  epochs=3", "a comment line ends"),
    ],
)
def test_each_way_to_break_a_command_is_named(ending, cause):
    (finding,) = as_json("check", *FAMILIES, write("job.sh", f"python {TRAIN}{ending}"))["findings"]
    assert (finding["rule"], finding["severity"]) == ("broken-continuation", "error")
    assert cause in finding["message"]


@pytest.mark.parametrize(
    "script",
    [
        f"python {TRAIN} \\\n  `# why` \\\n  --a 1",
        f"python {TRAIN} \\\n  # --a 1 \\\n  # --b 2\necho done",
        f"if true; then\n  python {TRAIN}\n  status=$?\nfi",
        f"ARGS=(\n  --a 1 # why\n\n  --b 2\n)\npython {TRAIN} ${{ARGS[@]}}",
        f"python {TRAIN}\nexit\n  --a 1",
        f"srun \\\npython {TRAIN}",
        f"python {TRAIN} --prompt 'a \u2013 b \u201cc\u201d'",
        f"CUDA_VISIBLE_DEVICES=1\nexport CUDA_VISIBLE_DEVICES\npython {TRAIN}",
        f"CUDA_VISIBLE_DEVICES=1\npython {TRAIN} --gpus $CUDA_VISIBLE_DEVICES",
        f"set -a\nOMP_NUM_THREADS=1\npython {TRAIN}",
        f"DATA1=a\npython {TRAIN} --data $DATA2",
        f"CUDA_VISIBLE_DEVICES= python {TRAIN}",
        f"pkill -f train.py; python {TRAIN}",
        f"ssh a 'pkill -f train.py'; python {TRAIN}",
        f"cat > a.sh <<EOF\n#SBATCH --nodes=$N\npython {TRAIN}\nEOF\nsbatch a.sh",
        f"#SBATCH --time=30:00 --mem=64000\n##SBATCH --nodes=2\n# SBATCH --nodes=3\npython {TRAIN}",
        f"#SBATCH --nodes=1\npython {TRAIN} &\nwait",
        f"{TWO_NODES}srun bash -c '{STATIC} --node_rank $SLURM_NODEID {TRAIN}'",
        f"{TWO_NODES}for i in 0 1; do srun -N 1 {STATIC} --node_rank $i {TRAIN} & done; wait",
        f"{TWO_NODES}ssh $B {STATIC} --node_rank 1 {TRAIN} &\n{STATIC} --node_rank 0 {TRAIN}",
        f"{TWO_NODES}deepspeed --hostfile hosts {TRAIN}",
        f"{TWO_NODES}accelerate launch --use_deepspeed --deepspeed_hostfile h --num_machines 2 {TRAIN}",
        f"{TWO_NODES}$RUN torchrun --nnodes 2 --nproc_per_node 4 --rdzv_backend c10d --rdzv_endpoint $HEAD {TRAIN}",
        f"torchrun --nnodes 2 --node_rank 0 --master_addr localhost {TRAIN}",
        f"torchrun --nnodes 2 --node_rank $1 --master_addr ${{MASTER_ADDR:-localhost}} {TRAIN}",
        f"#SBATCH --nodes=1 --ntasks-per-node=4\nsrun {LIGHTNING}",
        f"CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 4 {TRAIN} --device cpu",
        f"torchrun --standalone {TRAIN} & torchrun --standalone {TRAIN}",
        f"#SBATCH --gres=gpu:4\nexport CUDA_VISIBLE_DEVICES=$SLURM_LOCALID\nsrun {FOUR}",
        f"CUDA_VISIBLE_DEVICES=0 sbatch --gres=gpu:4 --wrap '{FOUR}'",
        f"#SBATCH --ntasks=4\nsrun --ntasks-per-node=4 {LIGHTNING}",
        f"#SBATCH --ntasks=4\nexport SLURM_NTASKS_PER_NODE=4\nsrun {LIGHTNING}",
        f"#SBATCH --ntasks=4\nunset SLURM_NTASKS\n{LIGHTNING}",
        f"#SBATCH --ntasks=4 --job-name=bash\n{LIGHTNING}",
        f"#SBATCH --ntasks=4\n{LIGHTNING} --trainer.plugins LightningEnvironment",
        f"#SBATCH --ntasks-per-node=4\nsrun {HYDRA}",
        f"#SBATCH --exclusive\n{CUDA}",
        f"#SBATCH --partition=dgx\n{CUDA}",
        f"#SBATCH -C gpu --mem=8G\n{CUDA}",
        f"#SBATCH --mem=8G\n{FOUR} --device cuda",
        f"#SBATCH --mem=8G\npython {TRAIN} --device cpu",
        f"sbatch --gpus=1 --mem=8G --wrap '{CUDA}'",
        f"torchrun --master_port 65535 {TRAIN}",
        f"MASTER_PORT=70001 torchrun --master_port 29501 {TRAIN}",
        f"RUN='echo done'\npython {TRAIN}\n  $RUN",
        f"DEBUG= ./prepare\nexport A= B\npython {TRAIN}",
    ],
)
def test_what_works_is_left_alone(script):
    assert found(script) == {}


@pytest.mark.parametrize(
    ("script", "rule", "severity"),
    [
        (f"{TWO_NODES}torchrun --nproc_per_node 4 {TRAIN}", "launcher-without-srun", "warning"),
        (f"{TWO_NODES}accelerate launch --multi_gpu --num_machines 2 {TRAIN}", "launcher-without-srun", "error"),
        (f"{TWO_NODES}srun torchrun --nproc_per_node 4 {TRAIN}", "node-count-mismatch", "warning"),
        (f"#SBATCH --gres=gpu:4\nsrun {STATIC} --node_rank $R {TRAIN}", "node-count-mismatch", "warning"),
        (f"{TWO_NODES}srun {STATIC} {TRAIN}", "same-node-rank", "error"),
        (f"#SBATCH --ntasks-per-node=1\nsrun {LIGHTNING}", "task-count-mismatch", "error"),
        (f"#SBATCH --ntasks-per-node=4\n{LIGHTNING}", "task-count-mismatch", "error"),
        (f"torchrun --standalone --nnodes 2 {TRAIN}", "rendezvous-on-localhost", "warning"),
        (f"#SBATCH --gres=gpu:2\ntorchrun --nproc_per_node 4 {TRAIN}", "more-ranks-than-gpus", "error"),
        (f"CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node ${{1:-4}} {TRAIN}", "more-ranks-than-gpus", "warning"),
        (f"#SBATCH --time=24:00\npython {TRAIN}", "slurm-unit-mistaken", "warning"),
        (f"#SBATCH -p gpu\n  #SBATCH --nodes=1\npython {TRAIN}", "sbatch-directive-ignored", "warning"),
        (f"pkill -f job; python {TRAIN}", "pkill-matches-own-shell", "warning"),
        (f"deepspeed {TRAIN} & deepspeed {TRAIN}", "rendezvous-port-shared", "warning"),
        (f"#SBATCH --gres=gpu:4\nsrun env CUDA_VISIBLE_DEVICES=0 {FOUR}", "more-ranks-than-gpus", "error"),
        (f"#SBATCH --gres=gpu:4\nCUDA_VISIBLE_DEVICES=0 {FOUR}", "more-ranks-than-gpus", "error"),
        (f"#SBATCH --exclusive\nCUDA_VISIBLE_DEVICES=0 srun {FOUR}", "more-ranks-than-gpus", "warning"),
        (f"CUDA_VISIBLE_DEVICES=0 mpirun -np 2 --bind-to none python {TRAIN}", "more-ranks-than-gpus", "error"),
        (f"CUDA_VISIBLE_DEVICES=0 mpirun -np 2 --novel 1 python {TRAIN}", "more-ranks-than-gpus", "warning"),
        (f"CUDA_VISIBLE_DEVICES=0 mpirun -np 2 $MORE python {TRAIN}", "more-ranks-than-gpus", "warning"),
        (
            f"CUDA_VISIBLE_DEVICES=0 accelerate launch --multi_gpu --num_processes 2 $MORE {TRAIN}",
            "more-ranks-than-gpus",
            "warning",
        ),
        (f"#SBATCH --nodes=1 --ntasks=4\nsrun {LIGHTNING}", "task-count-mismatch", "error"),
        (f"#SBATCH --ntasks-per-node=2\nsrun {HYDRA}", "task-count-mismatch", "error"),
        (f"#SBATCH --partition=gpu --mem=32G\nsrun {CUDA}", "no-gpu-requested", "warning"),
        (f"#SBATCH --time=1:00:00\n{CUDA}", "no-gpu-requested", "warning"),
        (f"torchrun --master_port 70001 {TRAIN}", "port-out-of-range", "error"),
        (f"deepspeed --master_port=65536 {TRAIN}", "port-out-of-range", "warning"),
        (f"C='python -m torch.distributed.launch --master_port 66665'\n$C {TRAIN}", "port-out-of-range", "warning"),
        (
            f"accelerate launch --multi_gpu --num_processes 2 --main_process_port 70001 {TRAIN}",
            "port-out-of-range",
            "error",
        ),
        (f"MASTER_PORT=70001 python {TRAIN}", "port-out-of-range", "warning"),
        (f'A=(--a 1)\npython {TRAIN}\n  "${{A[@]}}"', "broken-continuation", "error"),
        (f"A='--a 1'\npython {TRAIN}\n  $A", "broken-continuation", "error"),
        (f'if [ "$1" = old ]; then\n  python {TRAIN}\n    --a 1\nfi', "broken-continuation", "warning"),
        (f"if true; then\n  python {TRAIN}\n    --a 1\nfi", "broken-continuation", "error"),
        (f"[ -f a ] && python {TRAIN} \u2013seed 1", "typographic-character", "warning"),
        (f"MODEL= org/name\npython {TRAIN} --model $MODEL", "space-in-assignment", "warning"),
        (f"export MODEL= org/name\npython {TRAIN}", "space-in-assignment", "warning"),
        (f"python {TRAIN}\r\n", "crlf-line-endings", "warning"),
    ],
)
def test_what_fails(script, rule, severity):
    assert found(script) == {rule: severity}


def test_this_hosts_gpus_do_not_count_against_a_script_that_is_only_checked(nvml):
    write("job.sh", f"torchrun --nproc_per_node 64 {TRAIN}")
    assert spawn("check", "job.sh", *FAMILIES, **nvml("healthy")).returncode == 0
    gated = spawn("run", "--no-dry-run", *FAMILIES, "--", "bash", "job.sh", **nvml("healthy"))
    assert "error[more-ranks-than-gpus]" in gated.stderr


@pytest.mark.parametrize(("condition", "severity"), [("true", "error"), ("[ -f a ]", "warning")])
def test_line_endings_of_a_script_that_may_never_be_started(condition, severity):
    write("other.sh", f"python {TRAIN} \\\r\n  --a 1\r\n")
    assert found(f"{condition} && bash other.sh") == {"crlf-line-endings": severity}


def test_a_containers_default_shm_is_shown_at_its_command():
    script = write("job.sh", f"docker run --gpus all image \\\n  python {TRAIN} --image_size 224 --num_workers 8")
    (finding,) = as_json("check", "--select", "shm-too-small", "--target", "none", script)["findings"]
    assert [place["line"] for place in (finding, *finding["related"])] == [2, 1]


def test_a_current_torch_refuses_the_port_of_any_launcher():
    script = write("job.sh", f"deepspeed --master_port 70001 {TRAIN}")
    assert severities(script, *FAMILIES, "--set", "packages.torch=2.8.0") == {"port-out-of-range": "error"}
