"""The examples in the README and the docs run, and print what they show."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def capture_output(command, run_cli):
    arguments = shlex.split(command)
    if arguments[0] == "rosenblatt" and not {"|", ">", "<"}.intersection(arguments):
        result = run_cli(*arguments[1:])
        return result.err.splitlines()[-1] if result.status else result.out
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"shell": True, "check": True, "capture_output": True, "text": True}
    return subprocess.run(command, env=os.environ | {"PATH": path}, **options).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_examples_print_documented_output(page, run_cli, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if page.name == "walkthrough.md":
        shutil.copy(request.getfixturevalue("data_directory") / "telco.csv", tmp_path)
    namespace = {}
    for kind, block in re.findall(r"^```(pycon|console)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "pycon":
            test = doctest.DocTestParser().get_doctest(block, namespace, page.name, None, 0)
            report = []
            doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(test, out=report.append, clear_globs=False)
            assert not report, "".join(report)
            namespace = test.globs
            continue
        for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, expected = example.partition("\n")
            actual = capture_output(command, run_cli)
            assert doctest.OutputChecker().check_output(expected, actual, DOCTEST_FLAGS), (command, actual)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_point_to_existing_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
