import os
from pathlib import Path

import pytest

from helpers import write
from preflight import check
from preflight.sources.paths import forget_paths, real_path


@pytest.mark.parametrize(
    "name", ["link/a", "link/../a", "link/", ".", "/", "//a", "a//b", "loop/a", "absent/../link", "root/a", "a/" * 2000]
)
def test_a_real_path_is_the_systems(name):
    write("deep/down/a", "")
    for link, target in (("link", "deep/down"), ("loop", "loop"), ("root", "/")):
        Path(link).symlink_to(target)
    forget_paths()
    assert real_path(name) == os.path.realpath(name)


def test_a_later_check_sees_a_model_folder_that_has_appeared():
    write("a.yaml", "model_name_or_path: weights\nlearning_rate: 1.0e-5\nper_device_train_batch_size: 1\n")
    assert any("`weights` is not one" in notice for notice in check("a.yaml", target="1xH100").notices)
    shape = '"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 128'
    write("weights/config.json", f'{{"model_type": "llama", {shape}, "vocab_size": 100}}')
    assert not check("a.yaml", target="1xH100").notices
