"""The effect of switching off each optional stage of the additive learner."""

from dataclasses import fields, replace

import pandas as pd
from table_datasets import load_dataset, make_folds
from table_fits import capture_fit
from table_learners import compute_geometric_mean, compute_metrics, predict_with_model

from rosenblatt.gam.config import DEFAULT_CONFIG

SWITCHES = [
    field.name
    for field in fields(DEFAULT_CONFIG)
    if field.name.startswith("enable_") and getattr(DEFAULT_CONFIG, field.name) is True
]


def ablate_stages(names):
    results = pd.DataFrame([record for name in names for record in measure_switches(name)]).set_index("table")
    baseline = results[results.switch == "default"]
    print(f"{'Switched off':32}{'AUC':>8}{'loss':>7}{'lines':>7}{'time':>7}  Most harmed: log loss ratio, AUC change")
    for switch in SWITCHES:
        ablated = results[results.switch == switch]
        auc_changes = ablated.auc - baseline.auc
        loss_ratios = ablated.log_loss / baseline.log_loss
        line_ratio = ablated.line_count.median() / baseline.line_count.median()
        time_ratio = compute_geometric_mean(ablated.seconds / baseline.seconds)
        worst_name = loss_ratios.idxmax()
        worst_text = f"{worst_name} {loss_ratios[worst_name]:.3f} {auc_changes[worst_name]:+.4f}"
        print(
            f"{switch.removeprefix('enable_'):32}{auc_changes.mean():+8.4f}{compute_geometric_mean(loss_ratios):7.3f}"
            f"{line_ratio:7.2f}{time_ratio:7.2f}  {worst_text if loss_ratios.max() > 1 else 'none'}"
        )


def measure_switches(name):
    """Yield the metrics and CPU time on the table `name`, by default and with each switch off."""
    X, y = load_dataset(name)
    folds = make_folds(y)
    default_fits = [capture_fit(X.iloc[train_indices], y[train_indices]) for train_indices, _ in folds]
    for switch in "default", *SWITCHES:
        fits = default_fits
        if switch != "default":
            fits = [fit.refit(replace(DEFAULT_CONFIG, **{switch: False})) for fit in default_fits]
        predictions = [
            predict_with_model(fit.model, X.iloc[test_indices])
            for fit, (_, test_indices) in zip(fits, folds, strict=True)
        ]
        seconds = sum(fit.seconds for fit in fits)
        yield {"table": name, "switch": switch, "seconds": seconds, **compute_metrics(predictions, y)._asdict()}
