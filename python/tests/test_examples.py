"""The manual's Python examples and the notebook run, on tiny checkpoints."""

import re
import runpy
import subprocess
from pathlib import Path

import nbclient
import nbformat
from conftest import PROJECT


def test_the_manuals_examples_run():
    subprocess.run(["docstruct", "init", "my-project"], check=True)
    pages = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
    examples = {
        page: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in pages
    }
    assert len(examples[PROJECT / "docs/python.md"]) >= 5
    for blocks in examples.values():
        if any("import docstruct" in block for block in blocks):
            Path("example.py").write_text("\n".join(blocks))
            runpy.run_path("example.py")


def test_the_notebook_goes_from_a_pdf_to_a_table():
    notebook = nbformat.read(PROJECT / "examples/from-pdf-to-table.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=".", timeout=200)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "Error signals" in pages and "evidence_f1" in pages and "<table" in pages
    assert any("train step" in output.get("text", "") for output in outputs)
