"""Each test works in an empty folder, with its own caches and no way to the hub."""

import json
import os
import shutil
from pathlib import Path

# Before torch reads them. Runs repeat bit for bit only on a CPU, with equally many threads.
os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")

import pytest
import torch
from safetensors.torch import load_file, save_file

PROJECT = Path(__file__).resolve().parents[2]
CHECKPOINTS = PROJECT / "tests/fixtures/checkpoints"


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """A hub cache in which tiny checkpoints have the names that the shipped recipes use."""
    home, commit = tmp_path_factory.mktemp("hub"), "0" * 40
    names = {
        "google--flan-t5-base": "flan",
        "cross-encoder--ms-marco-MiniLM-L6-v2": "bert",
        "google--flan-t5-small": "flan",
    }
    for name, tiny in names.items():
        folder = home / f"hub/models--{name}"
        copy = shutil.copytree(CHECKPOINTS / tiny, folder / "snapshots" / commit)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(commit)
        if tiny == "bert":
            tensors = load_file(copy / "model.safetensors")
            key = next(key for key in tensors if "position_embeddings" in key)
            tensors[key] = torch.cat([tensors[key]] * 4)
            save_file(tensors, copy / "model.safetensors")
            config = json.loads((copy / "config.json").read_text())
            config["max_position_embeddings"] *= 4
            (copy / "config.json").write_text(json.dumps(config))
    return home


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch, hub):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCSTRUCT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(hub))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    (tmp_path / "checkpoints").symlink_to(CHECKPOINTS)
    shutil.copy(PROJECT / "examples/kettle.pdf", tmp_path)


def notes(numbers):
    """Examples of many lengths, for any task."""
    return [
        {
            "text": f"# Note\n\n## Data\n\nIt is {number}.{' We test.' * (number % 7)}\n\nThe end.",
            "question": "Which data?",
            "answers": ["the model", "data"][number % 2],
            "label": "ab"[number % 2],
            "evidence": ["The end", f"It is {number}"][number % 2],
        }
        for number in numbers
    ]


SPLITS = {"train": notes(range(12)), "dev": notes(range(12, 17)), "test": notes(range(17, 22))}


def write_recipe(family="led", checkpoint="led", head="heads.label = 'classifier'", top=""):
    """A recipe without data, which trains for two steps."""
    task = "type = 'classification'\nlabels = ['a', 'b']"
    Path("recipe.toml").write_text(
        f"""encoder = {{ type = '{family}', checkpoint = 'checkpoints/{checkpoint}', max_tokens = 120 }}
        optimizer.lr = 0.003
        {top}
        [tasks.own]
        {"type = 'question-answering'" if "answer" in head else task}
        {head}
        train = {{ steps = 2, batch = 2 }}"""
    )
