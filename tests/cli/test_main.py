import os
import sys
from types import SimpleNamespace

import pytest
import typer.core

from rosenblatt.cli.main import main


def test_tilde_in_expression_is_not_expanded_on_windows(run_cli, capsys, monkeypatch):
    expected = run_cli("gate", "~(a & b)").out
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(os.path, "expanduser", lambda path: path.replace("~", "C:\\Users\\"))
    monkeypatch.setattr(sys, "argv", ["rosenblatt", "gate", "~(a & b)"])
    with pytest.raises(SystemExit):
        main()
    assert capsys.readouterr().out == expected != ""
