"""Classifiers trained on imbalanced KEEL tables as they are, after SMOTE and after SUGAR, in ten-fold validation."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from common import data_path, show
from imblearn.over_sampling import SMOTE
from sklearn.metrics import matthews_corrcoef, precision_score, recall_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import scmanifold as scm


def keel_tables():
    for path in sorted(data_path("keel").glob("*.csv")):
        table = pd.read_csv(path)
        labels = table.pop("label").to_numpy().astype(str)
        yield table.to_numpy(np.float32), labels


def balanced(values, labels, recipe):
    adata = ad.AnnData(values)
    adata.obs["label"] = pd.Categorical(labels)
    filled = scm.tl.sugar(adata, groupby="label", recipe=recipe)
    return filled.X, filled.obs["label"].to_numpy().astype(str)


METHODS = {
    "none": lambda values, labels: (values, labels),
    "SMOTE": SMOTE(random_state=0).fit_resample,
    "SUGAR, paper": lambda values, labels: balanced(values, labels, "paper"),
    "SUGAR, default": lambda values, labels: balanced(values, labels, "default"),
}


def scores(values, labels):
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(values, labels):
        scale = StandardScaler().fit(values[train]).transform
        for method, resample in METHODS.items():
            data = resample(scale(values[train]), labels[train])
            for name, model in {"k-NN": KNeighborsClassifier(5), "SVM": SVC()}.items():
                voted = model.fit(*data).predict(scale(values[test]))
                yield {
                    "classifier": name,
                    "method": method,
                    "precision": precision_score(labels[test], voted, average="macro", zero_division=0),
                    "recall": recall_score(labels[test], voted, average="macro"),
                    "MCC": matthews_corrcoef(labels[test], voted),
                }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Over 95%")
    rows = pd.DataFrame(row for table in keel_tables() for row in scores(*table))
    show("Mean over classes, folds and tables", rows.groupby(["classifier", "method"], sort=False).mean())
