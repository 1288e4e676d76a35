"""`python lightgbm_train.py TABLE MODEL`: what `rosenblatt train` does, for a binary label in the last column."""

import sys

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import StratifiedKFold, cross_validate

table_path, model_path = sys.argv[1:]
X = pd.read_csv(table_path)
y = X.pop(X.columns[-1])
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
classifier = LGBMClassifier(verbose=-1)
folds = StratifiedKFold(5, shuffle=True, random_state=0)
scores = cross_validate(classifier, X, y, cv=folds, scoring=["accuracy", "roc_auc"])
print(f"Accuracy {scores['test_accuracy'].mean():.3f}, AUC {scores['test_roc_auc'].mean():.3f}")
classifier.fit(X, y).booster_.save_model(model_path)
