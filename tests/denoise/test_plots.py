import numpy as np
import pytest

import scmanifold as scm


@pytest.mark.parametrize("with_layer", [True, False])
def test_pair_shows_values_before_and_after(fitted, with_layer):
    fitted.raw = fitted[:, ::-1].copy()
    expected = fitted[:, ["CD4", "CD7"]].to_df(), fitted[:, ["CD4", "CD7"]].to_df("mfcgan")
    if not with_layer:
        del fitted.layers["mfcgan"]
    axes = scm.pl.denoised(fitted, "CD4", "CD7", color="cell_type")
    for ax, values in zip(axes, expected, strict=True):
        np.testing.assert_allclose(np.sort(ax.collections[0].get_offsets().data, 0), np.sort(values, 0), atol=1e-3)
    assert axes[0].get_xlim() == axes[1].get_xlim()
    assert [text.get_text() for text in axes[1].get_legend().get_texts()] == list(
        fitted.obs["cell_type"].cat.categories
    )


def test_feature_on_an_embedding_with_an_odd_name(panel):
    panel.var_names = [r"$\bad$", *panel.var_names[1:]]
    scm.tl.denoise(panel)
    _, after = scm.pl.denoised(panel, r"$\bad$")
    after.figure.canvas.draw()
    np.testing.assert_allclose(np.sort(after.collections[0].get_array().data), np.sort(panel.layers["mfcgan"][:, 0]))


def test_interpolation(fitted):
    path = scm.tl.interpolate(fitted, "progenitor", "T cell", groupby="cell_type")
    falling, rising = (line.get_ydata() for line in scm.pl.interpolation(path, ["CD34", "CD7"]).lines)
    assert falling[0] > 2 * falling[-1]
    assert rising[-1] > 2 * rising[0]
    assert len(scm.pl.interpolation(path).lines) == 6
    with pytest.raises(KeyError, match="interpolate"):
        scm.pl.interpolation(fitted)


def test_tangents_of_a_circle_are_drawn_across_its_radii(circle):
    circle.obsm["X_umap"] = circle.layers["truth"]
    left, right = scm.pl.tangents(circle)
    segments = np.array(left.collections[1].get_segments())
    steps = segments[:, 1] - segments[:, 0]
    assert len(segments) == 30
    assert np.median(np.abs((steps * segments.mean(1)).sum(1)) / np.linalg.norm(steps, axis=1)) < 0.1
    assert len(right.patches) == 2
