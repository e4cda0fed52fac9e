"""A training run, as facts that mean the same in every framework."""

from collections.abc import Callable
from functools import cached_property

from preflight.core import values
from preflight.core.budget import Budget
from preflight.core.checkpoint import Checkpoint
from preflight.core.document import Problem
from preflight.core.environment import Environment
from preflight.core.fact import Fact, watch_assumptions
from preflight.core.keys import Keys, NotApplicableError
from preflight.core.memory import MemoryEstimate
from preflight.core.named_path import NamedPath
from preflight.core.script import OwnParser, Refusal
from preflight.core.sheet import SLOTS, Group, Sheet, Slot
from preflight.core.units import parse_size
from preflight.core.values import count, flag, fraction, number, one_of, optional, text, whole

NO_DIALECT = "none"  # of a job without a training config
ON_THE_TRAINER = ("hf", "llamafactory", "axolotl")  # the dialects that run transformers' Trainer
SHARDING_LEVELS = ("none", "optimizer", "gradients", "full")  # in the order of ZeRO's stages


class Model(Group):
    prefix = "model"
    name = Slot(text, "the model's name")
    base = Slot(text, "the catalogue model that it is, or is a variant of")
    type = Slot(text, "the architecture, as Hugging Face names it")
    transformer = Slot(flag, "whether the model is a transformer over tokens")
    kind = Slot(one_of("decoder", "encoder", "encoder-decoder"), "the kind of transformer")
    params = Slot(count, "the number of parameters")
    layers = Slot(count, "the number of layers")
    decoder_layers = Slot(whole, "the number of decoder layers after an encoder")
    hidden = Slot(count, "the model's width")
    heads = Slot(count, "the number of attention heads")
    kv_heads = Slot(count, "the number of key and value heads")
    head_dim = Slot(count, "the width of a head")
    ffn = Slot(count, "the feed-forward width")
    gated = Slot(flag, "the gated feed-forward switch")
    vocab = Slot(count, "the vocabulary size")
    tied = Slot(flag, "the tied embeddings switch")
    experts = Slot(whole, "the number of experts in a layer")
    active_experts = Slot(whole, "the number of experts a token uses")
    qk_norm = Slot(flag, "the QK-norm switch")
    pretrained = Slot(flag, "whether training starts from trained weights")
    frozen = Slot(flag, "whether some weights are frozen, LoRA apart")
    quantized_bits = Slot(optional(count), "the bits of a quantised base weight")
    prequantized = Slot(optional(text), "the method by which the stored weights are quantised")
    architecture = Slot(text, "the type of the whole model that transformers loads")
    positions = Slot(count, "the longest sequence that the model is built for")
    chat_format = Slot(text, "the chat format that the model's tokenizer has tokens for")
    resize_embeddings = Slot(flag, "the embedding resize switch")


class Lora(Group):
    prefix = "lora"
    rank = Slot(optional(count), "the LoRA rank")
    targets = Slot(values.names, "the modules that LoRA adapts")
    dropout = Slot(fraction, "the dropout on LoRA's input")


class Optim(Group):
    prefix = "optim"
    name = Slot(values.optimizer, "the optimizer")
    fused = Slot(flag, "the fused optimizer switch")
    foreach = Slot(flag, "whether an optimizer that is not fused steps all tensors at once")
    paged = Slot(flag, "whether the optimizer's state may spill to the host")
    in_backward = Slot(flag, "whether the optimizer steps during the backward pass")
    lr = Slot(number, "the peak learning rate")
    eps = Slot(number, "the optimizer's epsilon")
    beta1 = Slot(values.first_beta, "the decay of the optimizer's momentum")
    beta2 = Slot(values.second_beta, "the decay of the optimizer's squared gradients")
    weight_decay = Slot(values.signed, "the weight decay")


class Schedule(Group):
    prefix = "schedule"
    steps = Slot(count, "the run's length in steps")
    epochs = Slot(number, "the run's length in epochs")
    seconds = Slot(values.duration, "the time after which the trainer stops itself")
    step_seconds = Slot(number, "the measured seconds of one step")
    warmup_steps = Slot(whole, "the warm-up in steps")
    warmup_ratio = Slot(fraction, "the warm-up as a share of the run")
    decay_steps = Slot(count, "the step at which the learning rate's decay ends")
    min_lr = Slot(number, "the learning rate that the decay ends at")


