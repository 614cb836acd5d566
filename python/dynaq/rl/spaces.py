"""Gymnasium's spaces as the numbered states and actions of a table."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from dynaq._checks import require_extra, whole_number

MAX_BINS = 1_000_000
_UNBOUNDED = 1e30  # environments also say so with the largest float32


class Numbering:
    """Numbers the members of a Gymnasium space from 0. The last part counts fastest.

    Parameters
    ----------
    space
        `Discrete`, `MultiDiscrete`, `MultiBinary` or `Box`, or a `Tuple` or `Dict` of such spaces.
    bins
        How to cut up a `Box`: a number of bins for every dimension, or a list with an entry for
        each, which is a number or the edges between its bins. A number gives equal bins between
        the bounds; without bounds, bins that suit values of about -1 to 1. For a `Tuple` or a
        `Dict`, give one number, or a tuple or dict with the `bins` of each part.

    Attributes
    ----------
    size
        How many numbers there are.

    Examples
    --------
    >>> from gymnasium.spaces import Box
    >>> from dynaq.rl.gym import Numbering
    >>> numbering = Numbering(Box(0, 1, shape=(2,)), bins=[4, [0.9]])
    >>> numbering.size, numbering.index([0.3, 0.95])
    (8, 3)
    """

    def __init__(self, space: Any, bins: Any = None) -> None:
        spaces = require_extra("gymnasium.spaces", "gym")
        self._space = space
        self._keys = list(space.spaces) if isinstance(space, spaces.Dict) else None
        self._is_array = isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary)
        self._parts: list[Any]
        if isinstance(space, spaces.Discrete):
            self._parts = [_Whole(int(space.start), int(space.n))]
        elif isinstance(space, spaces.MultiDiscrete):
            ranges = zip(space.start.flat, space.nvec.flat, strict=True)
            self._parts = [_Whole(int(start), int(size)) for start, size in ranges]
        elif isinstance(space, spaces.MultiBinary):
            self._parts = [_Whole(0, 2)] * math.prod(space.shape)
        elif isinstance(space, spaces.Box):
            if bins is None:
                raise TypeError(
                    f"a table needs Discrete spaces; cut {space} up with bins=, such as bins=8, "
                    "or with action_bins= if it holds the actions"
                )
            cuts = zip(space.low.flat, space.high.flat, _each(bins, space.low.size), strict=True)
            self._parts = [_Binned(float(low), float(high), cut) for low, high, cut in cuts]
        elif isinstance(space, spaces.Tuple | spaces.Dict):
            if self._keys and isinstance(bins, Mapping):
                if unknown := bins.keys() - set(self._keys):
                    raise ValueError(f"bins names {unknown}, but the space has {self._keys}")
                bins = [bins.get(key) for key in self._keys]
            inner = self._items(space.spaces)
            self._parts = list(map(Numbering, inner, _each(bins, len(inner))))
        else:
            raise TypeError(f"a table cannot number a {type(space).__name__} space")
        self._is_single = isinstance(space, spaces.Discrete)
        self.size: int = math.prod(part.size for part in self._parts)

    def _items(self, member: Any) -> Any:
        if self._keys is not None:
            return [member[key] for key in self._keys]
        return np.ravel(member).tolist() if self._is_array else member

    def index(self, member: Any) -> int:
        """The state or action number of `member`, an observation or an action."""
        if self._is_single:
            return int(self._parts[0].index(member))
        index = 0
        for part, item in zip(self._parts, self._items(member), strict=True):
            index = index * part.size + part.index(item)
        return index

    def member(self, index: int) -> Any:
        """The observation or action whose number is `index`; for a bin, its middle."""
        if self._is_single:
            return self._parts[0].member(index)
        items: list[Any] = []
        for part in reversed(self._parts):
            index, digit = divmod(index, part.size)
            items.insert(0, part.member(digit))
        if self._keys is not None:
            return dict(zip(self._keys, items, strict=True))
        if self._is_array:
            return np.array(items, self._space.dtype).reshape(self._space.shape)
        return tuple(items)

    def mask(self, mask: Any) -> Any:
        """One flag for each action number, from a flat mask or from one for each part."""
        if self._is_single or not isinstance(mask, tuple | Mapping):
            return mask
        joint = np.ones(1, np.int8)
        masks = mask if isinstance(mask, tuple) else self._items(mask)
        for part, flags in zip(self._parts, masks, strict=True):
            if isinstance(part, Numbering):
                flags = part.mask(flags)
            joint = np.kron(joint, np.ones(part.size) if flags is None else flags)
        return joint


class _Whole:
    """`size` integers from `start` on."""

    def __init__(self, start: int, size: int) -> None:
        self.start, self.size = start, size

    def index(self, value: Any) -> int:
        index = int(value) - self.start
        if not 0 <= index < self.size or int(value) != value:
            last = self.start + self.size - 1
            raise ValueError(f"{value!r} is not in the space, which holds {self.start} to {last}")
        return index

    def member(self, index: int) -> int:
        return int(index) + self.start


class _Binned:
    """One dimension of a Box. A value on an edge is in the bin above."""

    def __init__(self, low: float, high: float, bins: Any) -> None:
        if np.ndim(bins):
            self.edges = [float(edge) for edge in bins]
            if not (np.isfinite(self.edges).all() and (np.diff(self.edges) > 0).all()):
                raise ValueError(f"the edges in bins must be finite and ascend, not {bins!r}")
        else:
            self.edges = _even_edges(low, high, whole_number("bins", bins, 1, MAX_BINS))
        self.size = len(self.edges) + 1
        self.bounds = [low, *self.edges, high]

    def index(self, value: float) -> int:
        if math.isnan(value):
            raise ValueError("an observation is NaN, which no bin holds")
        return bisect_right(self.edges, value)

    def member(self, index: int) -> float:
        low, high = self.bounds[index : index + 2]
        if low > -_UNBOUNDED and high < _UNBOUNDED:
            return (low + high) / 2
        return low + 1 if low > -_UNBOUNDED else high - 1 if high < _UNBOUNDED else 0.0


def _even_edges(low: float, high: float, count: int) -> list[float]:
    """Equal bins; or, with no bound, bins that a standard normal value fills equally."""
    shares, quantile = [i / count for i in range(1, count)], NormalDist().inv_cdf
    if low > -_UNBOUNDED and high < _UNBOUNDED:
        return [low + (high - low) * share for share in shares]
    if low > -_UNBOUNDED:
        return [low + quantile((1 + share) / 2) for share in shares]
    if high < _UNBOUNDED:
        return [high + quantile(share / 2) for share in shares]
    return [quantile(share) for share in shares]


def _each(bins: Any, count: int) -> list[Any]:
    """`bins` for each of `count` parts."""
    if not hasattr(bins, "__len__"):
        return [bins] * count
    if len(bins) != count:
        raise ValueError(f"bins must be a number, or have {count} entries, not {len(bins)}")
    return list(bins)
