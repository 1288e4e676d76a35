"""Compare the networks that `synthesize` finds for the Espresso examples with each file's sum-of-products network."""

import numpy as np
from common import get_data_directory, measure_seconds

from rosenblatt import TruthTable, Unit, truth_table
from rosenblatt.proof.synthesis import synthesis


def measure_synthesis(name, table, baseline_unit_count=""):
    synthesis_result = synthesis(table)
    seconds = measure_seconds(lambda: synthesis(table))
    minimality_text = "yes" if synthesis_result.smallest else "no"
    print(
        f"{name:24}{len(synthesis_result.network.units):6}{baseline_unit_count:>17}{minimality_text:>17}{seconds:9.3f}"
    )


def main():
    print(f"{'':24}{'units':>6}{'terms + outputs':>17}{'proven minimal':>17}{'seconds':>9}")
    for path in sorted((get_data_directory() / "pla").glob("*.pla")):
        table = TruthTable.read(path)
        measure_synthesis(path.stem, table, baseline_unit_count=len(table.product_terms) + len(table.output_names))
    for input_count in (12, 16):
        weights = np.random.default_rng(0).standard_normal(input_count)
        measure_synthesis(f"threshold, {input_count} inputs", truth_table(Unit(weights, -weights.sum() / 2.1)))


if __name__ == "__main__":
    main()
