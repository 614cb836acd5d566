"""A QLearner inside a host's own loop, where a risk check sometimes overrides its action."""

import numpy as np

import dynaq as dq

FLAT, LONG = 0, 1
CHEAP, FAIR, DEAR = range(3)


def run(n_bars=50_000, seed=0):
    market = np.random.default_rng(seed)
    learner = dq.QLearner(n_states=3, n_actions=2, gamma=0.5, planning_steps=5, seed=seed)
    price = 0.0
    action = learner.start(FAIR)
    for bar in range(n_bars):
        taken = FLAT if bar % 100 == 0 else action  # the host's risk check has the last word
        move = -0.2 * price + market.normal()
        price += move
        state = CHEAP if price < -1 else DEAR if price > 1 else FAIR
        action = learner.step(state, reward=taken * move, taken=taken)
    return learner


if __name__ == "__main__":
    for name, action in zip(("cheap", "fair", "dear"), run().policy(), strict=True):
        print(f"When the price is {name}: {'long' if action == LONG else 'flat'}")
