import sys
import venv
from pathlib import Path

import pytest
import tomli

from helpers import FIXTURES, as_json, cli, write


@pytest.mark.parametrize(
    ("spec", "nodes", "count", "name"),
    [
        ("4xH100", 1, 4, "H100 80GB"),
        ("4 x h100", 1, 4, "H100 80GB"),
        ("128xH100 96GB", 16, 8, "H100 96GB"),
        ("12xA100 40GB", 2, 6, "A100 40GB"),
        ("RTX 4090", 1, 1, "RTX 4090"),
        ("M4 Max 64GB", 1, 1, "Apple M4 Max"),
        ("2xNewcard 48GB", 1, 2, "Newcard 48GB"),
    ],
)
def test_specs(spec, nodes, count, name):
    machine = as_json("machine", "--target", spec)
    assert (machine["nodes"], machine["gpus"][0]["count"], machine["gpus"][0]["name"]) == (nodes, count, name)
    assert "packages" not in machine
    assert as_json("machine", "--target", write("m.toml", cli("machine", "--target", spec).stdout)) == machine


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        ("4xH10O", None, "did you mean `H100`"),
        ("0xH100", None, "names no GPU"),
        ("absent.toml", None, "absent.toml: no such file"),
        ("m.toml", "cpus = 4\nmemroy = '1 GiB'", "m.toml:2:1: unknown key `memroy` (did you mean `memory`?)"),
        ("m.toml", "memory = 64", "m.toml:1:10: `memory`: expected a size with its unit"),
        ("m.toml", "[[gpus]]\nname = 'H100'\ncount = 0", "m.toml:3:9: `gpus.count`"),
        ("m.toml", "[[gpus]]\nname = 'Q7'", "m.toml:2:8: unknown GPU `Q7`"),
        ("m.toml", "[[gpus]]\ncount = 1", "m.toml:1:3: `gpus.name`: field required"),
        ("m.toml", "memory = '0 GiB'", "m.toml:1:10: `memory`: input should be greater than 0"),
        ("", None, "--target is empty"),
        ("m.toml", "cpus = ", "m.toml:1:"),
    ],
)
def test_a_bad_target_names_the_place_and_the_cause(target, text, message):
    if text:
        write(target, text)
    result = cli("machine", "--target", target)
    assert result.exit_code == 2
    assert message in result.stderr


def test_every_key_of_a_version_1_machine_file_is_kept():
    path = FIXTURES / "machines/h100-pod.toml"
    read, written = as_json("machine", "--target", path), tomli.loads(path.read_text())
    written["gpus"][0] |= {"memory": "81559 MiB", "capability": "9.0"}
    assert read == written | {"version": 1}


def test_this_machine_reads_back():
    described = cli("machine").stdout
    assert tomli.loads(described)["cpus"] >= 1
    assert cli("machine", "--target", write("here.toml", described)).stdout == described


@pytest.fixture
def job_environment():
    """Another Python, whose packages fail loudly if they are imported."""
    venv.create("job")
    site = next(Path("job").glob("lib/*/site-packages"))
    write(site / "torch/__init__.py", "open('imported', 'w')")
    write(site / "torch/version.py", "__version__ = '2.10.0+cu130'")
    for folder in ("torch-2.10.0.dist-info", "flash_attn-2.8.3.dist-info"):
        (site / folder).mkdir()
    return Path("job").absolute()


@pytest.mark.parametrize("how", ["--python", "folder", "VIRTUAL_ENV", "PATH"])
def test_packages_are_those_of_the_jobs_python(job_environment, monkeypatch, how):
    flags = {"--python": ["--python", "job/bin/python"], "folder": ["--python", "job"]}.get(how, [])
    if not flags:
        monkeypatch.setenv(how, str(job_environment / "bin" if how == "PATH" else job_environment))
    packages = as_json("machine", *flags)["packages"]
    assert (packages["torch"], packages["flash-attn"], packages["trl"]) == ("2.10.0+cu130", "2.8.3", "")
    assert not Path("imported").exists()


def test_under_pre_commit_our_own_environment_is_not_the_jobs(job_environment, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT", "1")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{job_environment}/bin")
    assert as_json("machine")["packages"]["torch"] == "2.10.0+cu130"
