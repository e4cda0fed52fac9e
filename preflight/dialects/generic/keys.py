"""How home-grown trainers spell things. A name is matched whole, in snake case."""

import re
from typing import Any

from preflight.catalog.models import find_model, size_in_name
from preflight.core import values
from preflight.core.records import dataclass
from preflight.core.values import Parser

# Sections, matched against each word of a section's name.
MODEL = r"model|arch|architecture|net|network|transformer|gpt|llm|backbone"
OPTIMIZER = r"optim|optimizer|optimiser|optimization|opt|solver"
SCHEDULE = r"sched|schedule|scheduler"
TRAINING = r"train|training|trainer|solver|run"
DATA = r"data|datasets?|dataloader|loader|datamodule|sampler|batch|batching"
SAVING = r"checkpoints?|checkpointing|checkpointer|ckpts?|save|saving"

# What these sections hold is not the training run's.
FOREIGN_SECTION = (
    r"value|sample|(?!actor_)(.*_)?(eval|evals|evaluation|evaluators?|val|valid|validation|test|testing|predict|inference|generation|generate"
    r"|sampling|profil(e|er|ing)|wandb|neptune|mlflow|tracker|hydra|sweep|search|filter|tokenizer|teachers?|ema|vocoder"
    r"|discriminator|(optim|scheduler|network)(_conf)?_d|swa|judge|reward|ref|reference|draft|embedder|retriever"
    r"|critic|env_runner|server|rollout|vllm|cache|autotuning|(cond|first)_stage|vae)(_.*)?"
)
SIGNS_OF_RL = (
    r".*timesteps|(n|num)_envs|rollout.*|replay_.*|env_(id|name)|num_generations"  # the first is diffusion's too
)


@dataclass(frozen=True, eq=False)
class Spelling:
    fact: str
    names: str
    within: str | None = None  # for a name too common to trust outside its section
    parse: Parser[Any] | None = None


def _batches(raw: object) -> int:
    """Composer writes 100ba for 100 steps; other units are not steps."""
    match = re.fullmatch(r"(\d{1,15})ba", str(raw))
    if not match:
        raise ValueError("expected a number of steps")
    return int(match[1])


def _days_to_seconds(raw: object) -> int:
    """A bare number does not say its unit."""
    return values.duration(raw if ":" in str(raw) else None)


def _published_model(raw: object) -> str:
    """Under a vague key, a path may as well be where the model is saved."""
    if isinstance(raw, str) and not re.search(r"\.[a-z]{2,11}$", raw) and (find_model(raw) or size_in_name(raw)):
        return raw
    raise ValueError("expected a published model's name")


def _folder(raw: object) -> str:
    if not isinstance(raw, str) or re.search(r"\.(pt|pth|ckpt|bin|safetensors|jsonl?|csv|txt)$", raw):
        raise ValueError("expected a folder")
    return raw


def switched_on(raw: object) -> bool:
    return str(raw).lower() not in ("false", "none", "0", "no")


def _rank(raw: object) -> int | None:
    return values.whole(raw) or None


def _degree(raw: object) -> int:
    return values.whole(raw) or 1


def _kept(raw: object) -> int | None:
    """-1 keeps all. 0 does in some trainers, and keeps none in others."""
    return None if str(raw) == "-1" else values.count(raw)


def _is_paged(raw: object) -> bool:
    return "paged" in str(raw).lower()


def _gpu_index(raw: object) -> int:
    return values.whole(str(raw).lower().partition("cuda:")[2])


_STEP = r"(steps?|iters?|iterations?|updates?)"
_PER_DEVICE = r"per_(gpu|device|rank|replica|card)"
_MICRO = r"(device_|ppo_)?(train_)?micro_?(train_)?(batch(_?size)?|bsz?)"
_DEGREE = r"(_model)?_parallel(ism)?(_size|_degree|_dim)?"
_PARALLEL = r"parallel|parallelism|distributed|"
_SAVED = r"(checkpoints?|ckpts?|saves)"
_TIME_UNITS = {"seconds": r"(seconds|secs?)", "minutes": r"(minutes|mins?)", "hours": r"(hours|hrs)"}
_BY_THE_CLOCK = (
    (
        "checkpoint.interval_seconds",
        r"(save|checkpoints?|ckpt)(_checkpoints?)?(_time)?(_(every|interval|freq))?(_n)?",
        None,
    ),
    ("checkpoint.interval_seconds", r"(every|interval)(_n)?", SAVING),
    ("schedule.seconds", r"exit_duration_in|max_(train(ing)?|run)(_?time)?|stop_time", None),
)

