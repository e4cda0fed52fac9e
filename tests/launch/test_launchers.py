"""Launchers, nested as people nest them."""

import os
import sys

import pytest

from helpers import as_json, cli, facts, shown, write
from preflight import Environment
from preflight.core.units import GIB, MIB
from preflight.launch.context import Context
from preflight.launch.follow import follow_command
from preflight.launch.words import command_line
from preflight.machine.packages import python_of

TRAIN = "train.py --lr 1e-4 --batch_size 8 --epochs 1"
SFT = "--model_name_or_path gpt2 --learning_rate 1e-4 --per_device_train_batch_size 2"


def read(script, *names, target="none"):
    found = facts(write("job.sh", script), target=target)
    return tuple(found.get(name) for name in names)


@pytest.mark.parametrize(
    ("command", "launcher", "processes", "nodes"),
    [
        (f"python -u -W ignore {TRAIN}", "python", None, 1),
        (f"torchrun --standalone {TRAIN}", "torchrun", 1, 1),
        (f"torchrun --nnodes=2:2 --nproc-per-node 4 --max-restarts 3 {TRAIN}", "torchrun", 4, 2),
        (f"torchrun --nnodes=1:4 --nproc_per_node gpu {TRAIN}", "torchrun", None, None),
        (f"torchrun $DISTRIBUTED {TRAIN}", "torchrun", None, None),
        (f"PET_NPROC_PER_NODE=3 torchrun {TRAIN}", "torchrun", 3, 1),
        (f"python3.11 -m torch.distributed.launch --nproc 2 --use_env {TRAIN}", "torchrun", 2, 1),
        (f"$PYTHON -m torch.distributed.run --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
        (f"accelerate launch --multi_gpu --num_processes 16 --num_machines 2 {TRAIN}", "accelerate", 8, 2),
        (f"deepspeed --num_gpus 7 {TRAIN}", "deepspeed", 7, 1),
        (f"deepspeed --include a:0,1@b:2,3 {TRAIN}", "deepspeed", 2, 2),
        (f"CUDA_VISIBLE_DEVICES=1,2,3 deepspeed {TRAIN}", "deepspeed", 3, 1),
        (f"deepspeed --hostfile hosts --num_gpus 8 {TRAIN}", "deepspeed", 8, None),
        (f"mpirun -np 4 -x A=1 --mca btl self python {TRAIN}", "mpirun", 4, 1),
        (f"mpirun -n 16 -ppn 8 -f hosts python {TRAIN}", "mpirun", 8, 2),
        (f"mpirun -np 16 -npernode 8 python {TRAIN}", "mpirun", 8, 2),
        (f"mpirun --np=16 --map-by ppr:8:node:pe=4 python {TRAIN}", "mpirun", 8, 2),
        (f"mpirun -np 4 -wdir /opt/deepspeed python {TRAIN}", "mpirun", 4, 1),
        (f"mpirun -np 4 -N 8 python {TRAIN}", "mpirun", 4, 1),
        (f"mpirun -np 16 --map-by ppr:4:socket python {TRAIN}", "mpirun", None, None),
        (f"mpirun -np 16 --hostfile=hosts python {TRAIN}", "mpirun", None, None),
        (f"horovodrun -np 8 -H a:4,b:4 python {TRAIN}", "mpirun", None, None),
        (f"horovodrun -np 4 -H localhost:4 python {TRAIN}", "mpirun", 4, 1),
        (f"#PBS -l nodes=2\nmpirun -np 16 python {TRAIN}", "mpirun", None, None),
        (f"#SBATCH -n 16\nmpirun -np 16 python {TRAIN}", "mpirun", None, None),
        (f"mpirun -np 2 -N 1 torchrun --nnodes 2 --nproc_per_node 8 {TRAIN}", "torchrun", 8, 2),
        (f"deepspeed --num_gpu 7 --num_node=2 {TRAIN}", "deepspeed", 7, 2),
        (f"python -m debugpy --listen 5678 --wait-for-client {TRAIN}", "python", None, 1),
        (f"python -m cProfile -o out.prof -m torch.distributed.run --nproc 2 {TRAIN}", "torchrun", 2, 1),
        (f"torchrun --nproc 2 -m pdb -c continue {TRAIN}", "torchrun", 2, 1),
        (f"python -m coverage run --source . {TRAIN}", "python", None, 1),
        (f"srun -N2 --ntasks-per-node=4 --pty python {TRAIN}", "srun", 4, 2),
        (f"srun -N 2 sh -c 'torchrun --nnodes $SLURM_NNODES --nproc_per_node 8 {TRAIN}'", "torchrun", 8, 2),
        (
            f"nohup env A=1 uv run --extra gpu preflight run --force -- torchrun --nproc_per_node 2 {TRAIN}",
            "torchrun",
            2,
            1,
        ),
        (f"preflight run --stand-in torchrun --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
        (f"preflight run --try-save torchrun --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
        (f"ssh -p 22 me@box 'cd x && conda run -n ml torchrun --nproc_per_node 2 {TRAIN}'", "torchrun", 2, 1),
        (f"docker run --rm -it -v a:/b image bash -lc 'torchrun --nproc_per_node 2 {TRAIN}'", "torchrun", 2, 1),
        (f"apptainer exec --nv -B /a a.sif torchrun --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
        (f"tmux new -d -s a 'torchrun --nproc_per_node 2 {TRAIN}'", "torchrun", 2, 1),
        (f"sbatch -N 3 --wrap 'srun --ntasks-per-node 2 python {TRAIN}'", "srun", 2, 3),
        (f"ray job submit --address=a -- torchrun --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
        (f"python submit.py --gpus 8 -- source a.sh \\&\\& torchrun --nproc_per_node 2 {TRAIN}", "torchrun", 2, 1),
    ],
)
def test_counts(command, launcher, processes, nodes):
    found = read(command, "job.program", "optim.lr", "job.launcher", "parallel.processes", "parallel.nodes")
    assert found == ("train.py", 1e-4, launcher, processes, nodes)


@pytest.mark.parametrize(
    ("command", "dialect", "processes"),
    [
        (f"trl sft {SFT} --num_processes 4 --accelerate_config zero3", "hf", 4),
        (f"trl sft {SFT} --nproc_per_node 4", "hf", 4),
        (f"NPROC_PER_NODE=2 lmf train {SFT}", "llamafactory", 2),
        ("axolotl train a.yml --learning-rate 1e-4 --launcher torchrun -- --nproc_per_node=2", "axolotl", 2),
        ("accelerate launch -m axolotl.cli.train a.yml --learning_rate=1e-4", "axolotl", None),
        ("tune run --nproc_per_node 2 full_finetune_distributed --config llama3/8B optimizer.lr=1e-4", "torchtune", 2),
        ("litgpt finetune_lora microsoft/phi-2 --optimizer AdamW --optimizer.lr 1e-4", "litgpt", 1),
        ("yolo detect train model=yolo11n.pt optimizer = SGD lr0=0.0001", "ultralytics", None),
    ],
)
def test_the_frameworks_own_commands(command, dialect, processes):
    write("a.yml", "base_model: gpt2\nmicro_batch_size: 1\nlearning_rate: 0.1")
    assert read(command, "optim.lr", "parallel.processes") == (1e-4, processes)
    assert shown("job.sh")["dialect"] == dialect


@pytest.mark.parametrize(
    "command",
    [
        f"echo python {TRAIN}",
        "python evaluate.py --lr 1e-4 --batch_size 8 --epochs 1",
        "python prepare_train_data.py --out a",
        "python main.py test --config a.yml",
        "python main.py --config a.yml --eval",
        "python run.py --is_training 0 --learning_rate 1e-4",
        "axolotl preprocess a.yml",
        "yolo predict model=yolo11n.pt imgsz=640",
        "deepspeed --num_gpus 1 run_model.py --model facebook/opt-66b --batch-size 16 --gen-len 32",
        "yamllint a.yml",
        "pip install accelerate deepspeed",
    ],
)
def test_other_commands_are_no_runs(command):
    write("a.yml", "base_model: gpt2\nmicro_batch_size: 1\nlearning_rate: 0.1")
    assert shown(write("job.sh", command))["dialect"] == "none"


def test_a_training_flag_outweighs_a_vague_name():
    assert read("python internvl_chat_mpo.py --learning_rate 1e-6", "optim.lr") == (1e-6,)


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ("-N 2 --gres=gpu:a100:4 -c 8 --mem=64", {"nodes": 2, "gpus": 4, "cpus": 8, "memory": 64 * MIB}),
        ("--nodes=2 --ntasks=8 --gpus-per-task=1 --cpus-per-task=4", {"nodes": 2, "tasks": 4, "gpus": 4, "cpus": 16}),
        ("--gres gpu --mem-per-gpu=8G # --nodes=9", {"nodes": 1, "gpus": 1, "memory": 8 * GIB}),
        ("--exclusive -c 2 --mem=0 --gpus-per-node=h100:8", {"nodes": 1, "gpus": 8}),
        ("--time=24:00", {"nodes": 1, "time_limit": 24 * 60}),
        ("-t 1-02", {"nodes": 1, "time_limit": 26 * 3600}),
        ("--time 01:30:00", {"nodes": 1, "time_limit": 5400}),
        ("--nodelist=a,b --gres=gpu:4", {"gpus": 4}),
        ("--nodelist=a --gres=gpu:4", {"nodes": 1, "gpus": 4}),
        ("--nodes=$N --gres=shard:2", {}),
    ],
)
def test_directives(directives, expected):
    found = shown(write("job.sbatch", f"#!/bin/bash\n#SBATCH {directives}\npython {TRAIN}\n#SBATCH --nodes=9"))
    firm = {name: fact["value"] for name, fact in found["facts"].items() if fact["origin"] != "assumed"}
    limits = {name[4:]: value for name, value in firm.items() if name.startswith("job.") and type(value) is int}
    assert limits == expected


def test_sbatchs_flags_outrank_its_directives():
    write(
        "a.slurm",
        "#SBATCH -N 1 --gres=gpu:4\n"
        f"srun torchrun --nnodes $SLURM_NNODES --nproc_per_node $SLURM_GPUS_ON_NODE {TRAIN} --lr $1 --epochs $E",
    )
    assert read("sbatch --nodes=3 --export=ALL,E=7 a.slurm 0.5", "parallel.gpus", "optim.lr", "schedule.epochs") == (
        12,
        0.5,
        7,
    )


def test_a_job_gets_only_the_gpus_that_it_asks_for():
    assert read(f"#SBATCH --gres=gpu:2\npython {TRAIN}", "parallel.gpus", target="16xH100") == (2,)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (64 * MIB, None, None, None)),
        ("--shm-size=8g -m 32g --cpus 4 --gpus '\"device=0,3\"'", (8 * GIB, 32 * GIB, 4, 2)),
        ("--ipc=host --gpus all", (None, None, None, None)),
        ("$OPTIONS", (None, None, None, None)),
    ],
)
def test_a_containers_limits(options, expected):
    assert (
        read(f"docker run {options} image python {TRAIN}", "job.shm", "job.memory", "job.cpus", "job.gpus") == expected
    )


