"""Trainers whose keys tell them apart, and what their ambiguous keys mean in their own source."""

from collections.abc import Mapping, Sequence

from preflight.core.document import KeyPath
from preflight.core.matching import Names
from preflight.core.records import dataclass

_PER_GPU, _TOTAL = "batch_size_per_gpu", "global_batch_size"


@dataclass(frozen=True)
class Trainer:
    """Both kinds of pattern match the end of a dotted key in snake case, from the start of a name."""

    name: str
    signs: tuple[str, ...]  # each must match some key
    means: Mapping[str, str]  # a key, and a name for it that leaves no doubt; an empty one for a key to pass over


TRAINERS = (
    Trainer(
        "diffusers' examples",
        ("pretrained_(model_name_or_path|teacher_model)|ddpm_num_steps", "^train_batch_size"),
        {"^train_batch_size": _PER_GPU},
    ),
    Trainer(
        "fairseq",
        ("criterion(\\.name)?|arch|update_freq", "max_update|warmup_updates|update_freq|max_sentences|ddp_backend"),
        {"batch_size|max_sentences": _PER_GPU, "max_tokens": "token_budget", "save_interval": "save_every_epochs"},
    ),
    Trainer(
        "Megatron-LM",
        ("micro_batch_size", "(encoder_)?seq_length", "train_(iters|samples)|lr_decay_style"),
        {"save": "save_dir", "save_interval": "save_steps", "kv_channels": "head_dim"},
    ),
    Trainer("Megatron-LM with grouped queries", ("group_query_attention",), {"num_query_groups": "kv_heads"}),
    Trainer("GPT-NeoX", ("pipe_parallel_size",), {"save": "save_dir", "checkpoint_factor": "save_steps"}),
    # It drops both where it has no workers.
    Trainer(
        "OLMo", ("device_train_microbatch_size", "data\\.pad_direction"), {"persistent_workers|prefetch_factor": ""}
    ),
    # Its batch counts tokens.
    Trainer("OLMo-core", (r"^train_module\..*",), {"global_batch_size": ""}),
    # With a gated activation, it counts all three matrices.
    Trainer("GPT-NeoX's Llama", ("pipe_parallel_size", "mlp_multiple_of"), {"intermediate_size": ""}),
    Trainer(
        "open_clip",
        ("^train_data", "^model", "^(warmup|wd|train_num_samples|dataset_type|csv_img_key|local_loss)"),
        {"^batch_size": _PER_GPU, "^warmup": "warmup_steps", "^save_frequency": "save_every_epochs"},
    ),
    Trainer(
        "nanoGPT",
        ("^(max_iters|lr_decay_iters)", "^(block_size|n_embd|eval_iters)"),
        {"^batch_size": _PER_GPU},
    ),
    Trainer(
        "OpenRLHF",
        ("^micro_train_batch_size|^pretrain", "^(zero_stage|max_epochs|micro_train_batch_size)"),
        {"^pretrain": "model_name_or_path", "^train_batch_size": _TOTAL},
    ),
    Trainer("OpenRLHF with sections", (r"^ds\.zero_stage",), {r"^train\.batch_size": _TOTAL}),
    Trainer(
        "verl",
        (r"^actor_rollout_ref\..*",),
        # Its `train_batch_size` counts the prompts of a rollout, which feeds several steps.
        {r"model\.path": "model_name_or_path", "train_batch_size": "", "save_freq": "save_steps"},
    ),
    Trainer(
        "verl's fine-tuning",
        ("partial_pretrain",),
        {"partial_pretrain": "model_name_or_path", "train_batch_size": _TOTAL, "micro_batch_size": ""},
    ),
    Trainer(
        "detectron2",
        (r"^solver\.ims_per_batch",),
        {
            "ims_per_batch": _TOTAL,
            r"solver\.base_lr": "lr",
            r"solver\.steps|backbone\.name": "",
            "checkpoint_period": "save_steps",
        },
    ),
    Trainer("MAE and its descendants", ("^blr",), {"^batch_size": _PER_GPU}),
    Trainer("NeMo", (r"^exp_manager\..*",), {r"train_ds\.(dataloader_params\.)?batch_size": _PER_GPU}),
    Trainer("LAVIS", (r"^run\.batch_size_train", r"^run\.init_lr"), {"batch_size_train": _PER_GPU}),
    Trainer("lingua", (r"^distributed\.fsdp_type", r"^data\.seq_len"), {r"^data\.batch_size": _PER_GPU}),
    Trainer(
        "levanter",
        (r"^trainer\.(mp|per_device_parallelism|num_train_steps)",),
        {
            r"^trainer\.train_batch_size": _TOTAL,
            "per_device_parallelism": _PER_GPU,
            "max_(tune|train)_length": "max_len",
        },
    ),
    Trainer(
        "MaxText",
        ("^base_output_directory|^base_emb_dim|^dataset_type", "^per_device_batch_size"),
        {"^max_target_length": "seq_len", "^checkpoint_period": "save_steps"},
    ),
    # It is the type of the gathered copies, and the shards stay as they are.
    Trainer("FSDP's mixed precision", (r"fsdp\w*\.param_dtype",), {r"fsdp\w*\.param_dtype": "compute_dtype"}),
    # These are a multiplier of the base rate, and the side of a latent.
    Trainer("latent-diffusion", (r"^model\.base_learning_rate",), {r"lr_max|model\.params\.image_size": ""}),
)


def plain_names(paths: Sequence[KeyPath]) -> list[str]:
    """The name of each key, made plain where the trainer is known."""
    keys, names = [".".join(path) for path in paths], [path[-1] for path in paths]
    present = Names(keys)
    for trainer in TRAINERS:
        if all(map(present.ending, trainer.signs)):
            for written, meant in trainer.means.items():
                found = present.ending(written)
                names = [meant if key in found else name for key, name in zip(keys, names, strict=True)]
    return names
