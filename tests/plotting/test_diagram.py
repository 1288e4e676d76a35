import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from rosenblatt import DataError, Network, Unit, diagram, gates
from rosenblatt.plotting.diagram import filter_fontconfig_warnings

ADMISSION_UNIT = Unit([2, 1], bias=-18, names=["Test", "Grade"])


def get_text_positions(model_diagram):
    """Return the (text, x coordinate) pair of each text element in the SVG of `model_diagram`."""
    text_elements = ElementTree.fromstring(model_diagram._repr_svg_()).findall(".//{*}text")
    return [(element.text.strip(), float(element.get("x"))) for element in text_elements]


@pytest.mark.parametrize(
    ("style", "expected_texts"),
    [
        ("inside", ["bias −18"]),
        ("input", ["1", "−18", "Σ ≥ 0"]),
        ("split", ["Σ", "bias −18", "step", "≥ 0"]),
        ("both", ["Σ", "1", "−18", "step", "≥ 0"]),
    ],
)
def test_each_style_shows_weights_and_bias(style, expected_texts):
    actual_texts = [text for text, _ in get_text_positions(diagram(ADMISSION_UNIT, style=style))]
    assert sorted(actual_texts) == sorted(["Test", "Grade", "2", "1", "output", *expected_texts])


def test_activations_are_ordered_left_to_right():
    x_by_text = dict(get_text_positions(diagram(gates.XOR, [1, 1])))
    assert x_by_text["x1 = 1"] < x_by_text["nand = 0"] < x_by_text["xor = 0"]
    assert {"or = 1", "score 1.5", "score −0.5"} <= set(x_by_text)


def test_output_shows_gate_name_and_custom_label():
    x_by_text = dict(get_text_positions(diagram(gates.XOR)))
    assert x_by_text["nand"] < x_by_text["(and)"] < x_by_text["xor"]
    x_by_text = dict(get_text_positions(diagram(gates.OR, [0, 1], output="either")))
    assert {"or", "either = 1"} <= set(x_by_text)


@pytest.mark.parametrize(("unit_name", "expected_heading"), [("AND 2", "AND 2"), ("final", r"final\n(and)")])
def test_output_unit_heading_uses_unit_name(unit_name, expected_heading):
    network = Network(["a", "b"], {unit_name: (gates.AND, ["a", "b"])})
    assert rf'label="{expected_heading}\nbias' in diagram(network).dot


def test_names_are_not_parsed_as_dot():
    names = ['a"]; b -> c [x="', "\\N", "<b>&lt;", "{x|y}\\"]
    x_by_text = dict(get_text_positions(diagram(Unit([1, 2, 3, 4], names=names))))
    assert set(names) <= set(x_by_text)


def test_extension_selects_file_format(tmp_path):
    diagram(gates.XOR).save(tmp_path / "xor.png")
    with Image.open(tmp_path / "xor.png") as image:
        assert image.width > image.height > 200
    with pytest.raises(DataError, match=r"\.svg"):
        diagram(gates.XOR).save(tmp_path / "xor.doc")


def test_only_dot_is_written_without_pygraphviz(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    diagram(ADMISSION_UNIT).save(tmp_path / "a.dot")
    with pytest.raises(ImportError, match=r"pip install.*diagrams"):
        diagram(ADMISSION_UNIT).save(tmp_path / "a.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dot"]


def test_diagram_above_edge_limit_is_rejected(tmp_path):
    with pytest.raises(DataError, match="1,001 weights"):
        diagram(Unit([1] * 1001)).save(tmp_path / "wide.svg")


def test_rendering_prints_no_fontconfig_warning(tmp_path):
    # Fontconfig reads its configuration once per process, so a new process is needed.
    command = [sys.executable, "-m", "rosenblatt", "gate", "xor", "--diagram", tmp_path / "xor.png"]
    assert b"Fontconfig" not in subprocess.run(command, capture_output=True, check=True).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only the Linux wheel warns")
def test_fontconfig_filter_forwards_other_messages(capfd):
    with filter_fontconfig_warnings():
        os.write(2, b"Fontconfig warning: unknown element\nError: no layout\n")
    os.write(2, b"later\n")
    assert capfd.readouterr().err == "Error: no layout\nlater\n"
