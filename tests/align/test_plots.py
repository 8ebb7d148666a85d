import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import scmanifold as scm
from scmanifold._geometry.layout import fit_layout


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_layout_keeps_many_clusters_apart():
    rng, groups = np.random.default_rng(0), np.arange(6000) % 20
    points = (np.eye(32)[groups] + rng.normal(0, 0.08, (6000, 32))).astype("f4")
    assert cross_val_score(KNeighborsClassifier(), fit_layout(points, rng)(points), groups).mean() > 0.99


@pytest.mark.parametrize("points", [np.ones((50, 3)), np.eye(2), np.ones((1, 2)), np.arange(5.0)[:, None]])
def test_the_layout_of_degenerate_points_is_finite(points):
    assert np.isfinite(fit_layout(points, np.random.default_rng(0))(points)).all()


def test_alignment_falls_back_to_transferred_labels_in_the_same_colours(aligned):
    a, b = aligned
    b.obs["label"] = b.obs["cell_type"].cat.rename_categories({"T cell": r"_$\bad$"})
    b.uns["label_colors"] = ["black", "red", "green", "blue", "cyan"]
    scm.tl.transfer_labels(b, a, "label")
    sides, left, right = scm.pl.alignment(a, b, color="label", names=("CyTOF", "RNA"))
    sides.figure.canvas.draw()
    assert legend(sides) == ["CyTOF", "RNA"]
    assert (left.get_title(), right.get_title()) == ("CyTOF: label_transferred", "RNA: label")
    assert r"_\$\bad\$" in legend(right)
    points = [ax.collections[0].get_offsets().data for ax in (left, right)]
    red = [(ax.collections[0].get_facecolors() == to_rgba("red")).all(1) for ax in (left, right)]
    assert red[1].sum() == np.sum(b.obs["cell_type"] == "T cell")
    assert KNeighborsClassifier().fit(points[0], red[0]).score(points[1], red[1]) > 0.95


def test_alignment_by_numbers_and_on_given_axes(aligned):
    aligned[0].obs["pseudotime"] *= 2
    _, left, right = scm.pl.alignment(*aligned, color="pseudotime")
    assert left.collections[0].get_clim() == right.collections[0].get_clim()
    ax = plt.subplots()[1]
    assert scm.pl.alignment(*aligned, ax=ax) == [ax]
    assert len(ax.collections[0].get_offsets()) == 1000
    with pytest.raises(KeyError, match="color='missing'"):
        scm.pl.alignment(*aligned, color="missing")


def test_training_shows_each_term_of_either_method(aligned, panel):
    with pytest.raises(KeyError, match="Run one of them first"):
        scm.pl.training(panel)
    adata = aligned[0]
    history = adata.uns["magan"]["history"]
    for line, term in zip(scm.pl.training(adata).lines, sorted(history), strict=True):
        np.testing.assert_allclose(line.get_ydata(), history[term])
    scm.tl.denoise(adata, max_steps=5)
    with pytest.raises(ValueError, match="several fits"):
        scm.pl.training(adata)
    assert any(name.startswith("cycle") for name in legend(scm.pl.training(adata, fit_key="mfcgan")))


def test_confidence(aligned):
    adata = aligned[0]
    adata.obs["magan_confidence"] = np.where(adata.obs["cell_type"] == "B cell", 0.1, 0.9)
    picture, histogram = scm.pl.confidence(adata)
    assert np.sort(picture.collections[0].get_array()).tolist() == sorted(adata.obs["magan_confidence"])
    assert sum(bar.get_height() for bar in histogram.patches[:20]) == np.sum(adata.obs["cell_type"] == "B cell")
    _, boxes = scm.pl.confidence(adata, groupby="cell_type")
    assert [bar.get_x() for bar in boxes.patches] == pytest.approx([0.9, 0.9, 0.1, 0.9, 0.9])


def test_label_transfer(aligned):
    a, b = aligned
    with pytest.raises(KeyError, match="transfer_labels"):
        scm.pl.label_transfer(a, "cell_type")
    scm.tl.transfer_labels(b, a, "cell_type")
    a.obs.loc[a.obs["cell_type"] == "B cell", "cell_type_transferred"] = np.nan
    _, table = scm.pl.label_transfer(a, "cell_type")
    names = ([text.get_text() for text in texts] for texts in (table.get_yticklabels(), table.get_xticklabels()))
    shares = pd.DataFrame(table.images[0].get_array(), *names)
    assert shares.loc["B cell", "no label"] == 1
    assert shares.loc["T cell", "T cell"] > 0.9
    del a.obs["cell_type"]
    assert len(scm.pl.label_transfer(a, "cell_type")) == 1


def test_held_out_markers():
    ax = scm.pl.held_out_markers(pd.DataFrame({"r": [0.5, -0.2, 0.9]}, index=["CD3", r"$\bad$", "CD4"]))
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == [-0.2, 0.5, 0.9]
    assert ax.get_yticklabels()[-1].get_text() == "CD4"