SPELLINGS = (
    Spelling("model.name", r"(pretrained_|actor_)?model_(name|id)_or_path"),
    Spelling("model.name", r"name_or_path|hf_name", MODEL),
    Spelling("model.name", r"(pretrained|base|hf|bert)_model(_name|_id)?|model_(name|id)"),
    Spelling("model.name", r"model", f"{MODEL}|{TRAINING}|policy|actor|"),  # a loss may have a model of its own
    Spelling("model.name", r"name|id|backbone", MODEL),
    Spelling("model.name", r"(pretrained_|base_)?model_(path|checkpoint)|llm_path|init_from", parse=_published_model),
    Spelling("model.name", r"llm(_name)?|model_family|hf_checkpoint", parse=_published_model),
    Spelling("model.name", r"path|pretrained|checkpoint", MODEL, _published_model),
    Spelling("model.layers", r"(n|num)_?(hidden_|encoder_|enc_)?(layers?|blocks)"),
    Spelling("model.layers", r"layers|depth", MODEL),
    Spelling("model.decoder_layers", r"((n|num)_)?(decoder|dec)_layers"),
    Spelling("model.hidden", r"d_model|n_embd|(hidden|model|embed)_(size|dim)|hidden_width|(emb|trans(former)?)_dim"),
    Spelling("model.hidden", r"dim|width|hidden", MODEL),
    Spelling("model.heads", r"(n|num)_?(attention_|attn_)?heads?|attention_heads"),
    Spelling("model.heads", r"heads", MODEL),
    Spelling("model.kv_heads", r"((n|num)_)?(kv|key_value)_heads?"),
    Spelling("model.head_dim", r"head_(dim|size)|d_head|d_kv"),
    Spelling("model.ffn", r"d_ffn?|(ffn?|mlp|intermediate)(_hidden)?_(size|dim)|dim_feedforward|n_inner"),
    Spelling("model.vocab", r"vocab_size|n_vocab"),
    Spelling("model.positions", r"max_position_embeddings|n_positions"),
    Spelling("model.tied", r"tie_(word_)?(embeddings|weights)|weight_tying|tied_embeddings"),
    Spelling("model.experts", r"(moe_)?(n|num)_(local_|routed_|moe_)?experts"),
    Spelling("model.active_experts", r"num_experts_per_tok|moe_(router_)?top_?k"),
    Spelling("model.qk_norm", r"(use_)?qk_(layer_?)?norm"),
    Spelling("model.params", r"(n|num)_(params|parameters)"),
    Spelling("model.pretrained", r"pretrained"),
    Spelling("model.resize_embeddings", r"resize_(token_)?embeddings?|resize_vocab"),
    Spelling("lora.rank", r"lora_(r|rank|dim)", parse=_rank),
    Spelling("lora.rank", r"r|rank", r"lora|peft", _rank),
    Spelling("lora.targets", r"(lora_)?target_modules"),
    Spelling("optim.name", r"(optim|optimizer|optimiser)(_name|_type)?"),
    Spelling("optim.name", r"name|type|target|component|class_path", OPTIMIZER),
    Spelling("optim.paged", r"(optim|optimizer|optimiser)(_name|_type)?", parse=_is_paged),
    Spelling("optim.paged", r"name|type|target|class_path", OPTIMIZER, _is_paged),
    Spelling("optim.fused", r"fused", OPTIMIZER),
    Spelling("optim.lr", r"((max|peak|init|initial|train|actor)_)?(lr|learning_?rate)|lr_(max|peak)"),
    Spelling("optim.eps", r"adam_eps(ilon)?"),
    Spelling("optim.eps", r"eps|epsilon", OPTIMIZER),
    Spelling("optim.beta1", r"(adamw?|opt|optim|optimizer)_beta(s|_?1)"),
    Spelling("optim.beta1", r"beta(s|_?1)", f"{OPTIMIZER}|{TRAINING}|"),
    Spelling("optim.beta2", r"(adamw?|opt|optim|optimizer)_beta(s|_?2)"),
    Spelling("optim.beta2", r"beta(s|_?2)", f"{OPTIMIZER}|{TRAINING}|"),
    Spelling("optim.weight_decay", r"(adamw?_)?weight_decay|wd"),
    Spelling("schedule.min_lr", r"(min|minimum|end|final)_(lr|learning_rate)|(lr|learning_rate)_(min|end)|eta_min"),
    Spelling("schedule.decay_steps", r"lr_decay_iters"),
    Spelling("schedule.steps", rf"(max|total|(max_|total_|num_|n_)?(train|training))_{_STEP}"),
    Spelling("schedule.steps", r"((n|num)_)?(steps|iters?|iterations|updates)", f"{TRAINING}|{OPTIMIZER}|"),
    Spelling("schedule.steps", r"max_duration", parse=_batches),
    Spelling("schedule.epochs", r"((max|num|n|total)_(train_)?|n)?epochs|(max|num|n|total)_?epoch|number_of_epochs"),
    Spelling("schedule.warmup_steps", rf"(lr_|num_|n_)?warm_?up_{_STEP}"),
    Spelling("schedule.warmup_steps", r"t_warmup", parse=_batches),
    Spelling("schedule.warmup_ratio", r"(lr_)?warm_?up_(ratio|fraction|frac|proportion)"),
    Spelling("batch.micro", rf"{_MICRO}_{_PER_DEVICE}(_for_update)?"),
    Spelling("batch.micro", rf"(?!ppo){_MICRO}"),  # verl's older `ppo_micro_batch_size` is over all GPUs
    Spelling(
        "batch.micro", rf"(train_)?batch(_size)?_{_PER_DEVICE}|({_PER_DEVICE}|device|local)_(train(ing)?_)?batch_?size"
    ),
    Spelling("batch.micro", rf"batch_gpu|(samples|imgs|images|bs)_{_PER_DEVICE}"),
    Spelling("batch.accumulation", r"(n|num)_micro_?batches"),
    Spelling("batch.accumulation", r"(grad(ient)?_)?acc(um(ulation|ulate)?)?_(steps?|freq|count|every|factor)"),
    Spelling("batch.accumulation", r"grad(ient)?_acc(um(ulation)?)?|(num|n)_(grad_)?accum(ulation)?(_steps)?"),
    Spelling(
        "batch.accumulation", r"accum_(grad(_iters)?|iters?)|accumulate_grad_batches|batch_accumulation_per_replica"
    ),
    Spelling("batch.total", r"(train_)?(global|effective)_(train_)?batch(_size)?"),
    Spelling("batch.size", r"(train_)?batch_?size|batch_size_train(ing)?|bsz"),
    Spelling("batch.token_budget", r"(max_)?tokens_per_batch|(max_)?batch_tokens|batch_size_tokens|token_budget"),
    Spelling("data.seq_len", r"(max_)?(total_|train_|encoder_)?(seq|sequence|context|ctx)_?(len|length)"),
    Spelling("data.seq_len", r"input_length|cutoff_len|tokens_per_sample|n_ctx|(max_)?context_width"),
    Spelling("data.seq_len", r"length", "model"),
    Spelling("data.seq_len", r"block_size", f"{MODEL}|{DATA}|{TRAINING}|"),
    Spelling("data.seq_len", r"(model_)?max_(source_|input_)?(len|length)"),
    Spelling("data.target_len", r"max_target_len(gth)?"),
    Spelling("data.pad_multiple", r"pad_to_multiple(_of)?"),
    Spelling("data.workers", rf"((data_?)?loader_)?(num|n)_(data_)?workers?(_{_PER_DEVICE})?|data_?loader_workers"),
    Spelling("data.workers", rf"workers(_{_PER_DEVICE})?", f"{DATA}|{TRAINING}|"),
    Spelling("data.workers", r"(n|num)_cpus?", f"{DATA}|"),
    Spelling("data.prefetch", r"(data_?loader_)?prefetch_factor"),
    Spelling("data.persistent", r"(data_?loader_)?persistent_workers"),
    Spelling("data.rows", r"(n|num)_train(ing)?_(examples|images)|train_num_samples|dataset_size"),
    Spelling("data.image_size", r"(train_)?(image|img)_(size|res|resolution)|imgsz"),
    Spelling("data.image_size", r"resolution|crop_size|gt_size", f"{DATA}|{TRAINING}|"),
    Spelling("precision.compute", r"(mixed_)?precision|(amp|compute|autocast)_dtype"),
    Spelling("precision.weights", r"(model_)?(param|params|weight|weights)_dtype|(model|torch)_dtype"),
    Spelling("attention.backend", r"(attention|attn)(_(impl|implementation|backend|type|fn))?"),
    Spelling("attention.cudnn", r"(use_|enable_)?cudnn_(sdpa?|attention|attn)"),
    Spelling("attention.dropout", r"(attention|attn)_(dropout|pdrop)"),
    Spelling(
        "memory.checkpointing", r"(use_|enable_)?(gradient|grad|activation|act)_(checkpoint(ing)?|ckpt)(_enabled?)?"
    ),
    Spelling("memory.checkpointing", r"checkpoint_activations"),
    Spelling("memory.checkpointing", r"use_checkpoint|checkpointing", MODEL),
    Spelling("parallel.gpus", r"(n|num)_?gpus?|(distributed_)?world_size"),
    Spelling("parallel.tensor", rf"(ds_)?tensor{_DEGREE}|model_parallel_size|tp_(size|degree)", parse=_degree),
    Spelling("parallel.tensor", r"tp", _PARALLEL),
    Spelling("parallel.pipeline", rf"pipe(line)?{_DEGREE}|pipeline_stages|pp_(size|degree)", parse=_degree),
    Spelling("parallel.pipeline", r"pp", _PARALLEL),
    Spelling("parallel.context", rf"(context|ulysses_sequence){_DEGREE}|cp_(size|degree)|ring_attn_size"),
    Spelling("parallel.context", r"cp", _PARALLEL),
    Spelling("parallel.expert", rf"expert{_DEGREE}|ep_(size|degree)"),
    Spelling("hardware.device", r"device(_type)?"),
    Spelling("hardware.index", r"device", parse=_gpu_index),
    Spelling("checkpoint.enabled", r"enabled?", SAVING),
    Spelling("checkpoint.interval_epochs", r"(save|checkpoint|ckpt)_((every|interval|freq)_)?(n_)?epochs?"),
    Spelling("checkpoint.interval_epochs", r"(every|interval)_(n_)?epochs?", SAVING),
    Spelling("checkpoint.interval", rf"(save|checkpoint|ckpt)_(every|interval|freq|frequency)_(n_)?{_STEP}"),
    Spelling("checkpoint.interval", rf"(save|checkpoint|checkpointing|ckpt)_(per_)?{_STEP}"),
    Spelling("checkpoint.interval", rf"(every|interval)_(n_)?(train_)?{_STEP}", SAVING),
    *(
        Spelling(fact, rf"({names})_{written}", within, values.duration_in(unit))
        for fact, names, within in _BY_THE_CLOCK
        for unit, written in _TIME_UNITS.items()
    ),
    Spelling("schedule.seconds", r"max_time|checkpoint_must_save_by", parse=_days_to_seconds),
    Spelling("checkpoint.keep", rf"(save|{_SAVED})_total_limit|keep_interval_updates|num_ckpt_keep", parse=_kept),
    Spelling("checkpoint.keep", rf"(save_)?(max|num)_((step_)?{_SAVED}_)?to_keep|max_{_SAVED}(_num)?", parse=_kept),
    Spelling("checkpoint.keep", rf"keep_(last|latest)(_[nk])?(_{_SAVED})?|keep_checkpoint", parse=_kept),
    Spelling("checkpoint.keep", r"keep|(save|keep)_top_k", f"{SAVING}|dump", _kept),
    Spelling("checkpoint.dir", r"(checkpoints?|ckpt|save)_(dir|folder|directory)|save_path"),
    Spelling("checkpoint.dir", r"dir|folder|directory|dirpath", SAVING),
    Spelling("checkpoint.dir", r"path", SAVING, _folder),
    Spelling("checkpoint.dir", r"(output|out|run|dump)_(dir|folder|path)", parse=_folder),
)
