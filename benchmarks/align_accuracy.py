"""Accuracy of `align` on real data. With `ablation`, what each loss term adds; with `trust`, what confidence finds."""

import sys
import warnings

import pandas as pd
from align_cases import CASES, run, score
from common import show
from sklearn.metrics import roc_auc_score

import scmanifold as scm

VARIANTS = {
    "default": {},
    "one training step": {"max_steps": 1},
    "reconstruction 0.3": {"loss_weights": {"reconstruction": 0.3}},
    "adversarial 0.01": {"loss_weights": {"adversarial": 0.01}},
    "both": {"loss_weights": {"reconstruction": 0.3, "adversarial": 0.01}},
    "no correspondence": {"loss_weights": {"correspondence": 0}},
}


def mean_scores(case, **options) -> pd.Series:
    return pd.DataFrame([score(case, *run(case, rng=seed, **options)) for seed in range(3)]).mean()


def orphans(case, population: str) -> dict[str, float]:
    """Remove a population from B, and see what becomes of it in A."""
    a, b = case.a.copy(), case.b[case.b.obs["coarse"].notna() & (case.b.obs["coarse"] != population)].copy()
    scm.tl.align(a, b)
    scm.tl.transfer_labels(b, a, "coarse")
    obs = a.obs.dropna(subset="coarse")
    orphan, unlabelled = obs["coarse"] == population, obs["coarse_transferred"].isna()
    return {
        "AUROC": roc_auc_score(orphan, -obs["magan_confidence"]),
        "orphans unlabelled": unlabelled[orphan].mean(),
        "others unlabelled": unlabelled[~orphan].mean(),
    }


def calibration(case) -> pd.DataFrame:
    a, b = case.a.copy(), case.b.copy()
    scm.tl.align(a, b)
    scm.tl.transfer_labels(b, a, "coarse")
    obs = a.obs.dropna(subset="coarse")
    right = obs["coarse_transferred"].astype(str) == obs["coarse"].astype(str)
    bins = pd.cut(obs["magan_confidence"], [0, 0.5, 0.85, 0.93, 1], include_lowest=True)
    return right.groupby(bins, observed=True).agg(["size", "mean"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "ablation" in sys.argv:
        for name in ("marrow", "CyTOF, CD3 and CD4", "two panels"):
            case = CASES[name]()
            show(name, pd.DataFrame({label: mean_scores(case, **options) for label, options in VARIANTS.items()}).T)
    elif "trust" in sys.argv:
        for name in ("marrow", "CyTOF", "blood"):
            case = CASES[name]()
            shares = case.a.obs["coarse"].value_counts(normalize=True)
            show(name, pd.DataFrame({major: orphans(case, major) for major in shares.index[shares > 0.06]}).T)
            show("Share of right labels, by confidence", calibration(case))
    else:
        show("Means over three seeds", pd.DataFrame({name: mean_scores(build()) for name, build in CASES.items()}).T)
