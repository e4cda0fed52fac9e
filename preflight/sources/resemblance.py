"""Whether a file that does not parse is meant to be a training config."""

import re

from preflight.core.document import Document

# It has no keys, so its lines must tell.
_TRAINING_WORDS = (
    r"\w*(\blr|_lr|learning_rate)",
    r"\w*(batch_size|micro_bs|max_tokens)\w*",
    r"\w*warmup\w*",
    r"\w*(epochs|(max|total|train)_steps)",
    r"optim(izer)?",
    r"(name_model|model_name_or_path|base_model)",
)


def resembles_training_config(document: Document) -> bool:
    text = document.source.text
    keys = "\n".join(re.findall(r"""(?m)(?:^|[{,])[ \t]*["']?([\w.-]{1,64})["']?[ \t]*[:=]""", text))
    is_template = re.search(r"(?m)^[ \t]*\{[{%]|[:=][ \t]*\{\{", text)
    return not is_template and sum(bool(re.search(f"(?mi)^{words}$", keys)) for words in _TRAINING_WORDS) >= 2
