"""Whether transformers can build the model as it is asked to."""

from preflight import Fact, Finding, Findings, Machine, Run, rule
from preflight.catalog.architectures import Architecture, find_architecture
from preflight.core import values
from preflight.core.fix import Fix, SetValue
from preflight.core.keys import Keys

# Plain `chatml` is left out: people move any model to it on purpose.
_CHAT_FORMATS = {
    "llama3": "llama3 llama3_2_vision",
    "chatml": "qwen qwen3 qwen3_nothink qwen_25 qwen2_vl",
    "gemma": "gemma gemma2 gemma3",
    "phi": "phi phi_3 phi_35",
    "glm4": "glm4",
    "inst": "llama2 mistral mistral_v1 mistral_v2v3",
}
_ADDS_TOKENS = "resize_vocab add_tokens add_special_tokens new_special_tokens tokens special_tokens.eos_token"
_RECENT = (5,)  # a backend that came this late is lacking on many machines


def loader_keys(run: Run) -> Keys:
    """The settings of a trainer that loads its model through transformers."""
    return run.keys("hf", "axolotl", "llamafactory", "generic")


def architecture_of(run: Run) -> Architecture | None:
    return find_architecture(run.model.architecture.get(""))


def is_stock_program(run: Run) -> bool:
    """Whether the framework's own code reads the keys, rather than a script that we have not seen."""
    return run.dialect in ("axolotl", "llamafactory") or run.job.program.get("").startswith(("trl ", "trl."))


def _trusts_code(run: Run) -> Fact[bool]:
    return loader_keys(run).get("trust_remote_code", values.flag, False)


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


@rule("error")
def model_newer_than_transformers(run: Run, machine: Machine) -> Findings:
    """The installed transformers does not know this type of model, so loading it raises.

    The message is "Transformers does not recognize this architecture", or a bare KeyError. With `trust_remote_code`
    this is a warning, since the model's repository may hold code of its own.

    Example, bad (-) and good (+):

    ```diff sft.yaml
    - model_name_or_path: Qwen/Qwen3-0.6B
    + model_name_or_path: Qwen/Qwen2.5-0.5B
      learning_rate: 2.0e-5
    ```

        preflight check sft.yaml --target none --set packages.transformers=4.46.3

    Sources:
    - transformers, `models/auto/configuration_auto.py`, and the models of each release from 4.28.
    """
    built, installed = architecture_of(run), machine.packages.release("transformers")
    if built and built.since and installed and installed < built.since:
        version = machine.packages.get("transformers")
        yield Finding(
            f"{run.model.name} is a {built.type} model, which transformers {version} does not have",
            at=[run.model.name, version],
            help=f"install transformers {_dotted(built.since)} or later",
            severity="warning" if _trusts_code(run).get(True) else None,
        )


@rule("error")
def remote_code_not_trusted(run: Run, machine: Machine) -> Findings:
    """This model's code is in its own repository, and transformers will not run that without `trust_remote_code`.

    In a terminal it asks first; in a batch job it raises. LLaMA-Factory trusted all code before 0.9.2.

    Example, bad (-) and good (+):

    ```diff axolotl.yml
      base_model: THUDM/chatglm3-6b
    + trust_remote_code: true
      sequence_len: 1024
      micro_batch_size: 1
    ```

        preflight check axolotl.yml --target none

    Sources:
    - transformers, `dynamic_module_utils.py`: `resolve_trust_remote_code`.
    - LLaMA-Factory, `hparams/model_args.py`.
    """
    built = architecture_of(run)
    if not built or built.since is not None or not is_stock_program(run):
        return
    if run.dialect == "llamafactory" and (machine.packages.release("llamafactory") or (0,)) < (0, 9, 2):
        return
    if not (trust := _trusts_code(run)).value:
        yield Finding(
            f"{run.model.name} needs code from its repository",
            at=[trust, run.model.name],
            help=f"read that code, then {trust.set_to(True)}",
        )


@rule("error")
def attention_not_in_model(run: Run, machine: Machine) -> Findings:
    """transformers has no such attention backend for this type of model, and raises while it loads it.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: google/flan-t5-base
    - attn_implementation: flash_attention_2
    + attn_implementation: eager
      learning_rate: 1.0e-4
    ```

        preflight check sft.yaml --target none

    Sources:
    - transformers, `modeling_utils.py`, and each model's `_supports_flash_attn`, `_supports_sdpa` and
      `_supports_flex_attn`.
    """
    backend, built = run.attention.backend, architecture_of(run)
    if backend.origin != "written" or backend.value not in ("flash", "sdpa", "flex") or not built or not built.since:
        return
    since, installed = built.backends.get(backend.value), machine.packages.release("transformers")
    if since and (since == built.since or (installed >= since if installed else since < _RECENT)):
        return
    # Older trainers patched flash attention in under keys of their own, and LLaMA-Factory replaces some backends.
    is_passed_on = (backend.key or "").endswith("attn_implementation")
    if not is_passed_on and built.type in ("llama", "gpt_oss"):
        return
    is_certain = (is_passed_on or is_stock_program(run)) and (installed or not since)
    yield Finding(
        f"{built.type} models have no {backend} attention"
        + (f" before transformers {_dotted(since)}" if since else ""),
        at=[backend, run.model.name],
        help=backend.set_to("eager") if is_passed_on else f"remove {backend.spelling}",
        fix=Fix(SetValue(backend, "eager"), safe=False) if is_passed_on else None,
        severity=None if is_certain else "warning",
    )


@rule("warning")
def chat_template_of_another_model(run: Run) -> Findings:
    """The template is another family's, so this chat model trains on markers that its tokenizer does not have.

    The run goes through. The markers are cut into plain text, or added as tokens that were never trained, and the
    model that comes out is then served with its own template. Base models are passed over, as are runs that add tokens.

    Example, bad (-) and good (+):

    ```diff sft.yaml
      model_name_or_path: Qwen/Qwen2.5-7B-Instruct
    - template: llama3
    + template: qwen
      finetuning_type: lora
      do_train: true
    ```

        preflight check sft.yaml --target none

    Sources:
    - LLaMA-Factory, `data/template.py`: the templates, and `fix_special_tokens`.
    """
    keys, model = run.keys("llamafactory", "axolotl"), run.model
    template = keys.get("template chat_template", str)
    used = next((format for format, names in _CHAT_FORMATS.items() if template.get("") in names.split()), None)
    if not used or model.chat_format.get(used) == used or keys.get(_ADDS_TOKENS).get(None):
        return
    if {"instruct", "chat", "it"} & set(model.name.value.lower().split("-")):
        own = "tokenizer_default" if run.dialect == "axolotl" else None
        yield Finding(
            f"`{template}` is not the chat template of {model.name}",
            at=[template, model.name],
            help=template.set_to(own) if own else f"set {template.spelling} to this model's own",
        )
