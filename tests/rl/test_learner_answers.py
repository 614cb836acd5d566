"""Whole runs against exact solutions, and against Sutton and Barto's experiments."""

import numpy as np
import pytest

import dynaq as dq
from dynaq.cli import example_maze
from dynaq.rl import grids
from dynaq.rl.grids import GridWorld
from learners import random_mdp

long_run = pytest.mark.one_backend("a long statistical run; the parity tests cover the twin")


def error(learner, mdp):
    exact = dq.solve(mdp, learner.gamma).q
    return np.abs(learner.q - exact).max() / np.abs(exact).max()


def learners_for(world, runs, **options):
    shape = world.mdp.n_states, world.mdp.n_actions
    return [dq.QLearner(*shape, seed=seed, **{"epsilon": 0.1} | options) for seed in range(runs)]


@long_run
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, 5_000_000),
        ({"rule": "double"}, 10_000_000),
        ({"planning_steps": 25}, 200_000),
        ({"planning_steps": 2, "prioritized": True}, 200_000),
    ],
)
def test_defaults_come_within_one_percent(options, steps, seed):
    mdp, learner = random_mdp(50, 4, 10, seed), dq.QLearner(50, 4, seed=seed, **options)
    learner.train(mdp, steps)
    assert error(learner, mdp) < 0.01


@pytest.mark.parametrize("rule", ["sarsa", "expected_sarsa"])
@long_run
def test_the_sarsa_rules_value_the_exploring_policy(rule):
    mdp = random_mdp(10, 3, 5)
    learner = dq.QLearner(10, 3, gamma=0.8, epsilon=0.4, rule=rule, seed=0)
    learner.train(mdp, 3_000_000)
    exploring = 0.6 * np.eye(3)[learner.policy()] + 0.4 / 3
    transitions = np.zeros((30, 10))
    np.add.at(transitions, (np.arange(30).repeat(5), mdp.successors), mdp.probabilities)
    onward = (transitions[:, :, None] * exploring).reshape(30, 30)
    exact = np.linalg.solve(np.eye(30) - 0.8 * onward, mdp.rewards.ravel())
    assert learner.q.ravel() == pytest.approx(exact, abs=0.1)

    by_default = dq.QLearner(10, 3, gamma=0.8, rule=rule, seed=0)
    by_default.train(mdp, 3_000_000)
    assert error(by_default, mdp) < 0.05 < error(learner, mdp)


@long_run
def test_solving_the_learned_model_finds_the_values():
    mdp, learner = random_mdp(20, 3, 6), dq.QLearner(20, 3, epsilon=1.0, keep_model=True, seed=0)
    learner.train(mdp, 1_000_000)
    exact = dq.solve(mdp, 0.9).q
    assert dq.solve(learner.to_mdp(), 0.9).q == pytest.approx(exact, abs=0.05)


@long_run
def test_heavy_planning_does_not_freeze_the_learner():
    learner = dq.QLearner(1, 1, gamma=0.9, planning_steps=1, seed=0)
    learner.learn([0], [0], [1.0], [0])
    learner.plan(5_000_000)
    learner.learn([0], [0], [3.0], [0])
    learner.plan(10_000)
    assert learner.q[0, 0] == pytest.approx(2 / (1 - 0.9), rel=0.01)


@long_run
def test_a_losing_gamble_is_refused_for_every_seed():
    gamble = dq.MDP.from_outcomes(1, 2, [0] * 3, [0, 1, 1], [0] * 3, [1, 0.5, 0.5], [0, 0.8, -1.2])

    def takers(model):
        learners = [dq.QLearner(1, 2, planning_steps=20, model=model, seed=s) for s in range(100)]
        for learner in learners:
            learner.train(gamble, 2_000)
        return sum(learner.policy()[0] for learner in learners)

    assert takers("counts") == 0
    assert takers("last") > 10


@long_run
def test_dyna_maze_more_planning_takes_fewer_episodes():
    maze, needed = GridWorld(grids.DYNA_MAZE), []
    for n in 0, 5, 50:
        learners = learners_for(maze, 30, alpha=0.1, planning_steps=n)
        lengths = np.mean([each.train(maze.mdp, episodes=50).lengths for each in learners], axis=0)
        needed.append(np.argmax(lengths < 25) + 1)
    assert needed == pytest.approx([25, 5, 3], rel=0.35)  # the book's figures
    assert min(len(maze.path(learner.policy())) for learner in learners) - 1 == 14
    assert len(maze.path(dq.solve(maze.mdp, 0.95).policy)) - 1 == 14
    assert maze.path(np.zeros(54, int)) is None


@long_run
def test_prioritized_sweeping_needs_fewer_episodes_than_dyna():
    maze = GridWorld(grids.DYNA_MAZE)

    def second_episode(**options):
        learners = learners_for(maze, 30, alpha=1.0, planning_steps=5, **options)
        return np.mean([each.train(maze.mdp, episodes=2).lengths[1] for each in learners])

    assert second_episode(prioritized=True) < second_episode() / 2


