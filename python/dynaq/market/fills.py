"""The price at which an order fills during each bar. NaN where nothing could have been traded.

Each rule looks only at a bar and those before it. docs/flaws.md gives the reasons.
"""

from __future__ import annotations

import numpy as np

from dynaq._checks import Bools, Floats, Ints
from dynaq._pandas import pd
from dynaq.market.bars import stale_opens
from dynaq.market.terms import Fill

_VOLUME_MEMORY = 20  # bars without volume, after which a price that moves is taken for an index's
# A real close is unchanged on a few bars in 100. So many repeats show that closes are carried.
_REPEATS, _REPEAT_SPAN = 10, 100
_FEWEST_MOVES = 10  # a price that has hardly ever moved gives nothing to compare with
_REVIEW_EVERY, _REVIEWED_BARS = 256, 16
_SLIGHT_GAP = 0.05  # of the mean move from close to close
_LARGEST_TICK = 0.005  # of the price


def fill_prices(bars: pd.DataFrame, fill: Fill) -> Floats:
    """For one symbol's checked bars."""
    prices = closes = bars["close"].to_numpy()
    opens = bars["open"].to_numpy() if "open" in bars else None
    volumes = bars["volume"].to_numpy() if "volume" in bars else None
    if opens is None and volumes is None:
        return closing_fills(closes, fill)
    if fill == "next" and opens is not None:
        prices = np.where(_echoing_opens(opens, closes) | np.isnan(opens), closes, opens)
    idle = _idle_bars(bars, closes, opens, volumes, fill)
    return np.where(idle, np.nan, prices) if idle.any() else prices


def closing_fills(closes: Floats, fill: Fill) -> Floats:
    """For closes alone, by bar or by (bar, symbol). Uncopied, if all of them can be traded."""
    if fill == "close" or not len(carried := _carried_closes(closes)):
        return closes
    fills = closes.copy()
    fills.flat[carried] = np.nan
    return fills


def _carried_closes(closes: Floats) -> Ints:
    """The flat indices of closes that repeat the one before, where that has become a habit."""
    table = closes if closes.ndim == 2 else closes[:, None]
    n_bars, n_symbols = table.shape
    repeats = np.flatnonzero(table[1:] == table[:-1]) + n_symbols
    stride = n_bars + _REPEAT_SPAN
    if n_symbols > 1:  # one symbol after another, too far apart to be counted together
        repeats = np.sort(repeats % n_symbols * stride + repeats // n_symbols)
    often = repeats[_REPEATS - 1 :] - repeats[: 1 - _REPEATS] < _REPEAT_SPAN
    if not len(found := np.flatnonzero(often) + _REPEATS - 1):
        return found
    symbols, bars = np.divmod(repeats[found], stride)
    repeats_so_far = found + 1 - repeats.searchsorted(np.arange(n_symbols) * stride)[symbols]
    moves_so_far = bars - np.isnan(table).argmin(axis=0)[symbols] - repeats_so_far
    return np.extract(moves_so_far >= _FEWEST_MOVES, bars * n_symbols + symbols)


def _idle_bars(
    bars: pd.DataFrame, closes: Floats, opens: Floats | None, volumes: Floats | None, fill: Fill
) -> Bools:
    """Those without volume, and those that only carry the bar before forward."""
    idle = np.zeros(len(closes), bool)
    repeats = np.flatnonzero(closes[1:] == closes[:-1]) + 1
    if volumes is not None:
        silent = np.flatnonzero(volumes == 0)
        if len(silent) and len(active := np.flatnonzero(volumes > 0)):
            silent = silent[silent > active[0]]
            recent = silent - active[active.searchsorted(silent) - 1] <= _VOLUME_MEMORY
            idle[silent[recent | (closes[silent] == closes[silent - 1])]] = True
        repeats = repeats[~(volumes[repeats] > 0) | (volumes[repeats] == volumes[repeats - 1])]
    if not len(repeats):
        return idle

    others = [bars[name].to_numpy() for name in ("open", "high", "low") if name in bars]
    flat, copied = np.ones((2, len(repeats)), bool)
    for prices in others:
        flat &= ~(np.abs(prices[repeats] - closes[repeats]) > 0)
        copied &= prices[repeats] == prices[repeats - 1]
    repeats = repeats[flat | copied]
    if len(repeats) and opens is not None:
        # Among bars that open and close apart, a flat or copied one needs no habit to show it up.
        shaped_at = max(_first(np.abs(opens - closes) > 0), _first(np.abs(np.diff(closes)) > 0))
        idle[repeats[repeats > shaped_at]] = True
    if len(repeats) and fill == "next":
        idle[repeats] |= np.isnan(closing_fills(closes, fill)[repeats])
    return idle


def _first(flags: Bools) -> int:
    return int(flags.argmax()) if flags.any() else len(flags)


def _echoing_opens(opens: Floats, closes: Floats) -> Bools:
    """Those that are the previous close over again: exactly, rounded, or a tick away.

    One slight gap may be chance. So the last few bars are reviewed now and then, and slight gaps
    count until the next review only if three in four of those bars had one.
    """
    echoes = stale_opens(opens, closes)
    early = np.arange(_REVIEWED_BARS + 1, _REVIEW_EVERY, _REVIEWED_BARS)
    reviews = np.append(early, np.arange(_REVIEW_EVERY + 1, len(opens), _REVIEW_EVERY))
    reviews = reviews[reviews < len(opens)]
    rows = reviews + np.arange(-_REVIEWED_BARS - 1, 0)[:, None]
    recent_opens, recent_closes = opens[rows], closes[rows]
    ticks = np.maximum(_ticks(recent_opens), _ticks(recent_closes))
    ticks = np.fmin(ticks, _LARGEST_TICK * np.abs(recent_opens[-1]))
    moves = np.nansum(np.abs(np.diff(recent_closes, axis=0)), axis=0) / _REVIEWED_BARS
    slight = np.fmax(1.01 * ticks, _SLIGHT_GAP * moves)
    habitual = (np.abs(recent_opens[1:] - recent_closes[:-1]) <= slight).mean(axis=0) >= 0.75
    if habitual.any():
        limits = np.where(habitual, 1.5 * slight, -1.0).repeat(np.diff(reviews, append=len(opens)))
        echoes[reviews[0] :] |= np.abs(opens[reviews[0] :] - closes[reviews[0] - 1 : -1]) <= limits
    return echoes


def _ticks(prices: Floats) -> Floats:
    """For each column, the step of which all its changes are multiples; 0 if there is none."""
    changes = np.abs(np.diff(prices, axis=0))
    steps = np.diff(np.sort(changes, axis=0), axis=0, prepend=0.0)
    smallest = np.where(steps > 1e-9 * np.abs(prices[1:]), steps, np.inf).min(axis=0)
    multiples = changes / smallest
    off_grid = (np.abs(multiples - np.rint(multiples)) > 0.01).any(axis=0)
    return np.where(off_grid | np.isinf(smallest), 0.0, smallest)