class Batch(Group):
    prefix = "batch"
    micro = Slot(count, "the rows a device takes in one forward pass")
    accumulation = Slot(count, "the forward passes in one step")
    per_node = Slot(count, "the rows a node takes in one step")
    total = Slot(count, "the rows in one step, over all devices")
    size = Slot(count, "a batch size that may be a device's or the total")
    token_budget = Slot(optional(count), "the tokens a device takes in one forward pass")
    step_tokens = Slot(count, "the most tokens in one step, over all devices")
    paired = Slot(flag, "whether a row is a preference pair")

    @property
    def forward_pass(self) -> tuple[Fact[int | None], ...]:
        """The facts that can set the size of a forward pass, each outranking those after it."""
        return self.token_budget, self.micro, self.size


class Data(Group):
    prefix = "data"
    seq_len = Slot(count, "the longest row in tokens")
    target_len = Slot(count, "the longest target in tokens, where that is capped apart from the source")
    varying = Slot(flag, "whether batches differ in shape")
    padded = Slot(flag, "whether batches carry a padding mask")
    pad_multiple = Slot(optional(count), "the multiple that lengths are padded to")
    image_size = Slot(count, "the side of an image in pixels")
    workers = Slot(whole, "the loader workers of one process")
    prefetch = Slot(whole, "the batches that each worker loads ahead")
    persistent = Slot(flag, "whether workers are kept between epochs")
    cached = Slot(flag, "whether the decoded dataset is kept in RAM")
    rows = Slot(count, "the rows in the training set")
    file_size = Slot(parse_size, "the size of the largest data file, where a worker reads one whole")


class Precision(Group):
    prefix = "precision"
    compute = Slot(values.dtype, "the precision of the forward pass")
    weights = Slot(values.dtype, "the precision of the stored weights")
    master = Slot(flag, "whether the optimizer keeps an fp32 copy of 16-bit weights")
    adapters = Slot(values.dtype, "the precision of LoRA's own weights")
    nested_scales = Slot(flag, "whether the scales of quantised weights are quantised too")


class Attention(Group):
    prefix = "attention"
    backend = Slot(values.attention_backend, "the attention backend")
    cudnn = Slot(flag, "whether the code lets PyTorch pick cuDNN attention")
    dropout = Slot(fraction, "the attention dropout")


class Memory(Group):
    prefix = "memory"
    checkpointing = Slot(flag, "activation checkpointing")
    recomputed = Slot(fraction, "the share of a layer's activations that selective checkpointing drops")
    by_operator = Slot(flag, "whether checkpointing keeps attention and every second matrix product")
    compiled = Slot(flag, "whether the layers run as fused kernels, by torch.compile or Liger")
    compiled_loss = Slot(flag, "whether the loss is compiled")
    chunked_loss = Slot(flag, "whether the loss avoids holding all logits")
    offload = Slot(flag, "whether state is offloaded to the host")
    weight_offload = Slot(flag, "whether the offloaded state includes the weights")
    activation_offload = Slot(flag, "whether saved activations are offloaded to the host")
    reference_model = Slot(flag, "whether a frozen copy of the model is kept")
    teacher_params = Slot(count, "the parameters of a frozen teacher model")


class Parallel(Group):
    prefix = "parallel"
    gpus = Slot(count, "the number of GPUs in all")
    nodes = Slot(count, "the number of nodes")
    processes = Slot(count, "the training processes on a node")
    sharding = Slot(one_of(*SHARDING_LEVELS), "what is sharded across GPUs")
    model_split = Slot(count, "the GPUs that share one copy of the model")
    tensor = Slot(count, "the degree of tensor parallelism")
    pipeline = Slot(count, "the degree of pipeline parallelism")
    context = Slot(count, "the degree of context parallelism")
    expert = Slot(count, "the degree of expert parallelism")
    data = Slot(count, "the degree of data parallelism, where the config fixes it")
    zero_stage = Slot(whole, "DeepSpeed's ZeRO stage")
    fsdp = Slot(flag, "the FSDP switch of the Trainer or accelerate")
    wrap_classes = Slot(values.names, "the classes that FSDP wraps")
    shard_group = Slot(count, "the GPUs that one copy is sharded across, where that is not all")
    replicate = Slot(count, "the copies of the model that are each sharded on their own")
    engine = Slot(
        one_of("none", "fsdp1", "fsdp2", "deepspeed", "megatron"), "what spreads the training state across GPUs"
    )
    shards_embeddings = Slot(flag, "whether the embeddings are gathered only while they are used")
    defers_reduction = Slot(flag, "whether FSDP keeps whole gradients while it accumulates")


class Hardware(Group):
    prefix = "hardware"
    device = Slot(values.device, "the device")
    index = Slot(whole, "the one GPU that the config names")


