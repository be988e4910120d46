"""Fixtures of the slow suites, which `make test-full` runs in an environment with PyTorch."""

import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
sys.path.insert(0, str(BENCH))


@pytest.fixture(scope="session")
def workload():
    """Gives a workload's folder by name, writing it first if the cache lacks it."""
    from catalog import default_folder

    def find(name):
        folder = default_folder() / name
        if not (folder / "model.onnx").exists():
            subprocess.run([sys.executable, BENCH / "make.py", folder.parent, name], check=True)
        return folder

    return find


@pytest.fixture(scope="session")
def download():
    """Gives the local path of a file on the Hugging Face hub, or skips the test if the hub cannot supply it."""
    from huggingface_hub import errors, hf_hub_download

    def fetch(repo, filename):
        try:
            return Path(hf_hub_download(repo, filename))
        except errors.LocalEntryNotFoundError as error:
            pytest.skip(f"the hub is unreachable and {repo}/{filename} is not cached: {error.__cause__ or error}")

    return fetch
