"""Run `train` at the cost of one fit, and repeat that fit with other configurations."""

import importlib
import time
from dataclasses import dataclass, replace
from unittest.mock import patch

import rosenblatt as rb
from rosenblatt.gam.additive_model import TrainingData
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.fitting import fit_gam
from rosenblatt.training import learners, post_fit_checks


@dataclass(frozen=True)
class CapturedFit:
    """The model that `train` returned, and the arguments and CPU time of its call to `fit_gam`."""

    model: rb.Model
    data: TrainingData
    constraints: TermConstraints
    seconds: float

    def refit(self, config):
        """Return the fit that `config` gives on the same arguments."""
        result, seconds = _time_fit(self.data, self.constraints, config=config)
        predictor = replace(self.model.predictor, additive_model=result.additive_model)
        return replace(self, model=replace(self.model, predictor=predictor), seconds=seconds)


def capture_fit(X, y):
    """Run `train` without its validation and checks, which fit further models but do not change the final one."""
    calls = []

    def fit_once(data, constraints, *_):
        # Without folds, `train` evaluates a second fit to the same rows.
        if not calls:
            calls.append((data, constraints, *_time_fit(data, constraints)))
        return calls[0][2]

    with (
        patch.object(learners, "fit_monotone_gam", fit_once),
        patch.object(importlib.import_module("rosenblatt.training.train"), "select_splits", return_value=[]),
        patch.object(post_fit_checks, "compute_auxiliary_metrics", return_value=()),
        patch.object(post_fit_checks, "check_separability", return_value=post_fit_checks.SeparabilityCheck()),
    ):
        model = rb.train(X.assign(y=y), "y", n_jobs=1)
    data, constraints, _, seconds = calls[0]
    return CapturedFit(model, data, constraints, seconds)


def _time_fit(data, constraints, **keywords):
    start_time = time.process_time()
    result = fit_gam(data, constraints, **keywords)
    return result, time.process_time() - start_time
