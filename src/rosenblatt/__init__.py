"""Perceptrons to wire, train, prove things about and look at."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rosenblatt.version import __version__ as __version__

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

    from rosenblatt import datasets as datasets
    from rosenblatt.errors import DataError as DataError
    from rosenblatt.errors import DataWarning as DataWarning
    from rosenblatt.estimators.gate_perceptron import GatePerceptron as GatePerceptron
    from rosenblatt.estimators.kernel_perceptron import KernelPerceptron as KernelPerceptron
    from rosenblatt.estimators.perceptron import Perceptron as Perceptron
    from rosenblatt.estimators.points_perceptron import PointsPerceptron as PointsPerceptron
    from rosenblatt.estimators.table_encoder import TableEncoder as TableEncoder
    from rosenblatt.logic import gates as gates
    from rosenblatt.logic.network import Network as Network
    from rosenblatt.logic.truth_tables import TruthTable as TruthTable
    from rosenblatt.logic.truth_tables import truth_table as truth_table
    from rosenblatt.logic.unit import Unit as Unit
    from rosenblatt.model.loading import load as load
    from rosenblatt.model.model import Model as Model
    from rosenblatt.plotting.diagram import diagram as diagram
    from rosenblatt.plotting.plots.plot import plot as plot
    from rosenblatt.proof.separation.margin import max_margin as max_margin
    from rosenblatt.proof.separation.separability import separability as separability
    from rosenblatt.proof.separation.verdict import Verdict as Verdict
    from rosenblatt.proof.synthesis import synthesize as synthesize
    from rosenblatt.reporting.animation import animate as animate
    from rosenblatt.reporting.html.report import report as report
    from rosenblatt.tagging.corpus import read_corpus as read_corpus
    from rosenblatt.tagging.tagger import Tagger as Tagger
    from rosenblatt.textbook.pla import pla as pla
    from rosenblatt.textbook.run import Run as Run
    from rosenblatt.training.train import train as train

# Numba, scikit-learn and Matplotlib take seconds to import, so a name loads on first use.
_DEFINING_MODULES = {
    "DataError": "errors",
    "DataWarning": "errors",
    "Unit": "logic.unit",
    "Network": "logic.network",
    "TruthTable": "logic.truth_tables",
    "truth_table": "logic.truth_tables",
    "Run": "textbook.run",
    "pla": "textbook.pla",
    "Perceptron": "estimators.perceptron",
    "KernelPerceptron": "estimators.kernel_perceptron",
    "GatePerceptron": "estimators.gate_perceptron",
    "PointsPerceptron": "estimators.points_perceptron",
    "Verdict": "proof.separation.verdict",
    "separability": "proof.separation.separability",
    "max_margin": "proof.separation.margin",
    "synthesize": "proof.synthesis",
    "Model": "model.model",
    "train": "training.train",
    "load": "model.loading",
    "TableEncoder": "estimators.table_encoder",
    "Tagger": "tagging.tagger",
    "read_corpus": "tagging.corpus",
    "plot": "plotting.plots.plot",
    "animate": "reporting.animation",
    "diagram": "plotting.diagram",
    "report": "reporting.html.report",
}
_PUBLIC_SUBMODULES = {"gates": "logic.gates", "datasets": "datasets"}

__all__ = [*_DEFINING_MODULES, *_PUBLIC_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_SUBMODULES:
        value = import_module(f"{__name__}.{_PUBLIC_SUBMODULES[name]}")
    elif name in _DEFINING_MODULES:
        value = getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)


class _LegacyModuleFinder:
    """Supplies the removed modules that older pickles name. Python consults it only when an import would fail."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("rosenblatt."):
            return None
        from rosenblatt.core.legacy_pickles import find_legacy_module

        return find_legacy_module(name)


sys.meta_path.append(_LegacyModuleFinder())
