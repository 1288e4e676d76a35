"""Benchmarks of the additive model on public tables.

`python benchmarks/tables.py JOB [TABLE ...]`, where a TABLE is a name, or the subset tuning, holdout or all.

  quality    AUC, log loss and card length on held-out folds, beside the peers
  cache      only compute the peers' predictions, which `quality` reads
  speed      the CPU time of one fit, beside LightGBM's
  command    the wall time of `rosenblatt train`, beside a LightGBM script's
  ablation   the effect of switching off each optional stage
  stability  the fraction of flagged rows that change between subsamples, and between seeds
  scale      the time and memory of `rosenblatt train` on small, long and wide tables

Set ROSENBLATT_BEFORE to the `src` directory of an earlier release to compare with it, as the peer "before".
The peers' predictions are cached in ROSENBLATT_CACHE. Empty it after changing a peer or that release.
"""

import argparse
import warnings

import table_scale
import table_speed
import table_stability
from table_ablation import ablate_stages
from table_datasets import HOLDOUT_DATASETS, list_datasets
from table_learners import DEFAULT_PEERS, PEERS, fill_cache
from table_quality import compare_quality
from threadpoolctl import threadpool_limits

# Each job's function and default tables.
JOBS = {
    "quality": (compare_quality, ["all"]),
    "cache": (fill_cache, ["all"]),
    "speed": (table_speed.compare_fit_times, ["all"]),
    "command": (table_speed.compare_command_times, table_speed.COMMAND_DATASETS),
    "ablation": (ablate_stages, ["tuning"]),
    "stability": (table_stability.compare_stability, table_stability.DEFAULT_DATASETS),
    "scale": (table_scale.measure_scaling, table_scale.DEFAULT_DATASETS),
}


def expand_subsets(names):
    """Return `names` with each subset replaced by its tables."""
    subsets = {
        "all": list_datasets(),
        "tuning": [name for name in list_datasets() if name not in HOLDOUT_DATASETS],
        "holdout": HOLDOUT_DATASETS,
    }
    return [table_name for name in names for table_name in subsets.get(name, [name])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=DEFAULT_PEERS, help="for quality and cache")
    arguments = parser.parse_args()
    run_job, default_names = JOBS[arguments.job]
    keywords = {"peers": arguments.peers} if arguments.job in ("quality", "cache") else {}
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        run_job(expand_subsets(arguments.tables or default_names), **keywords)


if __name__ == "__main__":
    main()
