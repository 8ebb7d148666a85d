"""Recovering the molecule counts behind normalised or log-normalised values.

Normalising multiplies a cell's counts by one number, its step, so its smallest positive value is one molecule.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._geometry.arrays import Block, row_sums, with_data
from .scales import MAX_TRANSFORMED

LOG_BASES = (1.0, float(np.log(2)), float(np.log(10)))  # as natural logarithms


@dataclass(frozen=True)
class Counting:
    """Values are `counts * step`, or with a `log_base`, `log1p(counts * step) / log_base`."""

    log_base: float  # 0 if the values are not logarithms
    total: float  # a cell's step times its depth, in the median cell; 0 if every step is 1

    def recover(self, raw: Block) -> tuple[Block, np.ndarray]:
        """Counts, in the container of `raw`, and each cell's step."""
        values = _unlogged(raw, self.log_base)
        if not self.total:
            return values, np.ones(raw.shape[0], np.float32)
        steps = _smallest(values)
        if sp.issparse(values):
            return with_data(values, values.data / np.repeat(steps, np.diff(values.indptr))), steps
        return values / steps[:, None], steps

    def depths(self, counts: Block, steps: np.ndarray) -> np.ndarray:
        """Each cell's depth as the user normalised it, which may have been before genes were filtered."""
        sums = row_sums(counts)
        return np.where(sums > 0, self.total / steps, 0) if self.total else sums

    def restore(self, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Dense counts in the input's units."""
        values = counts * steps[:, None] if self.total else counts
        return np.log1p(values) / self.log_base if self.log_base else values


def find_counting(sample: Block, scale: str) -> Counting | None:
    """How `sample`, read as `scale`, derives from counts; None if it does not."""
    data = sample.data if sp.issparse(sample) else sample
    if scale == "counts":
        return _stepped(sample, 0) or Counting(0.0, 0.0)
    if scale != "transformed" or not data.size or data.min() < 0 or data.max() > MAX_TRANSFORMED:
        return None
    if _whole(data[data > 0]) > 0.99:  # pixels or ratings, which as powers of 2 or 10 would pass for counts
        return None
    return next(filter(None, (_stepped(sample, base) for base in LOG_BASES)), None)


def _stepped(sample: Block, log_base: float) -> Counting | None:
    """A counting, if nearly all values are whole multiples of their cell's step."""
    sample = sp.csr_matrix(sample[:: max(1, sample.shape[0] // 500)])
    plain, stepped = Counting(float(log_base), 0.0), Counting(float(log_base), 1.0)
    if _whole(_unlogged(sample, log_base).data) > 0.999:
        return plain
    counts, steps = stepped.recover(sample)
    if _whole(counts.data[(counts.data > 1.02) & (counts.data < 30)]) < 0.9:
        return None
    totals = row_sums(counts) * steps
    return replace(stepped, total=float(np.median(totals[totals > 0])))


def _whole(values: np.ndarray) -> float:
    """The share of values that are whole numbers of 1 or more."""
    return float(np.mean(np.abs(values - np.maximum(np.rint(values), 1)) < 0.02)) if len(values) >= 20 else 0.0


def _unlogged(raw: Block, log_base: float) -> Block:
    if not log_base:
        return raw
    return with_data(raw, np.expm1(raw.data * log_base)) if sp.issparse(raw) else np.expm1(raw * log_base)


def _smallest(values: Block) -> np.ndarray:
    """Each row's smallest positive value, or 1."""
    if sp.issparse(values):
        filled = np.diff(values.indptr) > 0
        smallest = np.full(len(filled), np.inf, np.float32)
        smallest[filled] = np.minimum.reduceat(values.data, values.indptr[:-1][filled])
    else:
        smallest = values.min(1, where=values > 0, initial=np.inf)
    return np.where(np.isfinite(smallest), smallest, 1)
