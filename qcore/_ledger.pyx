"""The ledger's loop: targets become trades, cash and equity. Callers check shapes and values."""

from libc.math cimport fabs, isnan

import numpy as np

cdef extern from "intrinsics.h" nogil:
    bint rare "dq_rare" (bint condition)

cdef double CEILING = 1e250  # equity that would soon overflow ends the run


cdef struct Account:  # one symbol's
    double units
    double mark  # the last known price
    double filled  # the target that `units` carries out
    double due  # 1 while a reset is due


cdef struct Rates:  # one symbol's
    double of_value
    double per_unit
    double per_order
    double impact
    double borrow  # a bar


cdef class Book:
    """Arrays are (bars, symbols), with NaN for a missing price. A trade is logged as a row of
    bar, symbol, units, price, cost and equity before it."""

    cdef const double[:, ::1] closes, fills, targets
    cdef const double[:, ::1] half_spreads  # None unless they differ from bar to bar
    cdef const double[:, ::1] rates  # rows of Rates
    cdef double[:, ::1] accounts  # rows of Account
    cdef double[::1] equity
    cdef double financing  # a bar, on borrowed cash
    cdef bint lends  # whether anything is charged for borrowing
    cdef double band  # how far an exposure may stray, as a share of its target
    cdef Py_ssize_t lag  # bars from a decision to its fill
    cdef bint fraction
    cdef double cash
    cdef readonly Py_ssize_t bar  # the next bar to run
    cdef readonly bint ended

    def __init__(self, closes, fills, half_spreads, targets, rates, equity, terms, financing):
        self.closes, self.fills, self.half_spreads = closes, fills, half_spreads
        self.targets, self.rates, self.financing = targets, rates, financing
        self.accounts, self.equity = np.zeros((len(rates), 4)), equity
        self.lends = financing > 0 or rates[:, 4].any()
        self.lag, self.fraction, self.cash = terms.lag, terms.fractional, terms.cash
        self.band = terms.band

    def hold(self, const double[::1] units, const double[::1] filled):
        """Start with these units, which carry out the targets `filled`."""
        cdef Py_ssize_t j
        for j in range(units.shape[0]):
            (<Account *> &self.accounts[j, 0])[0] = Account(units[j], 0.0, filled[j], 0.0)

    def run(self, Py_ssize_t stop, double[:, ::1] log):
        """Run up to bar `stop`, an early end or a full log. Return the number of trades."""
        cdef Account *accounts = <Account *> &self.accounts[0, 0]
        cdef Account only = accounts[0]
        cdef Py_ssize_t n_trades
        with nogil:
            if self.closes.shape[1] == 1:  # a constant count keeps the account in registers
                n_trades = _run(self, &only, 1, stop, &log[0, 0], log.shape[0])
                accounts[0] = only
            else:
                n_trades = _run(
                    self, accounts, self.closes.shape[1], stop, &log[0, 0], log.shape[0]
                )
        return n_trades


cdef inline double _worth(const Account *accounts, Py_ssize_t n, double cash) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        cash += accounts[j].units * accounts[j].mark
    return cash


cdef inline void _mark(Account *accounts, Py_ssize_t n, const double *prices) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        if not rare(isnan(prices[j])):
            accounts[j].mark = prices[j]


cdef inline void _flag_drift(
    Account *accounts, Py_ssize_t n, double worth, double band
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double wanted
    for j in range(n):
        wanted = accounts[j].filled * worth
        if rare(fabs(accounts[j].units * accounts[j].mark - wanted) > band * fabs(wanted)):
            accounts[j].due = 1.0


cdef inline Py_ssize_t _run(
    Book book, Account *accounts, Py_ssize_t n, Py_ssize_t stop, double *log, Py_ssize_t room
) noexcept nogil:
    cdef const double *closes = &book.closes[0, 0]
    cdef const double *fills = &book.fills[0, 0]
    cdef const double *targets = &book.targets[0, 0]
    cdef const Rates *rates = <const Rates *> &book.rates[0, 0]
    cdef Py_ssize_t j, bar = book.bar, lag = book.lag, n_trades = 0, n_before
    cdef double cash = book.cash, band = book.band, worth, target, price, units, traded, cost
    cdef bint fraction = book.fraction, lends = book.lends, ended = book.ended
    cdef double *row

    while bar < stop and n_trades + n <= room and not ended:
        if lends:
            cash += book.financing * min(cash, 0.0)
            for j in range(n):
                if accounts[j].units < 0.0:
                    cash -= rates[j].borrow * fabs(accounts[j].units * accounts[j].mark)
        _mark(accounts, n, fills + bar * n)
        worth, n_before = _worth(accounts, n, cash), n_trades
        if not rare(fraction and worth <= 0.0):
            if fraction and lag == 0:
                _flag_drift(accounts, n, worth, band)
            for j in range(n if bar >= lag else 0):
                target, price = targets[(bar - lag) * n + j], fills[bar * n + j]
                if not rare(target != accounts[j].filled or accounts[j].due) or isnan(price):
                    continue
                units = target * worth / price if fraction else target
                traded = units - accounts[j].units
                accounts[j] = Account(units, price, target, 0.0)
                if traded != 0.0:
                    cost = rates[j].of_value * fabs(price) + rates[j].per_unit
                    if book.half_spreads is not None:
                        cost += book.half_spreads[bar, j]
                    cost *= fabs(traded)
                    cost += rates[j].per_order + rates[j].impact * traded * traded
                    cash -= traded * price + cost
                    row = log + 6 * n_trades
                    row[0], row[1], row[2] = <double> bar, <double> j, traded
                    row[3], row[4], row[5] = price, cost, worth
                    n_trades += 1
            if fills != closes or rare(n_trades > n_before):  # or else nothing has changed
                _mark(accounts, n, closes + bar * n)
                worth = _worth(accounts, n, cash)
            if fraction and lag > 0:
                _flag_drift(accounts, n, worth, band)
        book.equity[bar] = worth
        ended = rare((fraction and worth <= 0.0) or not worth < CEILING)
        bar += 1

    book.bar, book.cash, book.ended = bar, cash, ended
    return n_trades
