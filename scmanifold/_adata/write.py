"""Writing results: all of them or none."""

import warnings
from collections.abc import Mapping
from typing import Any

from anndata import AnnData, ImplicitModificationWarning

Fields = Mapping[str, Mapping[str, Any]]  # slot, such as "obs", to key to value; None removes the key


def write_results(*targets: tuple[AnnData, Fields]) -> None:
    """Write to each object, and put everything back if that fails or is interrupted."""
    for adata, _ in targets:
        if adata.is_view:
            warn_of_view(4)
            adata.uns = dict(adata.uns)  # setting a slot turns a view into a copy
    undo = []
    try:
        for adata, fields in targets:
            for slot, values in fields.items():
                for key, value in values.items():
                    undo.append((adata, slot, key, getattr(adata, slot).get(key)))
                    _set(adata, slot, key, value)
    except BaseException:
        for change in reversed(undo):
            _set(*change)
        raise


def warn_of_view(stacklevel: int) -> None:
    warnings.warn(
        "The object is a view. It becomes a copy to take the results, and its parent gets nothing.",
        ImplicitModificationWarning,
        stacklevel=stacklevel,
    )


def _set(adata: AnnData, slot: str, key: str, value: Any) -> None:
    container = getattr(adata, slot)
    if value is not None:
        container[key] = value
    elif key in container:
        del container[key]
