"""The twin of qcore/_panel.pyx, which explains the layout of memory.

It takes a bar of all symbols at a time. Sums over symbols go from left to right, as in the core.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynaq._checks import Bools, Floats
from dynaq._fallback._indicators import RunningIndicator, update_mean


def _total(values: Floats) -> float:
    return float(np.cumsum(values)[-1])


def _update_means(memory: Floats, values: Floats, span: int, known: Bools) -> None:
    """`memory` has a mean and a weight for each symbol."""
    means = memory[known].T
    update_mean(means, 0, values[known], 2.0 / (span + 1.0))
    memory[known] = means.T


def running_means(memory: Floats, values: Floats, span: int, out: Floats) -> None:
    for bar, row in enumerate(values):
        _update_means(memory, row, span, ~np.isnan(row))
        out[bar] = np.where(memory[:, 1] > 0.0, memory[:, 0], np.nan)


def deviations(
    rules: Any, memory: Floats, days: Floats, closes: Floats, changes: Floats, out: Floats
) -> None:
    n_prices, prices, last_days, n_missed = memory[:, :4].T
    recent, usual, weight = memory[:, 4:6], memory[:, 6:8], rules.recent_weight
    for bar, (day, row) in enumerate(zip(days, closes, strict=True)):
        priced = ~np.isnan(row)
        moved = priced & (n_prices > 0.0)
        now, before = row[moved], prices[moved]
        changes[bar] = 0.0
        changes[bar, moved] = now / before - 1.0 if rules.relative else now - before
        _update_means(recent, changes[bar] ** 2, rules.recent_span, moved)
        _update_means(usual, changes[bar] ** 2, rules.usual_span, moved)
        n_prices += priced
        n_missed += 1.0
        prices[priced], last_days[priced], n_missed[priced] = row[priced], day, 0.0
        variances = weight * recent[:, 0] + (1.0 - weight) * usual[:, 0]
        ended = (n_missed >= rules.patience_bars) & (day - last_days >= rules.patience_days)
        listed = (n_prices > rules.warmup) & (variances > 0.0) & ~ended
        out[bar] = np.sqrt(np.where(listed, variances, np.nan))


def _taper(deviations: Floats, floor: float) -> Floats:
    ratios = deviations / np.maximum(deviations, floor)
    return np.asarray(ratios * ratios * ratios)


def shares(deviations: Floats, weights: Floats, cash_like: float, out: Floats) -> None:
    out[:] = 0.0
    for bar, row in enumerate(deviations):
        if (listed := ~np.isnan(row)).any():
            floor = cash_like * _total(row[listed]) / int(listed.sum())
            tapered = weights[listed] * _taper(row[listed], floor)
            out[bar, listed] = tapered / _total(tapered)


def scores(
    row: NDArray[np.int32],
    noise: Any,
    limit: float,
    memory: Floats,
    closes: Floats,
    deviations: Floats,
    out: NDArray[np.float32],
) -> None:
    values = np.empty(closes.shape)
    for symbol, own in enumerate(memory):
        indicator, (count, price, value) = RunningIndicator(row.tolist(), own[3:]), own[:3].tolist()
        for bar, close in enumerate(closes[:, symbol].tolist()):
            if not math.isnan(close):
                count, price, value = count + 1, close, indicator.update(int(count), price, close)
            values[bar, symbol] = value
        own[:3] = count, price, value
    scaled = values / deviations if noise.in_prices else values
    scaled = (scaled - noise.centre) * (1.0 / noise.deviation)
    out[:] = np.nan_to_num(scaled.clip(-limit, limit))


def size(
    rules: Any, whole: Floats, memory: Floats, positions: Floats, gauges: Any, out: Floats
) -> None:
    mean_squares, mean_net_square, surprise, last_predicted, equity = 0, 2, 4, 6, 7  # in `whole`
    unscaled, targets, filled, wanted = memory.T
    alpha = 2.0 / (rules.span + 1.0)
    for bar, changes in enumerate(gauges.changes):
        gain = _total(unscaled * changes)
        earnings = (filled if rules.lag else targets) * changes
        charges = np.abs(targets - filled) * gauges.costs[bar]
        earned = _total(np.column_stack([earnings, -charges]).ravel())
        listed, deviations = gauges.shares[bar] > 0.0, gauges.deviations[bar]
        risks = positions[bar] * gauges.shares[bar] * _taper(deviations, rules.floor)
        risks = np.where(listed, risks, 0.0)
        filled[:], unscaled[:] = targets, np.where(listed, risks / deviations, 0.0)

        whole[equity] = min(whole[equity] * (1.0 + earned), 1.0)
        if whole[last_predicted] > 0.0:
            update_mean(whole, surprise, gain * gain / whole[last_predicted], alpha)
        net, squares, common = _total(risks), _total(risks * risks), gauges.common_variances[bar]
        whole[last_predicted] = predicted = squares + net * net * common
        if predicted > 0.0 or whole[mean_squares + 1] > 0.0:
            update_mean(whole, mean_squares, squares, alpha)
            update_mean(whole, mean_net_square, net * net, alpha)
        usual = whole[mean_squares] + whole[mean_net_square] * common
        predicted = whole[surprise] * max(usual, rules.least_variance * predicted)
        scale = rules.aim / math.sqrt(predicted) if predicted > 0.0 else 0.0

        wanted[:] = (scale * unscaled).clip(-rules.weight, rules.weight)
        if (gross := _total(np.abs(wanted))) > rules.leverage:
            wanted *= rules.leverage / gross
        wanted *= min(max(2.0 * (1.0 - (1.0 - whole[equity]) / rules.drawdown), 0.0), 1.0)
        np.copyto(targets, wanted, where=np.abs(wanted - targets) > rules.band * np.abs(wanted))
        if _total(np.abs(targets)) > rules.leverage:
            np.copyto(targets, wanted, where=np.abs(targets) > np.abs(wanted))
        out[bar] = targets
