import pytest

from preflight.core.span import Source, Span
from preflight_rules.schema.spelling import respelt, slip_of


@pytest.mark.parametrize(
    "written", ["warmup_step", "warmup_stepss", "wramup_steps", "warmap_steps", "warmupsteps", "Warmup-Steps"]
)
def test_a_slip(written):
    assert slip_of(written, ["max_steps", "warmup_steps"]) == "warmup_steps"


@pytest.mark.parametrize(
    ("written", "name"),
    [("use_dora", "use_lora"), ("use_qlora", "use_lora"), ("adam_beta3", "adam_beta2"), ("lora_a", "lora_r")],
)
def test_another_word_is_no_slip(written, name):
    assert slip_of(written, [name]) is None


def test_only_the_name_within_a_flag_is_replaced():
    source = Source("a.sh", "trl sft --max-seq-length=512")
    (edit,) = respelt(Span(source, 8, 28), "max_seq_length", "max-length", safe=True).edits
    assert (edit.span.text, edit.text) == ("max-seq-length", "max-length")


def test_a_name_that_a_variable_gives_has_no_fix():
    assert respelt(Span(Source("a.sh", "$FLAG"), 0, 5), "max_seq_length", "max_length", safe=True) is None