@pytest.mark.parametrize(("folder", "lost"), [("/scratch/out", True), ("out", False)])
def test_a_container_sees_its_volumes_and_its_own_variables(folder, lost):
    write("a.toml", f'lr = 3e-4\nbatch_size = 8\nsave_every = 10\noutput_dir = "{folder}"')
    write("host.toml", 'mounts = [{ path = "/", type = "ext4" }]')
    script = (
        "export NCCL_A=1 NCCL_B=2\ndocker run -e NCCL_B -v $PWD:/app -w /app image python train.py --config /app/a.toml"
    )
    assert read(script, "optim.lr", "env.NCCL_A", "env.NCCL_B") == (3e-4, None, "2")
    found = as_json("check", "job.sh", "--target", "host.toml")["findings"]
    assert any(finding["rule"] == "checkpoint-storage-ephemeral" for finding in found) is lost


def test_accelerates_file_under_its_flags():
    write("acc.yaml", "distributed_type: DEEPSPEED\nnum_processes: 8\ngpu_ids: 2,3\ndeepspeed_config: {zero_stage: 3}")
    names = ("parallel.processes", "parallel.sharding", "env.CUDA_VISIBLE_DEVICES")
    assert read(f"accelerate launch --config_file acc.yaml --num_processes 2 sft.py {SFT}", *names) == (
        2,
        "full",
        "2,3",
    )
    assert read(f"accelerate launch sft.py {SFT}", *names, target="8xH100") == (None, None, None)


