"""The time and memory of `rosenblatt train` as a separate process, on small, long and wide tables."""

import tempfile
from pathlib import Path

import numpy as np
from processes import ROSENBLATT_COMMAND, make_numeric_table, measure_process
from table_datasets import find_local_paths
from table_learners import PREVIOUS_RELEASE_PATH, make_previous_release_environment

DEFAULT_DATASETS = (
    *("heart", "telco", "adult"),
    *("500x20x2", "10000x20x2", "100000x20x2", "1000000x20x2", "2000x2000x2", "20000x16x26"),
)


def make_nonlinear_table(row_count, column_count, class_count):
    """Return a table whose label depends on sinusoids of 12 columns: four interacting pairs and four main effects."""
    frame = make_numeric_table(row_count, seed=0, column_count=column_count).drop("y")
    X = frame.to_numpy()[:, :12]
    sinusoids = np.sin(2 * (X - X.mean(axis=0)) / X.std(axis=0))
    effects = np.hstack([sinusoids[:, :4] * sinusoids[:, 4:8], sinusoids[:, 8:]])
    rng = np.random.default_rng(0)
    scores = effects @ rng.normal(size=(8, class_count)) * 2 + rng.gumbel(size=(row_count, class_count))
    return frame.with_columns(y=scores.argmax(axis=1))


def measure_scaling(names):
    """Print the usage for each of `names`: a local table, or a synthetic one named ROWSxCOLUMNSxCLASSES."""
    print(f"{'rosenblatt train':28}")
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            path = find_local_paths().get(name)
            if path is None:
                path = Path(directory, f"{name}.csv")
                make_nonlinear_table(*map(int, name.split("x"))).write_csv(path)
            command = [*ROSENBLATT_COMMAND, "train", path]
            repeat_count = 3 if path.stat().st_size < 2**22 else 1
            usage = min(measure_process(*command) for _ in range(repeat_count))
            print(f"{name:28}{usage}", end="")
            if PREVIOUS_RELEASE_PATH:
                environment = make_previous_release_environment()
                previous_usage = min(measure_process(*command, env=environment) for _ in range(repeat_count))
                print("{:7.2f} and {:.2f} times the previous release".format(*np.divide(usage, previous_usage)), end="")
            print(flush=True)
