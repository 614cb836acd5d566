"""Replacing eligibility traces (Sutton and Barto, chapter 12). Twin of qcore/traces.pxi."""

from dynaq._fallback._agent import Agent

FAINTEST_TRACE = 1e-8


def open_trace(agent: Agent, pair: int, next_state: int) -> None:
    """Before a real step's update: fade the earlier traces, and give its pair a fresh one."""
    state, fading = pair // agent.n_actions, agent.gamma * agent.settings.trace_decay
    # Watkins's Q(lambda) values the greedy policy, about which an exploring action tells nothing.
    explored = agent.rule == "q" and agent.q[pair] < agent.usable_value(state)
    earlier = agent.traces if state == agent.trace_state and not explored else []
    kept = [
        (traced, alpha, eligibility * fading)
        for traced, alpha, eligibility in earlier
        if traced != pair and eligibility * fading >= FAINTEST_TRACE
    ]
    agent.traces, agent.trace_state = [*kept, (pair, agent.alpha_of(pair), 1.0)], next_state


def update_traced(agent: Agent, error: float) -> None:
    """After that update: the earlier pairs share in its error."""
    for pair, alpha, eligibility in agent.traces[:-1]:
        change = alpha * eligibility * error
        agent.q[pair] += change
        agent.change = max(agent.change, abs(change))
