import gc
import os
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # as in the command


def pytest_make_parametrize_id(val, argname):
    """Name a bytes parameter by `argname`: compressed bytes hold a timestamp, and workers must agree on test ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public data sets, which is not part of the project."""
    directory = os.environ.get("ROSENBLATT_DATA")
    if not directory:
        pytest.skip("ROSENBLATT_DATA does not name the directory of public data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def cases_directory():
    """The directory of small inputs that are regression cases."""
    return Path(__file__).parent / "cases"


@pytest.fixture
def run_cli(capsys):
    """Run the command in this process. The result has `status`, `out` and `err`."""
    from rosenblatt.cli.main import main

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code or 0, out=out, err=err)

    return run_command


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file in a temporary directory, and return its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture(scope="session")
def fruit_rows():
    """A small table as rows of text, header first. A melon is a fruit of over 1,500 g."""
    random = Random(3)
    rows = [["weight", "sugar", "colour", "kind"]]
    for row_index in range(40):
        is_melon = row_index % 2
        weight = random.randint(1600, 2900) if is_melon else random.randint(900, 1400)
        colour = random.choice(["green", "café brown", "red"])
        rows.append([str(weight), f"{random.uniform(5, 15):.2f}", colour, ["pear", "melon"][is_melon]])
    rows[5][1] = rows[8][2] = ""
    return rows


@pytest.fixture
def fruit_file(fruit_rows, write_file):
    return write_file("".join(",".join(row) + "\n" for row in fruit_rows), "fruit.csv")