@pytest.mark.parametrize(
    ("command", "environ", "elsewhere"),
    [
        ("nohup ssh node python train.py", {}, "ssh"),
        ("srun -N 2 python train.py", {}, "srun"),
        ("srun python train.py", {"SLURM_JOB_ID": "7"}, ""),
        ("sbatch absent.sh", {}, "sbatch"),
    ],
)
def test_where_it_runs(command, environ, elsewhere):

    assert follow_command(command_line(command.split()), Context(Environment(environ)))[1].elsewhere == elsewhere


def test_the_interpreter_is_the_commands():
    os.chmod(write("torchrun", f"#!{sys.executable}\n"), 0o755)
    assert python_of("./torchrun", os.environ) == sys.executable


def test_check_starts_nothing_that_a_script_names():
    os.chmod(write("venv/python", "#!/bin/sh\ntouch started"), 0o755)
    write("job.sh", f"A=$(touch started)\n`touch started`\n./venv/python {TRAIN} > started")
    assert cli("check", "job.sh").exit_code == 0
    assert not os.path.exists("started")


@pytest.mark.parametrize(("launcher", "offload"), [("", False), ("--accelerate_config absent.yaml", None)])
def test_a_frameworks_command_offloads_only_if_a_file_may_say_so(launcher, offload):
    assert read(f"trl sft {SFT} {launcher}", "memory.offload", "parallel.sharding") == (offload, None)


def test_mpis_total_holds_wherever_its_hosts_are():
    assert read(f"mpirun -np 16 -f hosts python {TRAIN}", "parallel.gpus") == (16,)


@pytest.mark.parametrize(("option", "each"), [("--ntasks=4", None), ("--ntasks-per-node=4", 4)])
def test_slurm_repeats_only_the_count_that_it_was_given(option, each):
    script = f"#SBATCH {option} -N1\npython {TRAIN} --epochs $SLURM_NTASKS --workers $SLURM_NTASKS_PER_NODE"
    assert read(script, "job.tasks", "schedule.epochs", "data.workers") == (4, 4, each)


def test_a_path_from_pwd_is_looked_for_beside_the_script():
    write("sub/a.yaml", "lr: 0.5\nbatch_size: 8")
    assert facts(write("sub/job.sh", "here=$(pwd)\npython train.py --config $here/a.yaml"))["optim.lr"] == 0.5
    assert "optim.lr" not in facts(write("sub/job.sh", f"python train.py --config {os.getcwd()}/a.yaml"))
