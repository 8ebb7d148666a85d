"""Models as plain arrays in `uns`.

A model is a dataclass of arrays, numbers, text, None, other such dataclasses, and lists and dicts of these.
"""

import dataclasses
import hashlib
import logging
import types
from collections.abc import Mapping
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from anndata import AnnData

from .cells import require_anndata

logger = logging.getLogger("scmanifold")

FORMAT_VERSION = 1


def pack(model: Any, *, fit_id: str | None = None, **record: Any) -> dict[str, Any]:
    """A whole `uns` entry. `record` is for users to read; the fit's id defaults to the model's checksum."""
    plain = _to_plain(model)
    checksum = _checksum(plain)
    return {
        **_to_plain(record),
        "format_version": FORMAT_VERSION,
        "kind": type(model).__name__,
        "fit_id": fit_id or checksum,
        "checksum": checksum,
        "model": plain,
    }


def load[T](adata: AnnData, key: str, kind: type[T], call: str, name: str = "adata") -> T:
    """The model that `call` stored under `key`."""
    require_anndata(adata, name)
    entry = adata.uns.get(key)
    if not isinstance(entry, Mapping) or entry.get("kind", kind.__name__) != kind.__name__:
        raise KeyError(f"{name}.uns[{key!r}] holds no result of `{call}`. Run it first, or give its key as `fit_key`.")
    version = entry.get("format_version")
    if isinstance(version, int | np.integer) and version > FORMAT_VERSION:
        raise ValueError(
            f"{name}.uns[{key!r}] has format version {version}, and this scmanifold reads up to {FORMAT_VERSION}. "
            "Upgrade scmanifold."
        )
    try:
        if version == FORMAT_VERSION and "fit_id" in entry and _checksum(entry["model"]) == entry["checksum"]:
            return _from_plain(entry["model"], kind)
    except KeyError, TypeError, ValueError:
        logger.debug("The model could not be read.", exc_info=True)
    raise ValueError(f"The model in {name}.uns[{key!r}] is damaged or incomplete. Run `{call}` again.")


def read_field(adata: AnnData, slot: str, key: str, call: str, name: str = "adata") -> Any:
    """A result that `call` wrote, such as `obs["magan_support"]`."""
    require_anndata(adata, name)
    if key not in getattr(adata, slot):
        raise KeyError(f"{name}.{slot} has no {key!r}. Run `{call}` first.")
    return getattr(adata, slot)[key]


def read_array(adata: AnnData, key: str, call: str, name: str = "adata") -> np.ndarray:
    """An `obsm` entry that `call` wrote, in memory."""
    return np.asarray(read_field(adata, "obsm", key, call, name), np.float32)


def require_unchanged(again: np.ndarray, stored: np.ndarray, tolerance: float, label: str, call: str) -> None:
    """Raise unless most of some cells land `again` where the fit `stored` them."""
    if again.shape != stored.shape or not np.quantile(np.linalg.norm(again - stored, axis=1), 0.9) <= tolerance:
        raise ValueError(f"{label} has changed since the fit. Put it back, or run `{call}` again.")


def _to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, list | tuple):
        value = {str(index): item for index, item in enumerate(value)}
    if isinstance(value, dict):
        return {key: _to_plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray):
        return value.astype(object).astype(str).astype(object) if value.dtype.kind in "OUT" else value.copy()
    return value.item() if isinstance(value, np.generic) else value


def _from_plain(value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if value is None:
        if types.NoneType not in arguments:
            raise KeyError(f"A field of type {hint} is missing.")
        return None
    if origin is types.UnionType:
        return _from_plain(value, arguments[0])
    if origin in (list, tuple):
        return origin(_from_plain(value[str(index)], arguments[0]) for index in range(len(value)))
    if origin is dict:
        return {key: _from_plain(item, arguments[1]) for key, item in value.items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        return hint(**{f.name: _from_plain(value.get(f.name), hints[f.name]) for f in dataclasses.fields(hint)})
    if hint in (bool, int, float, str):
        return hint(value)
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind in "UT" else array


def _checksum(plain: Any) -> str:
    """The same before and after saving, which changes Python's types but no value."""
    digest = hashlib.sha256()
    if isinstance(plain, Mapping):
        for key in sorted(plain):
            digest.update(f"{key}={_checksum(plain[key])}".encode())
    else:
        array = np.asarray(plain)
        digest.update(str(array.shape).encode())
        if array.dtype.kind in "biuf":
            digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        else:
            digest.update("\0".join(map(str, array.ravel().tolist())).encode())
    return digest.hexdigest()[:16]
