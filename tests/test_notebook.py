from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_lesson_notebook_runs_and_outputs_png_svg_and_html(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "lesson.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    mime_types = [mime_type for output in outputs for mime_type in output.get("data", {})]
    assert [mime_types.count(mime_type) for mime_type in ("image/png", "image/svg+xml", "text/html")] == [9, 3, 4]
    assert "converged after 4 updates" in "".join(output.get("text", "") for output in outputs)
