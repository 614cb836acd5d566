"""Bad input, Ctrl-C and threads: a clear error, and a learner that still works."""

import _thread
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import dynaq as dq
from dynaq.rl import history
from dynaq.rl.grids import GridWorld
from learners import VARIANTS, bits, random_mdp


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_states": 0}, "n_states must be at least 1"),
        ({"n_states": 10**12}, "too large"),
        ({"gamma": 1.5}, "gamma must be at most 1"),
        ({"alpha": np.nan}, "alpha must be finite"),
        ({"epsilon": lambda k: 0.1}, "a Harmonic or a Geometric"),
        ({"rule": "td"}, "rule must be one of"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"initial_q": np.inf}, "initial_q must be finite"),
        ({"initial_q": np.zeros((2, 3))}, r"shape \(3, 2\)"),
        ({"allowed": [[0, 2]] * 3}, "only True and False"),
        ({"allowed": np.zeros((3, 2))}, "every action"),
        ({"rule": "sarsa", "planning_steps": 1}, "expected_sarsa"),
        ({"prioritized": True}, "planning_steps above 0"),
        ({"exploration_bonus": 0.1}, "planning_steps above 0"),
        ({"priority_threshold": 0.1}, "without prioritized"),
        ({"prioritized": True, "planning_steps": 1, "rule": "double"}, "needs rule='q'"),
        ({"prioritized": True, "planning_steps": 1, "exploration_bonus": 1}, "not both"),
        ({"trace_decay": 1.1}, "trace_decay must be at most 1"),
        ({"trace_decay": 0.5, "rule": "double"}, "does not go with"),
        ({"average_reward": True, "planning_steps": 1, "prioritized": True}, "needs a discount"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dq.QLearner(**{"n_states": 3, "n_actions": 2} | options)


def test_bad_schedules_and_layouts_are_refused():
    with pytest.raises(ValueError, match="b must be above zero"):
        dq.Harmonic(1, 0)
    with pytest.raises(ValueError, match="decay must be at most 1"):
        dq.Geometric(0.5, 1.01)
    with pytest.raises(ValueError, match="rows of one length"):
        GridWorld("S.. .G")


def log_ending_in(state=0, action=0, reward=0.0, following=0):
    ones = [1] * 99
    return [*ones, state], [*ones, action], [*ones, reward], [*ones, following]


CYCLE = np.roll(np.eye(3), 1, axis=1)[:, None].repeat(2, axis=1)
BAD_CALLS = [
    (lambda it: it.start(3), "state must be at most 2"),
    (lambda it: it.start(0, [False, False]), "no action is allowed"),
    (lambda it: it.step(-1, 0.0), "next_state must be at least 0"),
    (lambda it: it.step(2**64, 0.0), "next_state must be at most"),
    (lambda it: it.step(0.5, 0.0), "whole number"),
    (lambda it: it.step(True, 0.0), "whole number"),
    (lambda it: it.step(0, np.nan, allowed=[1, 0]), "reward must be finite"),
    (lambda it: it.step(0, np.nan), "reward must be finite"),
    (lambda it: it.step(0, -np.inf), "reward must be finite"),
    (lambda it: it.step(0, 1e308), "reward must be at most"),
    (lambda it: it.step(0, "1"), "reward must be a number"),
    (lambda it: it.step(0, 0.0, "no"), "terminated must be True or False"),
    (lambda it: it.step(0, 0.0, taken=2), "taken must be at most 1"),
    (lambda it: it.step(0, 0.0, allowed=[True]), r"shape \(2,\)"),
    (lambda it: it.learn(*log_ending_in(state=3)), "states .* row 99 has 3"),
    (lambda it: it.learn(*log_ending_in(action=-1)), "actions .* row 99 has -1"),
    (lambda it: it.learn(*log_ending_in(following=3)), "next_states .* row 99 has 3"),
    (lambda it: it.learn(*log_ending_in(following=0.5)), "row 99 has 0.5"),
    (lambda it: it.learn(*log_ending_in(reward=np.nan)), "row 99 has nan"),
    (lambda it: it.learn(*log_ending_in(), [True]), "terminated must be"),
    (lambda it: it.learn([0], [0, 1], [0.0], [0]), "like states"),
    (lambda it: it.learn([0], [0], [0.0], [0], next_actions=[0]), "only for rule='sarsa'"),
    (lambda it: it.plan(-1), "n must be at least 0"),
    (lambda it: it.train(random_mdp(3, 2)), "how long"),
    (lambda it: it.train(random_mdp(3, 2), episodes=1), "never end"),
    (lambda it: it.train(random_mdp(4, 2), 1), "make them agree"),
    (lambda it: it.train(dq.MDP(CYCLE, np.full((3, 2), 1e300)), 1), "rescale"),
    (lambda it: it.train(dq.MDP(CYCLE, np.ones((3, 2)), [1, 0, 0]), 1), "starts in a terminal"),
    (lambda it: it.train("FrozenLake-v1", 1), "an MDP or a Gymnasium"),
    (lambda it: setattr(it, "q", np.nan), "q must be finite"),
]


@pytest.mark.parametrize("variant", ["q", "double", "dyna"])
def test_a_refused_call_changes_nothing(variant):
    learner = dq.QLearner(3, 2, seed=0, **VARIANTS[variant])
    learner.train(random_mdp(3, 2), 50)
    learner.start(1)
    before = bits(learner)
    for call, message in BAD_CALLS:
        with pytest.raises((ValueError, TypeError), match=message):
            call(learner)
        assert bits(learner) == before, message


def test_what_is_not_allowed_is_refused():
    learner = dq.QLearner(3, 2, allowed=[[1, 0], [1, 1], [0, 0]])
    learner.start(0)
    before = bits(learner)
    for call, message in [
        (lambda: learner.step(1, 0.0, taken=1, allowed=[1, 0]), "not allowed in state 0"),
        (lambda: learner.step(2, 0.0), "no action is allowed in state 2"),
        (lambda: learner.start(0, [0, 1]), "no action is allowed in state 0"),
        (lambda: learner.learn(*log_ending_in(action=1)), "row 99 takes action 1"),
        (lambda: learner.learn(*log_ending_in(following=2)), "row 99 goes on in state 2"),
        (lambda: learner.train(random_mdp(3, 2), 1), "no action in the MDP's state 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert bits(learner) == before
    assert learner.step(2, 1.0, terminated=True) is None


def test_calls_out_of_turn_say_what_to_do():
    learner = dq.QLearner(2, 2)
    with pytest.raises(ValueError, match="call start"):
        learner.step(0, 0.0)
    learner.start(0)
    learner.step(1, 0.0, terminated=True)
    with pytest.raises(ValueError, match="call start"):
        learner.step(0, 0.0, taken=0)
    with pytest.raises(ValueError, match="keep_model=True"):
        learner.plan(1)
    planner = dq.QLearner(2, 2, planning_steps=1)
    planner.plan(10)
    with pytest.raises(ValueError, match="model is empty"):
        planner.to_mdp()


def test_an_endless_episode_is_reported(monkeypatch):
    monkeypatch.setattr(history, "_ENDLESS", 1_000)
    with pytest.raises(ValueError, match="has not ended"):
        dq.QLearner(4, 4).train(GridWorld("S.#G").mdp, episodes=1)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("n_actions", [3, 9])
def test_nothing_written_to_q_leads_to_a_wrong_action(variant, n_actions):
    mdp = random_mdp(6, n_actions, masked=True, ragged=True)
    learner = dq.QLearner(6, n_actions, epsilon=0.1, seed=0, **VARIANTS[variant])
    for value in np.nan, np.inf, -np.inf:
        learner._arrays.q[:, :, ::2] = value
        learner.train(mdp, 100)
    assert not learner.visits[~mdp.allowed].any()
    with pytest.raises(ValueError, match="q must be finite"):
        pickle.dumps(learner)


def interrupt(job):
    timer = threading.Timer(0.03, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        job()
    timer.join()


@pytest.mark.parametrize("variant", ["q", "dyna", "dyna_plus", "prioritized"])
def test_ctrl_c_ends_training_and_leaves_a_usable_learner(variant):
    mdp, learner = random_mdp(30, 3, 8), dq.QLearner(30, 3, seed=0, **VARIANTS[variant])
    interrupt(lambda: learner.train(mdp, 10**15))
    twin = pickle.loads(pickle.dumps(learner))
    assert learner.train(mdp, 100).steps == twin.train(mdp, 100).steps == 100
    assert np.isfinite(learner.q).all()


@pytest.mark.parametrize("prioritized", [False, True])
def test_ctrl_c_ends_planning(prioritized):
    """With gamma 1 a rewarding loop never settles, so not even the queue runs dry."""
    learner = dq.QLearner(1, 1, gamma=1, planning_steps=10**15, prioritized=prioritized)
    learner.start(0)
    interrupt(lambda: learner.step(0, 1.0))
    interrupt(lambda: learner.learn([0], [0], [1.0], [0]))
    interrupt(lambda: learner.train(dq.MDP([[[1]]], [[1]]), 5))
    if not prioritized:
        interrupt(lambda: learner.plan(10**15))
    assert learner.start(0) == 0
    assert pickle.loads(pickle.dumps(learner)).q == learner.q


def test_threads_give_each_learner_its_own_result():
    mdp = random_mdp(40, 3)

    def run(seed):
        learner = dq.QLearner(40, 3, planning_steps=2, seed=seed)
        learner.train(mdp, 3_000)
        return bits(learner)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [run(seed) for seed in range(4)]


def test_a_shared_learner_raises_or_takes_turns(backend):
    steps = 20_000 if backend == "compiled" else 500
    mdp, learner = random_mdp(300, 3, 20), dq.QLearner(300, 3, planning_steps=2, seed=0)
    learner.start(0)

    def work(kind):
        done = 0
        for _ in range(10):
            with suppress(RuntimeError):
                if kind % 2:
                    done += learner.train(mdp, steps).steps
                else:
                    learner.step(5, 1.0)
                    done += 1
        return done

    with ThreadPoolExecutor(4) as pool:
        done = sum(pool.map(work, range(12)))
    arrays = learner._state().arrays
    assert done == learner.visits.sum() > 0
    assert done == arrays["model_counts"].sum() + len(arrays["model_recent"])


def test_a_busy_learner_says_so():
    learner = dq.QLearner(2, 2)
    learner.start(0)
    with learner.lock:
        for call in lambda: learner.step(0, 0.0), lambda: learner.start(0), learner._state:
            with pytest.raises(RuntimeError, match="busy in another thread"):
                call()
