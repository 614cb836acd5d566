"""The tasks' planner, beside the two usual ways to solve the same problems."""

import numpy as np
import pytest
from scipy import sparse

import dynaq as dq
from dynaq.control.planner import plan
from dynaq.tasks import execution_model
from dynaq.tasks.autoregression import Autoregression


def test_plan_an_order_with_a_signal(race):
    order = dq.Execution(1_000_000, 120, volatility=0.38, temporary_impact=2.5e-6)
    signal = Autoregression.with_half_life(0, 5, 0.38)
    _, market = execution_model.linear_market(signal, -0.13, 3, 17)
    task = execution_model.as_task(order, execution_model.sized_inventory(order, 17, False))

    def induction():
        rewards, values = task.rewards(market), np.tile(task.final, (17, 1))
        for _ in range(order.periods):
            q = rewards + (market.transitions @ values)[:, task.inventory.after]
            values = np.take_along_axis(q, q.argmax(axis=2)[..., None], axis=2)[..., 0]

    race(lambda: plan(task, market), induction, beside="backward induction in NumPy", rounds=3)


@pytest.mark.parametrize("lots", [60, 100])
def test_solve_mean_reversion(race, lots):
    reversion = dq.MeanReversion(max_position=lots, risk_aversion=0.005, tick=0.2)

    def explicit():
        prices, market = reversion._true_market()
        task = reversion._task(prices)
        _, after, allowed, _ = task.inventory
        trades = sparse.identity(len(after), format="csr")[after.ravel()]
        transitions = sparse.kron(market.transitions, trades, format="csr")
        rewards = np.where(allowed, task.rewards(market), 0).reshape(-1, after.shape[1])
        mdp = dq.MDP(transitions, rewards, allowed=np.tile(allowed, (len(prices), 1)))
        dq.solve(mdp, reversion.gamma, tol=1e-3)

    race(reversion.solve, explicit, beside="building and solving the MDP", target=3, rounds=2)
