"""Ranks on loopback train as one process does."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import CHECKPOINTS, SPLITS

# A batch of 5 divides evenly among neither 2 nor 3 ranks.
RECIPE = """
encoder = { type = 'led', checkpoint = 'led', max_tokens = 120 }
infusion = { emb = ['depth'], tok = ['type'] }
optimizer = { lr = 1e-3, clip = 1 }
[tasks.own]
type = 'question-answering'
data = { type = 'jsonl', path = '.' }
heads = { answer = { type = 'generator', beams = 1, max_tokens = 4 }, evidence = 'node-classifier' }
pretrain = { steps = 4, batch = 4 }
train = { steps = 20, batch = 5, validate_every = 10 }
"""
RUN = ["run", "recipe.toml", "--out=many"]


@pytest.fixture(autouse=True)
def project(sandbox):
    Path("recipe.toml").write_text(RECIPE)
    for name, rows in SPLITS.items():
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = Path(shutil.copytree(CHECKPOINTS / "led", "led"), "config.json")
    values = json.loads(config.read_text())
    rates = ["dropout", "attention_dropout", "activation_dropout"]
    config.write_text(json.dumps(values | dict.fromkeys(rates, 0.0)))


def torchrun(ranks, *arguments):
    launcher = ["torchrun", "--standalone", f"--nproc-per-node={ranks}", "-m", "docstruct"]
    return subprocess.run(
        [*launcher, *arguments], capture_output=True, text=True, timeout=200, check=False
    )


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def assert_as_alone(folder, *flags):
    """Returns the number of steps."""
    alone = ["docstruct", "run", "recipe.toml", "--out=one", *flags]
    subprocess.run(alone, env=os.environ | {"DOCSTRUCT_CACHE": "other"}, check=True)
    one, many = (Path(it, "own/seed-42") for it in ["one", folder])
    losses = [
        [line["loss"] for line in lines(it / "log.jsonl") if "loss" in line] for it in [one, many]
    ]
    assert losses[1] == pytest.approx(losses[0], abs=1e-5)
    assert (many / "metrics.json").read_text() == (one / "metrics.json").read_text()
    ids = [[line["id"] for line in lines(it / "predictions-test.jsonl")] for it in [one, many]]
    assert ids[0] == ids[1]
    return len(losses[0])


def test_two_ranks_give_the_losses_and_metrics_of_one():
    done = torchrun(2, *RUN)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("own, seed 42") == done.stderr.count("2 ranks divide") == 1
    assert assert_as_alone("many") == 24


def test_folds_and_a_selector_on_cached_states_with_fewer_examples_than_ranks():
    flags = [
        "--set=select={recipe='minilm-tree',top=1,set=['tasks.qasper.train.steps=2','runtime.precision=fp32']}",
        "--set=tasks.own={pretrain=false,data.folds=2,train={steps=3,batch=2}}",
    ]
    done = torchrun(3, *RUN, *flags)
    assert done.returncode == 0, done.stderr
    assert assert_as_alone("many", *flags) == 3


def test_probing_divides_its_encoding():
    flags = ["longt5-vanilla", "--profile=quick", "--task=probing"]
    flags += ["--set=encoder.checkpoint=checkpoints/longt5-tglobal"]
    flags += ["--set=encoder.max_tokens=2000", "--set=tasks.probing.pretrain=false"]
    done = torchrun(2, "run", *flags, "--out=many")
    assert done.returncode == 0, done.stderr
    alone = ["docstruct", "run", *flags, "--out=one"]
    subprocess.run(alone, env=os.environ | {"DOCSTRUCT_CACHE": "other"}, check=True)
    one, many = (Path(it, "probing/seed-42/metrics.json").read_text() for it in ["one", "many"])
    assert one == many


def start_by_hand(*folders):
    """Ranks without a launcher that would stop the others, as on several machines."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    shared |= {"WORLD_SIZE": str(len(folders)), "DOCSTRUCT_RANK_TIMEOUT": "6"}
    return [
        subprocess.Popen(
            [sys.executable, "-m", "docstruct", *RUN],
            cwd=folder,
            env=os.environ | shared | {"RANK": str(rank)},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, folder in enumerate(folders)
    ]


@pytest.mark.parametrize(
    ("victim", "blow", "cause", "continued"),
    [
        (1, signal.SIGKILL, "a rank was lost", "continuing from step"),
        (0, signal.SIGKILL, "a rank was lost", "reusing"),
        (1, signal.SIGSTOP, "rank 1 has been silent for 6 s", "reusing"),
        (1, signal.SIGTERM, "interrupted after train step", "continuing from step"),
    ],
)
def test_a_lost_rank_ends_the_job_and_any_number_continue(victim, blow, cause, continued):
    ranks, log = start_by_hand(".", "."), Path("many/own/seed-42/log.jsonl")
    try:
        while not log.exists() or log.read_text().count('"stage":"train"') < 2:
            assert ranks[0].poll() is None, ranks[0].communicate()
            time.sleep(0.002)
        ranks[victim].send_signal(blow)
        message = ranks[1 - victim].communicate(timeout=60)[1]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    assert ranks[1 - victim].returncode == 1 and cause in message, message
    if (victim, blow) == (1, signal.SIGKILL):
        done = torchrun(2, *RUN)
    else:
        done = subprocess.run(["docstruct", *RUN], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and continued in done.stderr, done.stderr
    assert assert_as_alone("many") == 24


def test_another_ranks_mistake_is_reported_by_rank_0():
    Path("elsewhere").mkdir()
    ranks = start_by_hand(".", "elsewhere")
    messages = [rank.communicate(timeout=60)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [2, 2]
    assert "error: rank 1: " in messages[0] and "recipe.toml" in messages[0]
    assert not Path("many").exists()


def test_a_sweep_starts_its_ranks():
    Path("sweep.toml").write_text("recipes = ['recipe.toml']\ngpus = 2")
    subprocess.run(
        [sys.executable, "-m", "docstruct", "sweep", "sweep.toml", "--out=s"], check=True
    )
    assert json.loads(Path("s/recipe/own/seed-42/manifest.json").read_text())["ranks"] == 2
    assert assert_as_alone("s/recipe") == 24


def test_a_slurm_job_asks_for_its_gpus_and_starts_its_ranks(monkeypatch):
    mocks = {
        "scontrol": "echo MaxArraySize = 9",
        "squeue": "true",
        "sbatch": 'echo "$@" > asked; for last; do :; done; cp "$last" job.sh; echo 7',
    }
    Path("bin").mkdir()
    for name, script in mocks.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)
    submit = ["docstruct", "sweep", "sweep.toml", "--slurm"]
    Path("sweep.toml").write_text("recipes = ['recipe.toml']\nslurm = { gpus = 4, gpu_type = 'h' }")
    subprocess.run([*submit, "--out=gpu"], check=True)
    assert "--gres=gpu:h:4" in Path("asked").read_text()
    assert "--ranks=4" in Path("job.sh").read_text()

    stages = "set.tasks.own.pretrain = false"
    Path("sweep.toml").write_text(f"recipes = ['recipe.toml']\ngpus = 2\nslurm.gpus = 0\n{stages}")
    subprocess.run([*submit, "--out=cpu"], check=True)
    subprocess.run(["sh", "job.sh"], check=True)
    assert json.loads(Path("cpu/recipe/own/seed-42/manifest.json").read_text())["ranks"] == 2
