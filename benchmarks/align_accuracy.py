"""Accuracy of `align` on real data. With `ablation`, what each loss term adds; with `trust`, what confidence finds."""

import sys
import warnings

import numpy as np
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


def labelled(a, b) -> pd.DataFrame:
    """A's cells of known type, with what an alignment says about them."""
    a, b = a.copy(), b.copy()
    scm.tl.align(a, b)
    scm.tl.transfer_labels(b, a, "coarse")
    obs = a.obs.dropna(subset="coarse")
    given = obs["coarse_transferred"]
    return obs.assign(right=given.astype(str) == obs["coarse"].astype(str), unlabelled=given.isna())


def orphans(case, population: str) -> dict[str, float]:
    """Remove a population from B, and see what becomes of it in A."""
    obs = labelled(case.a, case.b[case.b.obs["coarse"].notna() & (case.b.obs["coarse"] != population)])
    orphan = obs["coarse"] == population
    return {
        "AUROC": roc_auc_score(orphan, -obs["magan_confidence"]),
        "orphans unlabelled": obs["unlabelled"][orphan].mean(),
        "others unlabelled": obs["unlabelled"][~orphan].mean(),
    }


def uneven(case, majors: pd.Index) -> pd.DataFrame:
    """A's labels when half of the types are thinned fivefold in A and the rest in B, and when a side is sorted."""
    rng, reversed_shares = np.random.default_rng(0), []
    for _ in range(4):
        common = rng.permutation(majors)[: len(majors) // 2]
        a, b = (
            side[(side.obs["coarse"].isin(common) == kept) | (rng.random(side.n_obs) < 0.2)]
            for side, kept in ((case.a, True), (case.b, False))
        )
        reversed_shares.append(labelled(a, b))
    runs = {"reversed shares": reversed_shares}
    for name, a, b in (("sorted protein", case.a, case.b), ("sorted RNA", case.b, case.a)):
        runs[name] = [labelled(a[a.obs["coarse"] == major], b) for major in majors]
        runs[f"{name}, T cells"] = [labelled(a[a.obs["coarse"].str.match("CD[48]", na=False)], b)]
    columns = ["right", "unlabelled", "magan_confidence"]
    return pd.DataFrame(
        {name: pd.concat([x[columns].mean() for x in runs[name]], axis=1).mean(axis=1) for name in runs}
    )


def calibration(case) -> pd.DataFrame:
    obs = labelled(case.a, case.b)
    bins = pd.cut(obs["magan_confidence"], [0, 0.5, 0.85, 0.93, 1], include_lowest=True)
    return obs["right"].groupby(bins, observed=True).agg(["size", "mean"])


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
            majors = shares.index[shares > 0.06]
            show(name, pd.DataFrame({major: orphans(case, major) for major in majors}).T)
            show("Uneven sides", uneven(case, majors).T)
            show("Share of right labels, by confidence", calibration(case))
    else:
        show("Means over three seeds", pd.DataFrame({name: mean_scores(build()) for name, build in CASES.items()}).T)
