"""The market maker's simulator, planner and exact solution agree, and the rules differ."""

import numpy as np
import pytest

import dynaq as dq
from dynaq.cli import example_market_making
from dynaq.tasks.market_making import BUYER, SELLER, MarketMaking


def test_without_risk_or_limit_the_best_depth_is_one_over_the_decay():
    task = MarketMaking(periods=5, risk_aversion=0, decay=2)
    assert (np.array(task.depths)[task.exact()[0, :, task.limit]] == 0.5).all()
    assert task.worth(task.exact()) == pytest.approx(5 * 0.7 * 0.5 / np.e)


def test_quotes_lean_against_the_inventory():
    first = MarketMaking().exact()[0]
    assert (np.diff(first[SELLER, :-1]) >= 0).all()
    assert first[SELLER, 0] < first[SELLER, -2]
    assert first[BUYER].tolist() == first[SELLER, ::-1].tolist()


def test_the_simulator_pays_a_policy_its_exact_worth():
    task = MarketMaking(periods=10, move=1.0, limit=2)
    simulator, policy = task.simulator(), task.exact()
    only = np.eye(simulator.n_actions)[policy.ravel()]
    returns = (
        dq.QLearner(*only.shape, allowed=only, seed=0).train(simulator, episodes=3_000).returns
    )
    assert abs(returns.mean() - task.worth(policy)) < 3 * returns.std() / np.sqrt(3_000)


def test_the_planner_nears_the_optimum():
    task = MarketMaking()
    assert 0.99 < task.worth(task.planned(10_000, seed=0)) / task.worth(task.exact()) <= 1


@pytest.mark.one_backend("a long statistical run")
def test_the_example_shows_the_bias_of_q_learning(tmp_path, capsys):
    example_market_making.run(tmp_path, seed=3)
    rows = [line.split("  ") for line in capsys.readouterr().out.splitlines() if line.endswith("%")]
    shares = {row[0]: float(row[-1].rstrip("%")) for row in rows}
    assert shares["Q-learning"] < shares["Random quotes"] < 75 < shares["Double Q-learning"]
    assert (tmp_path / "market-making.png").read_bytes().startswith(b"\x89PNG")
