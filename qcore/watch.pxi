# What a trader's health is judged from. dynaq.serving.health explains the test of the gains.

cdef double SIZE_ALPHA = 2.0 / 61.0
cdef double SIZE_KNOWN = 25.0  # of the 30.5 that the mean's weight tends to
cdef double VARIANCE_ALPHA = 2.0 / 251.0
cdef double LARGEST_SCORE = 5.0


cdef struct Rules:
    double relative  # whether changes are returns
    double lagged  # whether a target starts to earn only at the next close
    double allowance  # the gain a bar, in deviations, below which a shortfall builds up
    double limit  # the shortfall that raises the alarm
    double least_variance


cdef struct Gains:
    double n_bars
    double total
    double squares
    double[2] variance  # an exponential mean
    double shortfall
    double n_short  # bars since the shortfall was last 0
    double alarm
    double since  # bars up to this time, in seconds, were trained on and are not judged


cdef struct Prices:  # one symbol's
    double first  # NaN until it has had a price
    double last
    double target
    double previous_target
    double n_unchanged  # bars in a row
    double n_missed
    double[2] size  # an exponential mean of the absolute change
    double most_unchanged
    double most_missed
    double least_size
    double most_size


cdef class Watch:
    cdef Rules rules
    cdef const double[::1] costs  # of trading a target of 1, by symbol
    cdef double[::1] gains
    cdef double[:, ::1] prices

    def __init__(self, rules, costs, gains, prices):
        self.rules, self.costs, self.gains, self.prices = rules._asdict(), costs, gains, prices

    def run(
        self, const double[:, ::1] closes, const double[:, ::1] targets, const double[::1] seconds
    ):
        cdef Py_ssize_t bar
        for bar in range(closes.shape[0]):
            self.take(&closes[bar, 0], &targets[bar, 0], seconds[bar])

    cdef void take(self, const double *closes, const double *targets, double seconds) noexcept:
        cdef Gains *gains = <Gains *> &self.gains[0]
        cdef Prices *symbol
        cdef double gain = 0.0, change
        cdef Py_ssize_t j
        for j in range(self.prices.shape[0]):
            symbol = <Prices *> &self.prices[j, 0]
            change = follow_price(symbol, closes[j], self.rules.relative != 0.0)
            gain += (symbol.previous_target if self.rules.lagged else symbol.target) * change
            gain -= fabs(symbol.target - symbol.previous_target) * self.costs[j]
            symbol.previous_target, symbol.target = symbol.target, targets[j]
        if not seconds <= gains.since:
            follow_gain(gains, &self.rules, gain)


cdef inline double follow_price(Prices *symbol, double close, bint relative) noexcept nogil:
    """Return the change since the symbol's last price."""
    cdef double change
    if isnan(symbol.last):
        symbol.first = symbol.last = close
        return 0.0
    if isnan(close):
        symbol.n_missed += 1.0
        return 0.0
    change = dynaq_change(close, symbol.last, relative)
    symbol.n_unchanged = symbol.n_unchanged + 1.0 if change == 0.0 else 0.0
    symbol.most_unchanged = max(symbol.most_unchanged, symbol.n_unchanged)
    symbol.most_missed = max(symbol.most_missed, symbol.n_missed)
    symbol.last, symbol.n_missed = close, 0.0
    dynaq_ema(symbol.size, fabs(change), SIZE_ALPHA)
    if symbol.size[1] < SIZE_KNOWN:
        symbol.least_size = symbol.most_size = symbol.size[0]
    symbol.least_size = min(symbol.least_size, symbol.size[0])
    symbol.most_size = max(symbol.most_size, symbol.size[0])
    return change


cdef inline void follow_gain(Gains *gains, const Rules *rules, double gain) noexcept nogil:
    cdef double variance = max(gains.variance[0], rules.least_variance), score
    if gain == 0.0 and gains.n_bars == 0.0:  # nothing has been held yet
        return
    gains.n_bars += 1.0
    gains.total += gain
    gains.squares += gain * gain
    dynaq_ema(gains.variance, gain * gain, VARIANCE_ALPHA)
    if rules.least_variance > 0.0:
        score = min(max(gain / sqrt(variance), -LARGEST_SCORE), LARGEST_SCORE)
        gains.shortfall = min(gains.shortfall + (rules.allowance - score), 2.0 * rules.limit)
        gains.n_short += 1.0
        if gains.shortfall > rules.limit:
            gains.alarm = 1.0
        elif gains.shortfall <= 0.0:
            gains.shortfall = gains.n_short = gains.alarm = 0.0
