"""Loops over dynaq.h: indicators, binning and look-up, for a whole series or a bar at a time.

Callers check sizes and indices. A feature is a row of int32, laid out as `dynaq_feature`.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "dynaq.h" nogil:
    ctypedef struct dynaq_feature:
        pass

    ctypedef struct dynaq_policy:
        int32_t n_features
        int32_t n_positions
        int32_t needs_positive
        const dynaq_feature *features
        const double *edges
        const double *positions
        const uint8_t *actions

    ctypedef struct dynaq_trader:
        int64_t bars
        int32_t held
        int32_t before

    double dynaq_update(const dynaq_feature *, double *, int64_t, double, double)
    int32_t dynaq_extend(int32_t, const double *, int32_t, double)
    void dynaq_start(dynaq_trader *, const dynaq_policy *, double *)
    int dynaq_on_bar(dynaq_trader *, double, const double *, const double *, double *)
    void dynaq_adjust(dynaq_trader *, double)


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


cdef class Trader:
    cdef dynaq_policy policy
    cdef dynaq_trader trader
    cdef double[::1] inputs  # the caller writes a bar's own features here before `on_bar`
    cdef object refuse  # called with the status and close of a refused bar; it raises
    cdef tuple arrays  # keeps alive what the pointers point to

    def __init__(
        self,
        const int32_t[:, ::1] features,
        const double[::1] edges,
        const double[::1] positions,
        const uint8_t[:, ::1] actions,
        bint needs_positive,
        double[::1] memory,
        double[::1] inputs,
        refuse,
    ):
        self.arrays = (features, edges, positions, actions, memory)
        self.inputs = inputs
        self.refuse = refuse
        self.policy.n_features = <int32_t> features.shape[0]
        self.policy.n_positions = <int32_t> positions.shape[0]
        self.policy.needs_positive = needs_positive
        self.policy.features = <const dynaq_feature *> &features[0, 0]
        self.policy.edges = &edges[0]
        self.policy.positions = &positions[0]
        self.policy.actions = &actions[0, 0]
        dynaq_start(&self.trader, &self.policy, &memory[0])

    def on_bar(self, double close, position):
        cdef double target = 0.0
        cdef double held = 0.0 if position is None else position
        cdef int status = dynaq_on_bar(
            &self.trader, close, &self.inputs[0], NULL if position is None else &held, &target
        )
        if status:
            self.refuse(status, close)
        return target

    def adjust(self, double factor):
        dynaq_adjust(&self.trader, factor)

    def counters(self):
        return self.trader.bars, self.trader.held, self.trader.before

    def resume(self, int64_t bars, int32_t held, int32_t before):
        self.trader.bars, self.trader.held, self.trader.before = bars, held, before
