"""Loops over (bars, symbols) arrays: each symbol's risk, its scores, and the size of its position.

Twin: _fallback/_panel.py. Each loop goes on from a `memory` that starts as zeros, so any split of
the bars, down to one at a time, gives the same bits. Callers check shapes.
"""

from libc.math cimport NAN, fabs, isnan, sqrt
from libc.stdint cimport int32_t, int64_t


cdef extern from "dynaq.h" nogil:
    ctypedef struct dynaq_feature:
        int32_t kind

    double dynaq_update(const dynaq_feature *, double *, int64_t, double, double)
    double dynaq_change(double value, double base, int relative)
    double dynaq_ema(double *mean_and_weight, double value, double alpha)
    double dynaq_alpha(int32_t span)


def running_means(double[:, ::1] memory, const double[:, ::1] values, int span, double[:, ::1] out):
    """Each symbol's exponential mean of the values that are not NaN."""
    cdef Py_ssize_t bar, j
    with nogil:
        for bar in range(values.shape[0]):
            for j in range(values.shape[1]):
                if not isnan(values[bar, j]):
                    dynaq_ema(&memory[j, 0], values[bar, j], dynaq_alpha(span))
                out[bar, j] = memory[j, 0] if memory[j, 1] > 0.0 else NAN


cdef struct Listing:  # one symbol's row of memory
    double n_prices
    double price  # the last one
    double day  # when that was
    double n_missed  # bars since then
    double[2] recent  # exponential means of the squared change
    double[2] usual


def deviations(
    rules,
    double[:, ::1] memory,
    const double[::1] days,
    const double[:, ::1] closes,
    double[:, ::1] changes,
    double[:, ::1] out,
):
    """Each change of price, and the deviation of the next; NaN unless the symbol is listed."""
    cdef bint relative = rules.relative
    cdef double fast = dynaq_alpha(rules.recent_span), slow = dynaq_alpha(rules.usual_span)
    cdef double weight = rules.recent_weight, warmup = rules.warmup
    cdef double patience_bars = rules.patience_bars, patience_days = rules.patience_days
    cdef double close, change, variance
    cdef Py_ssize_t bar, j
    cdef Listing *symbol
    cdef bint ended
    with nogil:
        for bar in range(closes.shape[0]):
            for j in range(closes.shape[1]):
                symbol, close, change = <Listing *> &memory[j, 0], closes[bar, j], 0.0
                if isnan(close):
                    symbol.n_missed += 1.0
                else:
                    if symbol.n_prices > 0.0:
                        change = dynaq_change(close, symbol.price, relative)
                        dynaq_ema(symbol.recent, change * change, fast)
                        dynaq_ema(symbol.usual, change * change, slow)
                    symbol.n_prices += 1.0
                    symbol.price, symbol.day, symbol.n_missed = close, days[bar], 0.0
                variance = weight * symbol.recent[0] + (1.0 - weight) * symbol.usual[0]
                ended = symbol.n_missed >= patience_bars and days[bar] - symbol.day >= patience_days
                changes[bar, j] = change
                if symbol.n_prices > warmup and variance > 0.0 and not ended:
                    out[bar, j] = sqrt(variance)
                else:
                    out[bar, j] = NAN


cdef inline double taper(double deviation, double floor) noexcept nogil:
    """1 down to the floor. Below it, a steep fall, so that the position shrinks too."""
    if deviation >= floor:
        return 1.0
    return (deviation / floor) * (deviation / floor) * (deviation / floor)


def shares(
    const double[:, ::1] deviations, const double[::1] weights, double cash_like, double[:, ::1] out
):
    """Each bar's risk shared among the listed symbols by `weights`, tapered where near cash."""
    cdef Py_ssize_t bar, j
    cdef double total, n_listed, floor
    with nogil:
        for bar in range(out.shape[0]):
            total = n_listed = 0.0
            for j in range(out.shape[1]):
                if not isnan(deviations[bar, j]):
                    total, n_listed = total + deviations[bar, j], n_listed + 1.0
            floor, total = cash_like * total / max(n_listed, 1.0), 0.0
            for j in range(out.shape[1]):
                out[bar, j] = 0.0
                if not isnan(deviations[bar, j]):
                    out[bar, j] = weights[j] * taper(deviations[bar, j], floor)
                total += out[bar, j]
            for j in range(out.shape[1] if total > 0.0 else 0):
                out[bar, j] /= total


