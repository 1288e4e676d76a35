"""Compare the default `Perceptron`'s accuracy, AUC and log loss with scikit-learn's linear models.

Usage: python benchmarks/accuracy.py [accuracy] [ranking] [text] [shuffle]
"""

import csv
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
from common import get_data_directory, load_mnist, make_dense_dataset
from sklearn import datasets, linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import (
    StratifiedKFold,
    cross_val_score,
    cross_validate,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from rosenblatt import Perceptron

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
LOGISTIC_BASELINE = make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=1000))


def encode_frame(frame, label_column, ignored_columns=()):
    """Return (X, y), with categories one-hot encoded, missing values imputed by the median, and no scaling."""
    X = frame.drop(columns=[label_column, *ignored_columns])
    X = pd.get_dummies(X.fillna(X.median(numeric_only=True)))
    return X.to_numpy(float), frame[label_column].to_numpy()


def load_libsvm(path):
    X, y = datasets.load_svmlight_file(path)
    return X.toarray(), y


def iter_tabular_datasets(data_directory):
    def read_headerless_csv(name, **read_options):
        return pd.read_csv(data_directory / name, header=None, **read_options)

    yield "iris", encode_frame(read_headerless_csv("iris.csv"), 4)
    yield "sonar", encode_frame(read_headerless_csv("sonar.csv"), 60)
    yield "wdbc", encode_frame(read_headerless_csv("wdbc.data"), 1, [0])
    yield "penguins", encode_frame(pd.read_csv(data_directory / "penguins.csv"), "species")
    identifier_columns = ["PassengerId", "Name", "Ticket", "Cabin"]
    yield "titanic", encode_frame(pd.read_csv(data_directory / "titanic.csv"), "Survived", identifier_columns)
    yield "wine quality", encode_frame(pd.read_csv(data_directory / "winequality-red.csv", sep=";"), "quality")
    yield "adult", encode_frame(read_headerless_csv("adult-train.csv"), 14)
    yield "a9a", load_libsvm(data_directory / "a9a")
    yield "heart", load_libsvm(data_directory / "heart_scale")
    raisins = pl.read_excel(data_directory / "Raisin_Dataset.xlsx")
    yield "raisins", encode_frame(pd.DataFrame(raisins.to_dict(as_series=False)), "Class")
    for name in "hw1_15_train", "hw1_18_train":
        yield name, encode_frame(read_headerless_csv(f"ntu/{name}.dat", sep=r"\s+"), 4)
    yield "digits", datasets.load_digits(return_X_y=True)
    yield "wine", datasets.load_wine(return_X_y=True)


def iter_binary_datasets(data_directory):
    yield "mammography", encode_frame(pd.read_csv(data_directory / "mammography.csv", header=None), 6)
    yield "oil spill", encode_frame(pd.read_csv(data_directory / "oil-spill.csv", header=None), 49)
    yield "telco", encode_frame(pd.read_csv(data_directory / "telco.csv", na_values=" "), "Churn", ["customerID"])
    for path in sorted((data_directory / "tables").iterdir()):
        table = pd.read_csv(path, header=None)
        if table.iloc[:, -1].nunique() == 2:
            yield path.name.split(".")[0], encode_frame(table, table.columns[-1])


def iter_text_datasets(data_directory):
    """Yield each data set's name, its n-gram options, and (train texts, test texts, train labels, test labels)."""

    def split_texts(texts, labels):
        return train_test_split(texts, labels, test_size=0.3, random_state=0, stratify=labels)

    word_ngrams = {"ngram_range": (1, 2)}
    character_ngrams = {"ngram_range": (1, 3), "analyzer": "char"}
    dataset_names = "reviews", "waimai", "banking77-train", "banking77-test"
    reviews, waimai, banking_train, banking_test = (
        pd.read_csv(data_directory / "text" / f"{name}.csv.gz") for name in dataset_names
    )
    sms = pd.read_csv(data_directory / "sms.tsv", sep="\t", header=None, quoting=csv.QUOTE_NONE)
    yield "film reviews", word_ngrams, split_texts(reviews.text, reviews.label)
    yield "waimai", character_ngrams, split_texts(waimai.review, waimai.label)
    banking_split = banking_train.text, banking_test.text, banking_train.category, banking_test.category
    yield "banking77", word_ngrams, banking_split
    yield "sms", word_ngrams, split_texts(sms[1], sms[0])


