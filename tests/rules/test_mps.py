import sys

import pytest

from helpers import FIXTURES, findings, severities, write
from preflight.catalog.mps import HIGH, LOW

PAIR, BOUNDS, ZERO = "mps-watermark-pair", "mps-watermark-bounds", "mps-watermark-reads-as-zero"
TRAIN = FIXTURES / "mac/train.toml"


def env(high=None, low=None):
    return write(
        "mac.env", "".join(f"{name}={text}\n" for name, text in ((HIGH, high), (LOW, low)) if text is not None)
    )


@pytest.mark.parametrize(
    ("high", "low", "rules"),
    [
        ("0.6", None, [PAIR]),
        ("1.0", None, [PAIR]),
        ("0.7GB", None, [PAIR]),
        ("0.7", "1.0", [PAIR]),
        (None, "1.8", [PAIR]),
        ("1.4", None, []),
        ("2.0", None, []),
        ("0.7", "0.7", []),
        ("0.0", None, []),
        ("0", "2", []),
        ("0.7", "0", []),
        ('"0.7"', "'0.5'", []),
        ("$(cat ratio)", None, []),
        ("2.1", None, [BOUNDS]),
        ("-0.5", None, [BOUNDS]),
        ("nan", None, [BOUNDS]),
        ("0", "2.5", [BOUNDS]),
        (None, "-1", [BOUNDS]),
        ("", None, [ZERO]),
        ("abc", None, [ZERO]),
        ("'\"0.7\"'", None, [ZERO]),
        ("0.7", "0,5", [ZERO]),
    ],
)
def test_watermarks(high, low, rules):
    assert list(findings(env(high, low))) == rules


@pytest.mark.parametrize("high", ["0.05", "0.1", "0.6", "0.99", "1.0", "1.39"])
def test_the_advice_settles_the_pair(high):
    low = findings(env(high))[PAIR]["help"].split()[-1]
    assert float(low) > 0
    assert not findings(env(high, low))


def test_watermarks_are_no_fault_where_they_are_never_read():
    assert not findings(env("0.6"), target="4xH100")
    assert not findings(env("0.6"), write("a.toml", 'device = "cpu"\nlr = 1e-3'), target="M4 Max 64GB")


def test_the_shells_own_variables_count_on_this_host_only(monkeypatch):
    monkeypatch.setenv(HIGH, "0.6")
    config = write("a.toml", 'device = "mps"\nlr = 1e-3')
    assert severities(config, target="local")[PAIR] == "error"
    assert "in the shell's environment" in findings(config, target="local")[PAIR]["message"]
    if sys.platform != "darwin":
        assert PAIR not in findings(write("b.toml", "epochs = 3\nlr = 1e-3"), target="local")
    assert PAIR not in findings(config, target="M4 Max 64GB")


@pytest.mark.parametrize(
    ("high", "low", "target", "rules"),
    [
        (None, None, "M4 Max 64GB", ["mps-no-cap"]),
        ("0.0", None, "M4 Max 64GB", ["mps-no-cap"]),
        ("1.5", None, "M4 Max 64GB", ["mps-no-cap"]),
        ("0.7", "0.5", "M4 Max 64GB", ["mps-cap-too-tight"]),
        ("0.2", "0.1", "M4 Max 64GB", ["out-of-memory", "mps-cap-too-tight"]),
        (None, None, "M3 Ultra 256GB", []),
    ],
)
def test_caps(high, low, target, rules):
    assert list(findings(TRAIN, env(high, low), target=target)) == rules


def test_what_others_hold_crowds_a_mac():
    mac = write("mac.toml", 'memory = "256 GiB"\nmemory_used = "200 GiB"\ngpus = [{ name = "M3 Ultra" }]')
    assert "200.0 GiB that others hold" in findings(TRAIN, target=mac)["mps-no-cap"]["message"]


def test_a_linux_hosts_ram_is_not_taken_for_a_macs():
    assert "mps-no-cap" not in findings(TRAIN, env("0"), target="local")
