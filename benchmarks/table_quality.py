"""AUC, log loss and card length on held-out folds, beside the peers'."""

import pandas as pd
from table_datasets import HOLDOUT_DATASETS, load_dataset
from table_fits import capture_fit
from table_learners import (
    compute_geometric_mean,
    compute_metrics,
    load_peer_predictions,
    predict_folds,
    predict_with_model,
    select_peers,
)


def compare_quality(names, peers):
    print(f"{'':16}{'AUC':>7}{'loss':>7}{'lines':>6}   For each peer: its AUC, and our log loss over its")
    records = []
    for name in names:
        X, y = load_dataset(name)
        metrics = compute_metrics(predict_folds(run_current_code, X, y), y)
        records.append({"table": name, "learner": "current", **metrics._asdict()})
        print(f"{name:16}{metrics.auc:7.4f}{metrics.log_loss:7.4f}{metrics.line_count:6.0f}", end="")
        for peer in select_peers(peers, name):
            peer_metrics = compute_metrics(load_peer_predictions(peer, name), y)
            records.append({"table": name, "learner": peer, **peer_metrics._asdict()})
            print(f"   {peer} {peer_metrics.auc:.4f} {metrics.log_loss / peer_metrics.log_loss:.3f}", end="")
            if peer == "before":
                print(f" {peer_metrics.line_count:5.0f} lines", end="")
        print(flush=True)

    results = pd.DataFrame(records).set_index("table")
    is_holdout = results.index.isin(HOLDOUT_DATASETS)
    for title, subset in {"tuning": results[~is_holdout], "holdout": results[is_holdout], "all": results}.items():
        if len(subset):
            print(f"\n{title}\n{summarize_results(subset).round(4).to_string(na_rep='')}")


def run_current_code(X, y, X_test):
    return predict_with_model(capture_fit(X, y).model, X_test)


def summarize_results(results):
    """Return a row for each learner, which compares the current code with it on the tables that it ran on."""
    summaries = {}
    for learner, learner_results in results.groupby("learner", sort=False):
        current_results = results[results.learner == "current"].loc[learner_results.index]
        summaries[learner] = {
            "tables": len(learner_results),
            "mean AUC": learner_results.auc.mean(),
            "our AUC gain": (current_results.auc - learner_results.auc).mean(),
            "our log loss ratio": compute_geometric_mean(current_results.log_loss / learner_results.log_loss),
            "median lines": learner_results.line_count.median(),
            "our lines ratio": current_results.line_count.median() / learner_results.line_count.median(),
        }
    return pd.DataFrame.from_dict(summaries, orient="index")