def print_metrics(name, metrics, format_spec):
    print(f"{name:<16}" + "".join(f"{metric:10{format_spec}}" for metric in metrics), flush=True)


def compare_ranking():
    print(f"{'Five folds':<16}{'AUC':>10}{'logistic':>10}{'log loss':>10}{'logistic':>10}")
    dataset_metrics = []
    for name, (X, y) in iter_binary_datasets(get_data_directory()):
        model_scores = [
            cross_validate(model, X, y, cv=FOLDS, scoring=["roc_auc", "neg_log_loss"])
            for model in (Perceptron(), LOGISTIC_BASELINE)
        ]
        metric_keys = "test_roc_auc", "test_neg_log_loss"
        dataset_metrics.append([abs(scores[key].mean()) for key in metric_keys for scores in model_scores])
        print_metrics(name, dataset_metrics[-1], ".4f")
    print_metrics("mean", np.mean(dataset_metrics, axis=0), ".4f")


def compare_text_accuracy():
    print(f"{'TF-IDF':<16}{'default':>10}{'unscaled':>10}{'LinearSVC':>10}")
    dataset_accuracies = []
    for name, ngram_options, (train_texts, test_texts, y, y_test) in iter_text_datasets(get_data_directory()):
        vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=3, **ngram_options)
        X = vectorizer.fit_transform(train_texts)
        X_test = vectorizer.transform(test_texts)
        models = Perceptron(), Perceptron(scale=False), LinearSVC()
        dataset_accuracies.append([model.fit(X, y).score(X_test, y_test) for model in models])
        print_metrics(name, dataset_accuracies[-1], ".2%")
    print_metrics("mean", np.mean(dataset_accuracies, axis=0), ".2%")


def compare_row_orders():
    """Compare accuracy by input order: `fit` shuffles unsorted rows in blocks, and class-sorted rows individually."""
    print(f"{'Row order':<16}{'original':>10}{'by class':>10}{'by column':>10}")
    X, y = make_dense_dataset(400_000, 20, np.float64)
    splits = {"MNIST": (*load_mnist(), *load_mnist("t10k")), "20 columns": (X[::2], y[::2], X[1::2], y[1::2])}
    for name, (X, y, X_test, y_test) in splits.items():
        row_orders = slice(None), y.argsort(kind="stable"), X[:, X.shape[1] // 2 + 7].argsort()
        accuracies = [Perceptron().fit(X[order], y[order]).score(X_test, y_test) for order in row_orders]
        print_metrics(name, accuracies, ".2%")


def compare_accuracy():
    data_directory = get_data_directory()
    models = Perceptron(), LOGISTIC_BASELINE, linear_model.Perceptron()
    print(f"{'Five folds':<16}{'default':>10}{'logistic':>10}{'scikit':>10}")
    dataset_accuracies = []
    for name, (X, y) in iter_tabular_datasets(data_directory):
        dataset_accuracies.append([cross_val_score(model, X, y, cv=FOLDS).mean() for model in models])
        print_metrics(name, dataset_accuracies[-1], ".1%")
    print_metrics("mean", np.mean(dataset_accuracies, axis=0), ".2%")

    X, y, X_test, y_test = datasets.load_svmlight_files([data_directory / "a9a", data_directory / "a9a.t"])
    print(f"a9a.t {Perceptron().fit(X, y).score(X_test, y_test):.2%}")
    train_set = load_mnist()
    test_set = load_mnist("t10k")
    accuracies = [Perceptron(random_state=seed).fit(*train_set).score(*test_set) for seed in range(5)]
    print("MNIST test, seeds 0 to 4:", *(f"{accuracy:.2%}" for accuracy in accuracies))


BENCHMARKS = {
    "accuracy": compare_accuracy,
    "ranking": compare_ranking,
    "text": compare_text_accuracy,
    "shuffle": compare_row_orders,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[benchmark_name]()
