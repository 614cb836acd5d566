"""Loops over dynaq.h: indicators, binning, guards and look-up, for a series or a bar at a time.

Callers check sizes and indices. An array stands for the struct of dynaq.h that it is named after.
"""

from libc.math cimport NAN, fabs, isnan, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "dynaq.h" nogil:
    ctypedef struct dynaq_feature:
        pass

    ctypedef struct dynaq_jump_limits:
        pass

    ctypedef struct dynaq_spacing:
        pass

    ctypedef struct dynaq_baseline:
        pass

    ctypedef struct dynaq_clock:
        double time

    ctypedef struct dynaq_policy:
        int32_t n_features
        int32_t n_positions
        int32_t needs_positive
        const dynaq_feature *features
        const double *edges
        const double *positions
        const uint8_t *actions
        dynaq_baseline baseline

    ctypedef struct dynaq_trader:
        int64_t bars
        int32_t held
        int32_t before
        int32_t confirmed
        dynaq_clock clock

    double dynaq_change(double value, double base, int relative)
    double dynaq_ema(double *mean_and_weight, double value, double alpha)
    double dynaq_update(const dynaq_feature *, double *, int64_t, double, double)
    void dynaq_rescale(const dynaq_feature *, double *, double)
    int32_t dynaq_extend(int32_t, const double *, int32_t, double)
    int32_t dynaq_nearest(const dynaq_policy *, double)
    bint dynaq_is_jump(const dynaq_jump_limits *, double last, double close)
    int dynaq_tick(dynaq_clock *, const dynaq_spacing *, double seconds, int confirmed)
    void dynaq_start(dynaq_trader *, const dynaq_policy *, double *)
    int dynaq_on_bar(dynaq_trader *, double, const double *, const double *, double *)
    int dynaq_on_bar_at(dynaq_trader *, double, double, const double *, const double *, double *)
    void dynaq_adjust(dynaq_trader *, double)

include "watch.pxi"


def indicate(const int32_t[::1] row, double[::1] memory, const double[::1] closes, double[::1] out):
    cdef dynaq_feature feature = (<const dynaq_feature *> &row[0])[0]
    cdef double previous = 0.0
    cdef Py_ssize_t bar
    with nogil:
        for bar in range(closes.shape[0]):
            out[bar] = dynaq_update(&feature, &memory[0], bar, previous, closes[bar])
            previous = closes[bar]


def extend(int32_t[::1] states, const double[::1] edges, const double[::1] values):
    cdef int32_t n_edges = <int32_t> edges.shape[0]
    cdef Py_ssize_t bar
    with nogil:
        for bar in range(states.shape[0]):
            states[bar] = dynaq_extend(states[bar], &edges[0], n_edges, values[bar])


def rescale(const int32_t[::1] row, double[::1] memory, double factor):
    dynaq_rescale(<const dynaq_feature *> &row[0], &memory[0], factor)


def tick(double[::1] clock, const double[::1] spacing, const double[::1] seconds, bint confirmed):
    """Move `clock` through these times. Return the first refusal's status and place, or 0 and 0."""
    cdef Py_ssize_t bar
    cdef int status
    for bar in range(seconds.shape[0]):
        status = dynaq_tick(
            <dynaq_clock *> &clock[0], <const dynaq_spacing *> &spacing[0], seconds[bar], confirmed
        )
        if status:
            return status, bar
    return 0, 0


def first_jump(const double[:, ::1] limits, double[::1] lasts, const double[:, ::1] closes):
    """The bar and symbol of the first jump, or None. `lasts` follows each symbol's last price."""
    cdef Py_ssize_t bar, j
    for bar in range(closes.shape[0]):
        for j in range(closes.shape[1]):
            if dynaq_is_jump(<const dynaq_jump_limits *> &limits[j, 0], lasts[j], closes[bar, j]):
                return bar, j
            if not isnan(closes[bar, j]):
                lasts[j] = closes[bar, j]
    return None


cdef class SymbolTrader:
    cdef dynaq_policy policy
    cdef dynaq_trader trader
    cdef double[::1] inputs  # the caller writes a bar's own features here before `on_bar`
    cdef double[::1] clock
    cdef Watch watch
    cdef object refuse  # called with the status and the numbers of a refused bar; it raises
    cdef tuple arrays  # keeps alive what the pointers point to

    def __init__(self, table, double[::1] memory, inputs, clock, Watch watch, refuse):
        cdef const int32_t[:, ::1] features = table.features
        cdef const double[::1] edges = table.edges, positions = table.positions
        cdef const double[::1] baseline = table.baseline
        cdef const uint8_t[:, ::1] actions = table.actions
        self.arrays = (table, memory)
        self.inputs, self.clock, self.watch, self.refuse = inputs, clock, watch, refuse
        self.policy.n_features = <int32_t> features.shape[0]
        self.policy.n_positions = <int32_t> positions.shape[0]
        self.policy.needs_positive = table.needs_positive
        self.policy.features = <const dynaq_feature *> &features[0, 0]
        self.policy.edges = &edges[0]
        self.policy.positions = &positions[0]
        self.policy.actions = &actions[0, 0]
        self.policy.baseline = (<const dynaq_baseline *> &baseline[0])[0]
        dynaq_start(&self.trader, &self.policy, &memory[0])

    def on_bar(self, double close, position, seconds, bint confirmed):
        cdef double target = 0.0
        cdef double held = 0.0 if position is None else position
        cdef const double *given = NULL if position is None else &held
        cdef dynaq_clock *clock = <dynaq_clock *> &self.clock[0]
        cdef int status
        self.trader.confirmed, self.trader.clock = confirmed, clock[0]
        if seconds is None:
            status = dynaq_on_bar(&self.trader, close, &self.inputs[0], given, &target)
        else:
            status = dynaq_on_bar_at(&self.trader, seconds, close, &self.inputs[0], given, &target)
        if status:
            self.refuse(status, close, position, seconds)
        clock[0] = self.trader.clock
        self.watch.take(&close, &target, NAN if seconds is None else self.trader.clock.time)
        return target

    def run(
        self,
        const double[::1] closes,
        const double[:, ::1] inputs,
        const uint8_t[::1] closed,
        const double[::1] seconds,
    ):
        """Take bars that have passed the guards, going flat where `closed`."""
        cdef double target = 0.0
        cdef Py_ssize_t bar
        for bar in range(closes.shape[0]):
            self.trader.confirmed = True
            dynaq_on_bar(&self.trader, closes[bar], &inputs[bar, 0], NULL, &target)
            if closed[bar]:
                self.trader.held, target = dynaq_nearest(&self.policy, 0.0), 0.0
            self.watch.take(&closes[bar], &target, seconds[bar])

    def adjust(self, double factor):
        dynaq_adjust(&self.trader, factor)

    def counters(self):
        return self.trader.bars, self.trader.held, self.trader.before

    def resume(self, int64_t bars, int32_t held, int32_t before):
        self.trader.bars, self.trader.held, self.trader.before = bars, held, before