def after_the_change(layouts, steps, bonus):
    """Each run's episode lengths once the wall has moved."""
    before, after = map(GridWorld, layouts)
    options = {"alpha": 1.0, "planning_steps": 50, "model": "last", "exploration_bonus": bonus}
    for learner in learners_for(before, 20, **options):
        learner.train(before.mdp, steps[0])
        yield learner.train(after.mdp, steps[1]).lengths


@long_run
def test_blocking_maze_dyna_q_plus_recovers_sooner():
    plain, plus = (
        np.mean([len(run) for run in after_the_change(grids.BLOCKING_MAZES, (1_000, 2_000), bonus)])
        for bonus in (0.0, 1e-3)
    )
    assert plus > max(60, 1.5 * plain)


@long_run
def test_shortcut_maze_only_dyna_q_plus_finds_it():
    plain, plus = (
        sum(run.min() < 16 for run in after_the_change(grids.SHORTCUT_MAZES, (3_000, 3_000), bonus))
        for bonus in (0.0, 1e-3)
    )
    assert plain <= 1
    assert plus == 20


@long_run
def test_cliff_walking_q_learning_is_optimal_and_sarsa_is_safe():
    cliff, returns, steps = GridWorld(grids.CLIFF, step_reward=-1, goal_reward=-1), {}, {}
    for rule in "q", "sarsa", "expected_sarsa":
        learners = learners_for(cliff, 10, gamma=1, alpha=0.1, rule=rule)
        runs = [learner.train(cliff.mdp, episodes=2_000).returns[1_000:] for learner in learners]
        returns[rule] = np.mean(runs)
        steps[rule] = [len(cliff.path(learner.policy())) - 1 for learner in learners]
    assert set(steps["q"]) == {13}
    assert min(steps["sarsa"] + steps["expected_sarsa"]) >= 15
    assert min(returns["sarsa"], returns["expected_sarsa"]) > -27 > -40 > returns["q"]


@long_run
def test_double_q_removes_maximisation_bias():
    """From state 0, action 1 ends with nothing; action 0 leads to ten noisy losing bets."""
    bets = [(1, action, 2, 0.5, reward) for action in range(10) for reward in (0.9, -1.1)]
    outcomes = zip((0, 0, 1, 1.0, 0.0), (0, 1, 2, 1.0, 0.0), *bets, strict=True)
    allowed = np.array([np.arange(10) < 2, [True] * 10, [False] * 10])
    mdp = dq.MDP.from_outcomes(3, 10, *outcomes, terminal=[False, False, True], allowed=allowed)

    def share_of_bets(rule):
        learners = [dq.QLearner(3, 10, 1, 0.1, 0.1, rule, seed=seed) for seed in range(300)]
        return np.mean([each.train(mdp, episodes=100).lengths[20:] == 2 for each in learners])

    assert share_of_bets("q") > 0.5
    assert share_of_bets("double") < 0.25


def test_tol_stops_at_convergence_but_not_before_any_reward():
    maze = GridWorld(grids.DYNA_MAZE)
    learner = dq.QLearner(54, 4, alpha=1.0, epsilon=1.0, seed=0)
    history = learner.train(maze.mdp, 10**9, tol=1e-9)
    assert history.converged
    assert history.steps == history.checkpoints[-1] == learner.steps < 10**6
    assert history.q_changes.max() == 1
    assert error(learner, maze.mdp) < 1e-6
    barren = GridWorld(grids.DYNA_MAZE, goal_reward=0)
    assert not dq.QLearner(54, 4).train(barren.mdp, 100_000, tol=1e-9).converged


def test_the_learning_curve_shows_the_history(capsys, tmp_path):
    maze = GridWorld(grids.DYNA_MAZE, step_reward=-1)
    history = dq.QLearner(54, 4, epsilon=0.1, seed=0).train(maze.mdp, episodes=400, progress=True)
    assert "100%" in capsys.readouterr().err
    assert history.lengths.sum() == history.steps
    figure = history.plot()
    returns, changes = (panel.lines[0].get_ydata() for panel in figure.axes)
    assert returns.tolist() == history.returns.reshape(200, 2).mean(axis=1).tolist()
    assert changes.tolist() == history.q_changes.tolist()
    figure.savefig(tmp_path / "curve.png")
    assert len(dq.QLearner(5, 2).train(random_mdp(5, 2), 0).plot().axes) == 1


@long_run
def test_the_maze_example(tmp_path, capsys):
    example_maze.run(tmp_path, seed=1)
    assert "The shortest path has 14 steps" in capsys.readouterr().out
    assert (tmp_path / "maze.png").read_bytes().startswith(b"\x89PNG")