class Saving(Group):
    prefix = "checkpoint"
    enabled = Slot(flag, "whether checkpoints are saved during the run")
    interval = Slot(optional(count), "the steps between checkpoints")
    interval_epochs = Slot(count, "the epochs between checkpoints")
    interval_seconds = Slot(values.duration, "the time between checkpoints")
    at_end = Slot(flag, "whether the last step is saved regardless")
    keep = Slot(optional(count), "the most checkpoints kept")
    weights_only = Slot(flag, "whether checkpoints leave out the optimizer's state")
    dir = Slot(text, "the checkpoint folder")
    location = Slot(text, "the checkpoint folder as an absolute path")
    uploaded = Slot(flag, "whether checkpoints are copied off the machine")
    resume = Slot(flag, "whether the run resumes from a checkpoint")
    source = Slot(optional(text), "the checkpoint to resume from, or `latest` for the newest in the folder")
    newest = Slot(text, "the newest checkpoint that the folder holds already")


class Config(Group):
    prefix = "config"
    loader = Slot(one_of("pyyaml", "pyyaml-typed", "omegaconf", "jsonargparse"), "the library that reads the YAML")
    trainer = Slot(flag, "whether transformers' Trainer gets the settings that bear its names")
    trl = Slot(flag, "whether that Trainer is one of TRL's")
    torch = Slot(text, "the torch that the project pins, where the target has GPUs and does not give its version")


class Allocation(Group):
    """What the launchers ask for or allow. Counts and sizes are those of one node."""

    prefix = "job"
    program = Slot(text, "the script, module or command that trains")
    launcher = Slot(text, "what starts the training processes")
    nodes = Slot(count, "the nodes that are allocated")
    tasks = Slot(count, "the SLURM tasks on a node")
    gpus = Slot(whole, "the GPUs that the job is given on a node")
    without_gpus = Slot(flag, "whether a batch job asks for no GPU, nor for anything that may bring one")
    cpus = Slot(count, "the CPUs that the job is given on a node")
    memory = Slot(parse_size, "the RAM that the job is given on a node")
    shm = Slot(parse_size, "the size of the container's /dev/shm")
    time_limit = Slot(count, "the job's time limit in seconds")
    started_once = Slot(flag, "whether a batch script starts the command itself, rather than srun for each task")
    address = Slot(text, "the host where the nodes meet")
    port = Slot(whole, "the port where the processes meet")
    node_rank = Slot(whole, "the rank that the launcher is given for its node")


class Run:
    """Rules speak of these facts, so one rule serves every framework."""

    def __init__(self, dialect: str, env: Environment, sheet: Sheet | None = None) -> None:
        self.dialect = dialect
        self.env = env
        self.sheet = sheet = sheet or Sheet()
        self.model = Model(sheet)
        self.lora = Lora(sheet)
        self.optim = Optim(sheet)
        self.schedule = Schedule(sheet)
        self.batch = Batch(sheet)
        self.data = Data(sheet)
        self.precision = Precision(sheet)
        self.attention = Attention(sheet)
        self.memory = Memory(sheet)
        self.parallel = Parallel(sheet)
        self.hardware = Hardware(sheet)
        self.checkpoint = Saving(sheet)
        self.config = Config(sheet)
        self.job = Allocation(sheet)
        self.estimator: Callable[[], Fact[MemoryEstimate]] = _no_estimate
        self.budget = Budget()
        self.paths: tuple[NamedPath, ...] = ()
        self.checkpoints: list[Checkpoint] = []  # those that it starts from, where this host has them
        self.invalid: list[Problem] = []  # values that the framework's keys cannot take
        self.own_parser: OwnParser | None = None
        self.refusals: Fact[list[Refusal]] | None = None  # Hydra's, where it starts the run
        self.configs: dict[str, Keys] = {}  # by framework: the trainer's, and DeepSpeed's or accelerate's beside it

    @cached_property
    def estimate(self) -> Fact[MemoryEstimate]:
        with watch_assumptions():  # its bounds allow for them, so they do not count against the rule that asks first
            return self.estimator()

    def drop_estimates(self) -> None:
        """They refer back to the run, and so keep it and all its files until garbage is looked for."""
        self.estimator, self.estimate, self.budget = _no_estimate, _no_estimate(), Budget()

    def keys(self, *frameworks: str) -> Keys:
        """The settings of the first of these frameworks that the run uses. With none, the rule does not apply."""
        for framework in frameworks:
            if framework in self.configs:
                return self.configs[framework]
        raise NotApplicableError

    def with_facts(self, changes: dict[str, object]) -> "Run":
        """The run as it would be with other values."""
        twin = Run(self.dialect, self.env, self.sheet.copy())
        twin.configs = self.configs
        for name, value in changes.items():
            twin.sheet[name] = Fact(value, "set")
        return twin


def _no_estimate() -> Fact[MemoryEstimate]:
    return Fact.unknown("model.params")


def run_fact_names() -> list[str]:
    return [name for name in SLOTS if not name.startswith("machine.")]