def scores(
    const int32_t[::1] row,
    noise,
    double limit,
    double[:, ::1] memory,
    const double[:, ::1] closes,
    const double[:, ::1] deviations,
    float[:, ::1] out,
):
    """An indicator over what noise would make of it, within `limit`; 0 while it is unknown.

    A symbol's memory is its count of prices, the last price and value, then the indicator's own.
    """
    cdef dynaq_feature feature = (<const dynaq_feature *> &row[0])[0]
    cdef bint in_prices = noise.in_prices
    cdef double centre = noise.centre, scale = 1.0 / noise.deviation, close, score
    cdef Py_ssize_t bar, j
    cdef double *own
    with nogil:
        for bar in range(closes.shape[0]):
            for j in range(closes.shape[1]):
                own, close = &memory[j, 0], closes[bar, j]
                if not isnan(close):
                    own[2] = dynaq_update(&feature, own + 3, <int64_t> own[0], own[1], close)
                    own[0], own[1] = own[0] + 1.0, close
                score = ((own[2] / deviations[bar, j] if in_prices else own[2]) - centre) * scale
                out[bar, j] = 0.0 if isnan(score) else <float> min(max(score, -limit), limit)


cdef struct Book:  # the memory of the whole
    double[2] squares  # exponential means: of the sum of the positions' squared risks,
    double[2] net_square  # of the square of their sum,
    double[2] surprise  # and of the unscaled book's squared gain over its predicted variance
    double last_predicted
    double equity  # as a share of its peak


cdef struct Holding:  # one symbol's row of memory
    double unscaled  # the last position, times the symbol's share of risk, over its deviation
    double target
    double filled  # the target in force
    double wanted


def size(
    rules,
    double[::1] whole,
    double[:, ::1] memory,
    const double[:, ::1] positions,
    gauges,
    double[:, ::1] out,
):
    """Scale positions into shares of equity. dynaq.market.sizing explains each step."""
    cdef const double[:, ::1] changes = gauges.changes, deviations = gauges.deviations
    cdef const double[:, ::1] shares = gauges.shares
    cdef const double[:, :] costs = gauges.costs
    cdef const double[::1] common = gauges.common_variances
    cdef double aim = rules.aim, floor = rules.floor, band = rules.band
    cdef double leverage = rules.leverage, weight = rules.weight, drawdown = rules.drawdown
    cdef double alpha = dynaq_alpha(rules.span), least_variance = rules.least_variance
    cdef bint lagged = rules.lag
    cdef Book *book = <Book *> &whole[0]
    cdef Holding *holdings = <Holding *> &memory[0, 0]
    cdef Py_ssize_t bar, j, n = positions.shape[1]
    cdef double gain, earned, net, squares, risk, predicted, usual, scale
    with nogil:
        for bar in range(positions.shape[0]):
            gain = earned = net = squares = 0.0
            for j in range(n):
                gain += holdings[j].unscaled * changes[bar, j]
                earned += (holdings[j].filled if lagged else holdings[j].target) * changes[bar, j]
                earned -= fabs(holdings[j].target - holdings[j].filled) * costs[bar, j]
                holdings[j].filled, holdings[j].unscaled = holdings[j].target, 0.0
                if shares[bar, j] > 0.0:
                    risk = positions[bar, j] * shares[bar, j] * taper(deviations[bar, j], floor)
                    net, squares = net + risk, squares + risk * risk
                    holdings[j].unscaled = risk / deviations[bar, j]

            book.equity = min(book.equity * (1.0 + earned), 1.0)
            if book.last_predicted > 0.0:
                dynaq_ema(book.surprise, gain * gain / book.last_predicted, alpha)
            book.last_predicted = predicted = squares + net * net * common[bar]
            if predicted > 0.0 or book.squares[1] > 0.0:
                dynaq_ema(book.squares, squares, alpha)
                dynaq_ema(book.net_square, net * net, alpha)
            usual = book.squares[0] + book.net_square[0] * common[bar]
            predicted = book.surprise[0] * max(usual, least_variance * predicted)
            scale = aim / sqrt(predicted) if predicted > 0.0 else 0.0

            aim_within_limits(holdings, n, scale, weight, leverage)
            scale = min(max(2.0 * (1.0 - (1.0 - book.equity) / drawdown), 0.0), 1.0)
            move_targets(holdings, n, scale, band, leverage)
            for j in range(n):
                out[bar, j] = holdings[j].target


cdef inline void aim_within_limits(
    Holding *holdings, Py_ssize_t n, double scale, double weight, double leverage
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double gross = 0.0
    for j in range(n):
        holdings[j].wanted = min(max(scale * holdings[j].unscaled, -weight), weight)
        gross += fabs(holdings[j].wanted)
    for j in range(n if gross > leverage else 0):
        holdings[j].wanted *= leverage / gross


cdef inline void move_targets(
    Holding *holdings, Py_ssize_t n, double cut, double band, double leverage
) noexcept nogil:
    """A target stays while it is within the band, unless the book then passes its leverage."""
    cdef Py_ssize_t j
    cdef double gross = 0.0
    for j in range(n):
        holdings[j].wanted *= cut
        if fabs(holdings[j].wanted - holdings[j].target) > band * fabs(holdings[j].wanted):
            holdings[j].target = holdings[j].wanted
        gross += fabs(holdings[j].target)
    for j in range(n if gross > leverage else 0):
        if fabs(holdings[j].target) > fabs(holdings[j].wanted):
            holdings[j].target = holdings[j].wanted
