"""Q-learning and Dyna-Q, as in Sutton and Barto's Reinforcement Learning (6.5 and 8.2).

The algorithms are on this page, and what they stand on is included. The twin,
_fallback/_qcore.py, is the plain version, and gives the same bits.
"""

from libc.math cimport fabs, sqrt

from _qcore cimport NO_ACTION

include "sampling.pxi"  # random words and alias tables
include "agent.pxi"  # the settings, the tables and the schedules
include "policy.pxi"  # the best value in a state, and the epsilon-greedy choice
include "traces.pxi"  # eligibility traces
include "model.pxi"  # what each state and action has led to
include "sweeping.pxi"  # prioritized sweeping
include "loops.pxi"  # real transitions from an MDP, a simulator or a log
include "simulators.pxi"  # calling users' functions
include "speed.pxi"  # prefetching and specialising, which change no result
include "engine.pxi"  # what Python and compiled hosts call


cdef inline double update(
    Agent* agent, int table, Py_ssize_t pair, double reward, double next_value
) noexcept nogil:
    """Q(S, A) <- Q(S, A) + alpha [R + gamma V(S') - Q(S, A)]. Return the error."""
    cdef Py_ssize_t entry = table * agent.n_pairs + pair
    cdef double target = reward + agent.gamma * next_value
    if agent.gain_rate:  # average reward: values are relative to the gain, and gamma is 1
        target -= agent.now.gain
    cdef double error = target - agent.q[entry]
    cdef double change = next_alpha(agent, entry) * error
    agent.q[entry] += change
    agent.now.change = larger(agent.now.change, fabs(change))
    if agent.gain_rate:
        agent.now.gain += agent.gain_rate * change
    return error


cdef inline double state_value(const Agent* agent, Row row, int table) noexcept nogil:
    """V(S'), which is all that the rules differ in. SARSA's is Q(S', A')."""
    cdef Py_ssize_t action
    if agent.rule == DOUBLE:  # the table being updated picks the action, and the other values it
        action = first_best(Row(row.first + table * agent.n_pairs, NULL, row.mask, row.size))
        return row.first[(1 - table) * agent.n_pairs + action]
    if agent.rule == EXPECTED_SARSA:
        return (1.0 - agent.now.epsilon) * best_value(row) + agent.now.epsilon * mean_value(row)
    return best_value(row)


cdef inline Py_ssize_t real_step(
    Agent* agent, DynaModel model, Transition seen, bint acts
) except FAILED nogil:
    """Learn from S, A, R, S'. If the agent `acts` and the episode goes on, return A'."""
    cdef Py_ssize_t pair = seen.state * agent.n_actions + seen.action
    cdef Row row = row_at(agent, seen.next_state, seen.mask)
    cdef double next_value, old_value = usable_value(agent, seen.state) if agent.sweeps else 0.0
    count_visit(agent, pair)
    cdef int table = draw(&agent.now.counter) >> 63 if agent.rule == DOUBLE else 0

    if seen.terminated:
        next_value = 0.0
    elif agent.rule == SARSA:
        if acts:
            seen.next_action = epsilon_greedy(agent, row, best_value(row))
        next_value = row.first[seen.next_action]
    else:
        next_value = state_value(agent, row, table)
    if agent.traces == NULL:
        update(agent, table, pair, seen.reward, next_value)
    else:
        open_trace(agent, seen.state, pair, -1 if seen.terminated else seen.next_state)
        update_traced(agent, update(agent, table, pair, seen.reward, next_value))
    if model is not None:
        dyna_step(agent, model, seen, old_value)

    if seen.terminated or not acts:
        return NO_ACTION
    if agent.rule == SARSA:
        return seen.next_action
    if agent.rule == Q_LEARNING and model is None and agent.traces == NULL:
        if seen.next_state != seen.state:  # so the best value in that row is still the same
            return epsilon_greedy(agent, row, next_value)
    return epsilon_greedy(agent, row, best_value(row))


cdef int dyna_step(
    Agent* agent, DynaModel model, Transition seen, double old_value
) except -1 nogil:
    """Model(S, A) <- R, S', and then n simulated steps."""
    cdef Py_ssize_t pair = seen.state * agent.n_actions + seen.action
    if agent.tried_at != NULL:  # Dyna-Q+
        agent.tried_at[pair] = agent.now.steps
        model.add_untried(seen.state, mask_at(agent, agent.usable, seen.state))
    model.observe(pair, seen.reward, ~seen.next_state if seen.terminated else seen.next_state)
    if agent.sweeps:
        prioritize(agent, model, pair, old_value)
    return plan(agent, model, agent.planning_steps)


cdef inline void dyna_planning(Agent* agent, DynaModel model, Py_ssize_t n) noexcept nogil:
    cdef Sample sample
    for _ in range(n):
        sample_pair(&sample, model, agent)  # a state seen before, and an action taken there
        sample_slot(&sample, model)
        sample_outcome(&sample)  # R, S' <- Model(S, A)
        simulated_step(agent, &sample)


cdef inline void simulated_step(Agent* agent, const Sample* sample) noexcept nogil:
    cdef Py_ssize_t pair = sample.record.pair
    cdef double reward = sample.record.reward, next_value = 0.0
    if agent.tried_at != NULL:  # Dyna-Q+
        reward += agent.bonus * sqrt(<double>(agent.now.steps - agent.tried_at[pair]))
    if sample.outcome >= 0:
        next_value = state_value(agent, usable_row(agent, sample.outcome), sample.table)
    if agent.gain_rate:  # with no discount, a lucky loop in a thin model would earn for ever
        next_value *= agent.visits[pair] / (agent.visits[pair] + 1.0)
    update(agent, sample.table, pair, reward, next_value)
