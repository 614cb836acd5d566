# Replacing eligibility traces (Sutton and Barto, chapter 12). Twin: _fallback/_traces.py.
#
# Only live traces are kept, oldest first, so a step's cost does not depend on the table's size.

cdef extern from *:
    const double FAINTEST_TRACE "1e-8"


cdef inline void open_trace(
    Agent* agent, Py_ssize_t state, Py_ssize_t pair, Py_ssize_t next_state
) noexcept nogil:
    """Before a real step's update: fade the earlier traces, and give its pair a fresh one."""
    cdef Py_ssize_t i, kept = 0
    cdef Trace trace
    # Watkins's Q(lambda) values the greedy policy, about which an exploring action tells nothing.
    cdef bint explored = agent.rule == Q_LEARNING and agent.q[pair] < usable_value(agent, state)
    if state == agent.now.trace_state and not explored:
        for i in range(agent.now.n_traces):
            trace = agent.traces[i]
            trace.eligibility *= agent.gamma * agent.trace_decay
            agent.traces[kept] = trace
            kept += (trace.pair != pair) & (trace.eligibility >= FAINTEST_TRACE)
    agent.traces[kept] = Trace(pair, alpha_of(agent, pair), 1.0)
    agent.now.n_traces, agent.now.trace_state = kept + 1, next_state


cdef inline void update_traced(Agent* agent, double error) noexcept nogil:
    """After that update: the earlier pairs share in its error."""
    cdef Py_ssize_t i
    cdef double change, largest = agent.now.change
    for i in range(agent.now.n_traces - 1):
        change = agent.traces[i].alpha * agent.traces[i].eligibility * error
        agent.q[agent.traces[i].pair] += change
        largest = larger(largest, fabs(change))
    agent.now.change = largest
