# The settings, the tables and the schedules. Twin: _fallback/_agent.py.

cdef enum:  # in the order of dynaq.rl.settings.RULES
    Q_LEARNING
    DOUBLE
    SARSA
    EXPECTED_SARSA

cdef enum:
    CONSTANT
    HARMONIC
    GEOMETRIC

cdef enum:  # in place of an action
    FAILED = -2  # an exception is set
    REFUSED = -3  # the arguments were bad, and nothing has changed


# A schedule. Its clock is k if harmonic, and the rate itself if geometric.
cdef struct Rate:
    int kind
    double scale  # the constant, or harmonic's a
    double shape  # harmonic's b, or geometric's decay
    double floor


# The scalars that learning changes.
cdef struct Progress:
    uint64_t counter  # the generator's whole state
    int64_t steps  # real transitions so far
    double epsilon_clock
    double epsilon
    double change  # the largest update since it was last read
    double gain  # the estimate of the average reward; 0 with discounting
    Py_ssize_t n_traces
    Py_ssize_t trace_state  # where the traced steps led; the traces lapse if the next is elsewhere


cdef struct Trace:
    Py_ssize_t pair
    double alpha  # the pair's step size when it was visited
    double eligibility


cdef struct Agent:
    Py_ssize_t n_states
    Py_ssize_t n_actions
    Py_ssize_t n_pairs
    int rule
    double gamma
    double gain_rate  # the gain's share of each update; 0 with discounting
    double trace_decay  # lambda
    Rate alpha
    Rate epsilon
    bint sweeps  # whether planning is by prioritized sweeping
    int64_t planning_steps
    double bonus  # Dyna-Q+'s kappa
    double* q  # one table, or two in a row for DOUBLE
    double* clocks  # alpha's, one for each entry of q; NULL if alpha is constant
    int64_t* visits
    int64_t* tried_at  # for each pair, the real step that last took it; NULL with no bonus
    uint8_t* usable  # the masks to use where no real step supplies one; NULL if there are none
    Trace* traces  # room for n_pairs + 1; NULL if trace_decay is 0
    int32_t* ties  # room for n_actions
    Progress now


cdef struct Transition:
    Py_ssize_t state
    Py_ssize_t action
    double reward
    Py_ssize_t next_state
    bint terminated
    const uint8_t* mask  # of the next state
    Py_ssize_t next_action  # for SARSA on logged data


cdef extern from *:
    const double MAX_REWARD "1e100"  # as in dynaq.rl.settings


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double rate_at(const Rate* rate, double clock) noexcept nogil:
    if rate.kind != HARMONIC:
        return clock
    cdef double value = larger(rate.scale / (rate.shape + clock), rate.floor)
    return value if value < 1.0 else 1.0


cdef inline double ticked(const Rate* rate, double clock) noexcept nogil:
    return clock + 1.0 if rate.kind == HARMONIC else larger(clock * rate.shape, rate.floor)


cdef inline double alpha_of(const Agent* agent, Py_ssize_t entry) noexcept nogil:
    if agent.alpha.kind == CONSTANT:
        return agent.alpha.scale
    return rate_at(&agent.alpha, agent.clocks[entry])


cdef inline double next_alpha(Agent* agent, Py_ssize_t entry) noexcept nogil:
    cdef double alpha = alpha_of(agent, entry)
    if agent.alpha.kind != CONSTANT:
        agent.clocks[entry] = ticked(&agent.alpha, agent.clocks[entry])
    return alpha


cdef inline void count_visit(Agent* agent, Py_ssize_t pair) noexcept nogil:
    agent.visits[pair] += 1
    agent.now.steps += 1
    if agent.usable != NULL:
        agent.usable[pair] = 1
    if agent.epsilon.kind != CONSTANT:
        agent.now.epsilon_clock = ticked(&agent.epsilon, agent.now.epsilon_clock)
        agent.now.epsilon = rate_at(&agent.epsilon, agent.now.epsilon_clock)
