import os
import subprocess
import sys

import pytest

from helpers import FIXTURES


@pytest.fixture(autouse=True)
def _own_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("PYTORCH_", "TORCH_", "CUDA_", "SLURM_", "PRE_COMMIT", "GIT_")) or name.endswith("_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # the tests run side by side


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    """The environment in which a new process loads the stub driver, playing a scenario."""
    if sys.platform != "linux":
        pytest.skip("the stub is an ELF library")
    folder = tmp_path_factory.mktemp("nvml")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", FIXTURES / "nvml/stub.c"], check=True)
    return lambda scenario: {"LD_LIBRARY_PATH": str(folder), "NVML_STUB": scenario}
