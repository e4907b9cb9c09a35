"""The package gives what the command gives, in Python's terms."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docstruct
import pandas as pd
import pytest
import torch
from conftest import SPLITS, write_recipe
from safetensors.torch import load_file


def command(*arguments):
    return subprocess.check_output(["docstruct", *map(str, arguments)], text=True)


def test_a_document_has_its_nodes_and_shows_markup_as_text():
    last = docstruct.read("kettle.pdf").nodes[-1]
    assert (last.type, last.heading_path, last.page) == ("p", ["Warranty"], 2)
    Path("a.md").write_text("# A\n\n`<script>` costs $2 or $3.")
    page = docstruct.read(Path("a.md"))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert command("--version").split()[1] == docstruct.__version__


def test_a_library_cites_as_the_command_does():
    question = "When do I replace the filter?"
    result = docstruct.Library(["kettle.pdf"], "baseline-bm25").ask(question, top=1)
    assert [(it.document, it.page, it.text) for it in result.evidence] == [
        ("kettle.pdf", 1, "Replace it every six months.")
    ]
    assert "Care &gt; The filter, page 1" in result._repr_html_()
    asked = json.loads(command("ask", "kettle.pdf", "-q", question, "--json"))
    assert docstruct.Library("kettle.pdf").ask(question).record == asked | {"id": ""}


def test_rows_in_memory_are_the_same_run_as_their_files(capsys):
    write_recipe()
    frames = {name: pd.DataFrame(rows).assign(site=float("nan")) for name, rows in SPLITS.items()}
    # The caller's mode must not reach the training.
    with torch.inference_mode():
        [run] = docstruct.run("recipe.toml", data=frames, seed=3)
    assert "train step 2: dev" in capsys.readouterr().err
    for name, rows in SPLITS.items():
        pd.DataFrame(rows).to_json(f"{name}.jsonl", orient="records", lines=True)
    command(
        "run", "recipe.toml", "--seed=3", "--out=o", "--set=tasks.own.data={type='jsonl',path='.'}"
    )
    weights = [Path(it, "own/seed-3/model/model.safetensors") for it in ["o", "runs/recipe"]]
    assert weights[0].read_bytes() == weights[1].read_bytes()

    table = pd.DataFrame(docstruct.results("runs")).set_index(["recipe", "seed", "split", "metric"])
    rows = pd.json_normalize(run.predictions())
    assert len(rows) == 5
    accuracy = (rows["label"] == rows["gold.label"]).mean()
    assert table.value["recipe", 3, "test", "accuracy"] == run.test["accuracy"] == accuracy


def test_a_model_predicts_and_encodes_as_the_command_does():
    write_recipe(top="infusion.emb = ['depth']")
    Path("a.md").write_text("# Note\n\n## Data\n\nWe test.")
    document = docstruct.read("a.md")
    rows = [{"document": it, "question": "Why?", "label": "a"} for it in [document, "a.md"]]
    [run] = docstruct.run("recipe.toml", data={"train": rows + SPLITS["train"]})
    model = docstruct.load(run.model)
    expected = json.loads(command("predict", run.model, "a.md", "--question=Why?", "--json"))
    with ThreadPoolExecutor(4) as threads:
        for result in threads.map(lambda it: model.predict(it, "Why?"), [document, "a.md"] * 2):
            assert result.probabilities == pytest.approx(expected["probabilities"], abs=1e-5)
    command("encode", run.model, "a.md", "--question=Why?", "--out=a.safetensors")
    encoding, batch = model.encode(document, "Why?"), model.inputs(document, "Why?")
    for name, tensor in load_file("a.safetensors").items():
        torch.testing.assert_close(getattr(encoding, name), tensor)
    assert encoding.node_ids == batch["node_ids"] == [node.id for node in document.nodes]
    assert torch.equal(batch["input_ids"][0], encoding.input_ids)
    assert batch["emb"]["depth"][0, batch["node_anchors"]].unique().numel() == 3
    with pytest.warns(docstruct.DocstructWarning, match="past the model's limit"):
        model.encode("kettle.pdf", "Why?")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: docstruct.read("absent.pdf"), "absent.pdf: No such file"),
        (lambda: docstruct.run("led-vanila"), "led-vanilla"),
        (lambda: docstruct.run("led-vanilla", set={"infusion.emb": ["dept"]}), "`depth`"),
        (lambda: docstruct.run("led-vanilla", data=SPLITS), "choose among"),
        (lambda: docstruct.run("ask", data={"trian": []}), "`train`"),
        (lambda: docstruct.run("ask", data={"train": {"text": ["a"]}}), "list of dicts"),
        (lambda: docstruct.run("ask", data={"test": [{"text": b"a"}]}), r"data\['test'\]\[0\]"),
        (lambda: docstruct.load("ask", device="gpu"), "expected auto"),
        (lambda: docstruct.load("minilm-vanilla").to_torch(), "`model` folder"),
        (lambda: docstruct.predictions("runs"), "predictions-test.jsonl"),
    ],
)
def test_bad_input_raises_with_the_cause(call, message):
    with pytest.raises(docstruct.BadInput, match=message):
        call()


HOST = """
import os, random, signal, threading, time
import {first}, {second}
from pathlib import Path

def settings():
    return (
        torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled(),
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark, random.getstate(),
        torch.get_default_dtype(), dict(os.environ), signal.getsignal(signal.SIGTERM),
    )

def press_ctrl_c():
    # This thread runs only if the run has released the GIL.
    log = Path("runs/recipe/own/seed-42/log.jsonl")
    while not log.exists() or len(log.read_text().splitlines()) < 4:
        time.sleep(0.005)
    os.kill(os.getpid(), signal.SIGINT)

before, arguments = settings(), dict(data={splits}, set={{"tasks.own.train.steps": 60}})
threading.Thread(target=press_ctrl_c, daemon=True).start()
try:
    docstruct.run("recipe.toml", **arguments)
except KeyboardInterrupt:
    print("saved:", Path("runs/recipe/own/seed-42/state/last.safetensors").exists())
docstruct.run("recipe.toml", **arguments)
assert settings() == before
"""


@pytest.mark.parametrize("order", [("torch", "docstruct"), ("docstruct", "torch")])
def test_ctrl_c_saves_and_the_host_keeps_its_settings(order):
    write_recipe()
    script = HOST.format(first=order[0], second=order[1], splits=SPLITS)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "saved: True\n"), done.stderr
    assert "continuing from step" in done.stderr


def test_the_module_does_not_link_pythons_part_of_libtorch():
    assert b"libtorch_python" not in Path(docstruct._native.__file__).read_bytes()


def test_a_forked_process_gets_an_error_and_does_not_hang():
    model = docstruct.load("minilm-vanilla")
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            model.inputs("kettle.pdf", "Why?")
        except docstruct.Error as error:
            os._exit(int("spawn" not in str(error)))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
