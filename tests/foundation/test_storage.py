"""Models survive saving, and results are written whole or not at all."""

import dataclasses
from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from scmanifold._adata.store import load, pack
from scmanifold._adata.write import write_results


@dataclass(frozen=True)
class Part:
    values: np.ndarray
    number: float


@dataclass(frozen=True)
class Model:
    names: np.ndarray
    parts: list[Part]
    spare: Part | None
    layer: str | None
    flag: bool
    count: int


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
arrays = npst.arrays(st.sampled_from(["f4", "f8", "i8", "i2", "?"]), npst.array_shapes(max_dims=3, min_side=0))
parts = st.builds(Part, arrays, st.floats())
names = st.lists(texts, max_size=4).map(lambda x: np.array(x, object))
models = st.builds(
    Model, names, st.lists(parts, max_size=2), st.none() | parts, st.none() | texts, st.booleans(), st.integers(-9, 9)
)


def holding(model):
    return ad.AnnData(np.zeros((1, 1)), uns={"fit": pack(model)})


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(model=models)
def test_any_model_comes_back_from_a_file(reload, model):
    again = load(reload(holding(model)), "fit", Model, "fit")
    np.testing.assert_equal(dataclasses.asdict(again), dataclasses.asdict(model))
    assert [part.values.dtype for part in again.parts] == [part.values.dtype for part in model.parts]


def test_long_lists_keep_their_order(reload):
    model = Model(np.array(["a"], object), [Part(np.ones(1), i) for i in range(12)], None, None, True, 0)
    assert [part.number for part in load(reload(holding(model)), "fit", Model, "fit").parts] == list(range(12))


def test_a_model_with_other_fields_is_refused():
    adata = holding(dataclasses.make_dataclass("Part", ["values"])(np.ones(2)))
    with pytest.raises(ValueError, match="damaged or incomplete"):
        load(adata, "fit", Part, "fit")


class Interrupting(dict):
    def items(self):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("last", "error"), [({"short": np.zeros((2, 2))}, ValueError), (Interrupting(), KeyboardInterrupt)]
)
def test_a_failed_write_puts_both_objects_back(last, error):
    obs = pd.DataFrame({"first": [1, 2, 3], "score": pd.Categorical(list("aba")), "last": 0}, index=list("xyz"))
    a, b = (ad.AnnData(np.eye(3), obs.copy(), layers={"old": np.ones((3, 3))}, uns={"fit": {"n": 1}}) for _ in "ab")
    layers = set(a.layers)
    fields = {"obs": {"score": np.zeros(3), "new": np.ones(3)}, "layers": {"old": None}, "uns": {"fit": {"n": 2}}}
    with pytest.raises(error):
        write_results((a, fields), (b, fields | {"obsm": last}))
    for adata in (a, b):
        pd.testing.assert_frame_equal(adata.obs, obs)
        assert (set(adata.layers), list(adata.obsm), adata.uns) == (layers, [], {"fit": {"n": 1}})
        assert (adata.layers["old"] == 1).all()
