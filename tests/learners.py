"""Learners and MDPs that the learner's tests share."""

import numpy as np

import dynaq as dq

# Every rule and every planner, as keywords of QLearner.
VARIANTS = {
    "q": {},
    "double": {"rule": "double"},
    "sarsa": {"rule": "sarsa"},
    "expected_sarsa": {"rule": "expected_sarsa"},
    "q_lambda": {"trace_decay": 0.9},
    "sarsa_lambda": {"rule": "sarsa", "trace_decay": 0.7},
    "dyna_lambda": {"planning_steps": 2, "rule": "expected_sarsa", "trace_decay": 1.0},
    "dyna": {"planning_steps": 3},
    "dyna_last": {"planning_steps": 3, "model": "last"},
    "dyna_double": {"planning_steps": 2, "rule": "double"},
    "dyna_expected": {"planning_steps": 2, "rule": "expected_sarsa"},
    "dyna_plus": {"planning_steps": 3, "exploration_bonus": 0.01},
    "prioritized": {"planning_steps": 3, "prioritized": True},
    "prioritized_last": {
        "planning_steps": 2,
        "prioritized": True,
        "priority_threshold": 0.01,
        "model": "last",
    },
}


def random_mdp(n_states, n_actions, width=3, seed=0, episodic=False, masked=False, ragged=False):
    """`ragged` gives rows of very different lengths, and a reward for each outcome."""
    rng = np.random.default_rng(seed)
    sizes = np.full(n_states * n_actions, width)
    if ragged:
        sizes = rng.integers(1, width + 1, len(sizes))
        sizes[0] = rng.choice([1, 5]) * width
    rows = np.repeat(np.arange(len(sizes)), sizes)
    weights = rng.exponential(size=len(rows))
    allowed = rng.random((n_states, n_actions)) < 0.6
    allowed[:, -1] |= ~allowed.any(axis=1)
    return dq.MDP.from_outcomes(
        n_states,
        n_actions,
        *np.divmod(rows, n_actions),
        rng.integers(n_states, size=len(rows)),
        weights / np.bincount(rows, weights)[rows],
        rng.normal(size=len(rows) if ragged else (n_states, n_actions)),
        terminal=(np.arange(n_states) % 5 == 1) & episodic,
        start=rng.dirichlet(np.ones(n_states)),
        allowed=allowed if masked else None,
    )


def bits(learner):
    """All that a learner is, the generator and the model included, in a form that compares."""
    state = learner._state()
    return state.settings, {name: array.tobytes() for name, array in state.arrays.items()}


def exercise(learner, mdp, seed, steps=150):
    """Use every way of learning once, and return all that the learner answered."""
    rng = np.random.default_rng(seed)
    history = learner.train(mdp, steps, max_episode_steps=17)
    answers = [history.returns.tolist(), history.lengths.tolist(), history.q_changes.tolist()]
    states, following = rng.integers(learner.n_states, size=(2, 40))
    actions, next_actions = rng.integers(learner.n_actions, size=(2, 40))
    rewards, ends = rng.normal(size=40), rng.random(40) < 0.2
    next_actions = next_actions if learner.rule == "sarsa" else None
    learner.learn(states, actions, rewards, following, ends, next_actions)
    answers.append(learner.start(states[0]))
    for state, action, reward, end in zip(following, actions, rewards, ends, strict=True):
        mask = (rng.random(learner.n_actions) < 0.5) | (np.arange(learner.n_actions) == action)
        taken = action if reward > 1 else None
        answers.append(learner.step(state, reward, end, taken, mask if seed % 2 else None))
        if end:
            answers.append(learner.start(state))
    if learner.planning_steps:
        learner.plan(100)
    return answers


def walk_reset(memory, uniforms):
    """A walk on 0 to 9, as in examples/learner_host.c."""
    memory[0] = int(5 * uniforms[0])
    return int(memory[0])


def walk_step(memory, action, uniforms):
    memory[0] = memory[0] + 1 if action == 1 and uniforms[0] < 0.75 else max(memory[0] - 1, 0)
    return int(memory[0]), uniforms[1] - 1, memory[0] == 9
