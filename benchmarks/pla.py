"""Time `pla` against scikit-learn's Perceptron on the same unshuffled passes, on one thread.

Then time the command on eight rows, with an empty Numba cache.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import measure_call
from sklearn.linear_model import Perceptron
from threadpoolctl import threadpool_limits

import rosenblatt as rb


def compare_with_sklearn(title, X, y, update_count, pass_count, target_speedup):
    run, seconds = measure_call(lambda: rb.pla(X, y, max_updates=update_count))
    baseline = Perceptron(max_iter=pass_count, tol=None, shuffle=False)
    _, baseline_seconds = measure_call(lambda: baseline.fit(X, y))
    weights_match = np.allclose(run.weights_at([-1])[0], [*baseline.intercept_, *baseline.coef_[0]], rtol=1e-6)
    print(
        f"{title}: {pass_count:,} passes, {run.updates:,} updates\n"
        f"  pla {seconds:.2f} s, scikit-learn {baseline_seconds:.2f} s: {baseline_seconds / seconds:.1f}x "
        f"(target {target_speedup}x); {'the same' if weights_match else 'different'} weights"
    )


def compare_on_sonar():
    data_directory = os.environ.get("ROSENBLATT_DATA")
    if not data_directory:
        print("sonar: skipped, as ROSENBLATT_DATA is not set to the directory of public data sets")
        return
    fields = np.loadtxt(Path(data_directory) / "sonar.csv", delimiter=",", dtype=str)
    X, y = fields[:, :-1].astype(float), fields[:, -1]
    run = rb.pla(X, y, max_updates=10**7)
    compare_with_sklearn("sonar, to convergence", X, y, run.updates, run.passes, target_speedup=1)


def compare_on_narrow_margin(pass_count=1500):
    X, y = rb.datasets.make_separable(200_000, 20, margin=0.001)
    row_indices = rb.pla(X, y, max_updates=10**6).rows
    # A new pass starts wherever the updated row's index does not increase.
    cumulative_update_counts = np.flatnonzero(row_indices[1:] <= row_indices[:-1]) + 1
    update_count = int(cumulative_update_counts[pass_count - 1])
    compare_with_sklearn("200,000 x 20, margin 0.001", X, y, update_count, pass_count, target_speedup=10)


def measure_command_latency():
    corners = [(a, b, c) for a in (0, 1) for b in (0, 1) for c in (0, 1)]
    decimal_rows = np.random.default_rng(0).uniform(0, 9, (8, 3)).round(4)[[0, 1, 2, 3, 4, 5, 6, 0]]
    tables = {
        "majority": [(*x, int(sum(x) > 1)) for x in corners],
        "parity, a cycle": [(*x, sum(x) % 2) for x in corners],
        "100,000 updates": [(*x, index % 2) for index, x in enumerate(decimal_rows.tolist())],
        "three classes": [(*x, min(sum(x), 2)) for x in corners],
    }
    with tempfile.TemporaryDirectory() as directory:
        # A newly installed package has bytecode, but an empty Numba cache.
        numba_cache = Path(directory, "numba")
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(numba_cache),
            "PYTHONPYCACHEPREFIX": f"{directory}/python",
            "PYTHONDONTWRITEBYTECODE": "",
        }

        def measure_python(*arguments):
            command = [sys.executable, *arguments]
            run_command = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
            return measure_call(run_command, repeat_count=5)[1]

        import_seconds = measure_python("-c", "import numpy, polars, typer")
        for title, rows in tables.items():
            path = Path(directory) / "rows.csv"
            path.write_text("a,b,c,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
            seconds = measure_python("-m", "rosenblatt", "pla", path)
            print(
                f"eight rows, {title}: {seconds:.2f} s (target 0.5 s), "
                f"{seconds / import_seconds:.1f}x importing NumPy, Polars and Typer"
            )
        assert not numba_cache.exists(), "A run filled the Numba cache, so later runs were not cold."


if __name__ == "__main__":
    with threadpool_limits(1):
        compare_on_sonar()
        compare_on_narrow_margin()
    measure_command_latency()
