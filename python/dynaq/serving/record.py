"""The walk-forward test that a strategy carries with it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, get_args

from dynaq._checks import one_of, real_number, whole_number

Verdict: TypeAlias = Literal["edge", "no edge", "suspect", "too little data"]


@dataclass(frozen=True)
class TrackRecord:
    """How a strategy did out of sample, after costs.

    Attributes
    ----------
    verdict : str
        As `Result.verdict`.
    headline : str
        The verdict in a sentence.
    first, last : str
        The times of the first and last test bar.
    n_bars : int
    total_return, sharpe : float
    mean_gain, deviation : float
        Of a bar's gain: in returns, or under unit sizing in money.
    """

    verdict: Verdict
    headline: str
    first: str
    last: str
    n_bars: int
    total_return: float
    sharpe: float
    mean_gain: float
    deviation: float

    def __post_init__(self) -> None:
        for name in ("total_return", "sharpe", "mean_gain", "deviation"):
            figure = float(getattr(self, name))  # a run that overflowed has none to keep
            vars(self)[name] = figure if math.isfinite(figure) else 0.0

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> Self:
        words: dict[str, Any] = {name: str(stored[name]) for name in ("headline", "first", "last")}
        words["verdict"] = one_of("verdict", stored["verdict"], get_args(Verdict))
        names = ("total_return", "sharpe", "mean_gain", "deviation")
        figures: dict[str, Any] = {name: real_number(name, stored[name]) for name in names}
        return cls(n_bars=whole_number("n_bars", stored["n_bars"], 1), **words, **figures)
