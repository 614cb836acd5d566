import json

import numpy as np
import pytest

import dynaq as dq
from dynaq.cli import main
from dynaq.finance.regressors import PRESETS

BARS = dq.simulate.useful_feature(900, strength=0.004)


def test_rows_agree_with_walk_forward():
    terms = {"features": ["x1", "x2"], "costs": dq.Costs(2), "positions": (0, 1)}
    comparison = dq.compare(BARS, ["dyna", "linear"], 300, 200, rolling=True, **terms)
    strategies = {"dyna": dq.Strategy(**terms), "linear": dq.ForecastStrategy(**terms)}
    for name, strategy in strategies.items():
        row, alone = (
            comparison.table.loc[name],
            dq.walk_forward(strategy, BARS, 300, 200, rolling=True),
        )
        assert (row["sharpe"], row["n_trades"]) == (alone.stats["sharpe"], alone.stats["n_trades"])
        assert row["sharpe_in"] == pytest.approx(alone.folds["train_sharpe"].mean())
        assert row["adjusted_p_value"] == 2 * alone.p_value
        assert comparison.buy_and_hold.stats.equals(alone.buy_and_hold.stats)


def test_accuracy_is_that_of_a_line_fitted_by_hand():
    row = dq.compare(BARS, "linear", 600, 300, features="x1", fill="close").table.iloc[0]
    x, moves = BARS["x1"].to_numpy(), BARS["close"].pct_change().to_numpy()[1:]
    line = np.poly1d(np.polyfit(x[:599], moves[:599], 1))
    for side, span in (("in", slice(0, 599)), ("out", slice(600, 899))):
        errors = line(x[span]) - moves[span]
        assert row[f"rmse_{side}"] == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert row[f"correlation_{side}"] == pytest.approx(np.corrcoef(x[span], moves[span])[0, 1])


@pytest.mark.parametrize("knob", ["k", "degree", "leaf_size"])
def test_a_closer_fit_is_better_in_sample_and_worse_out(knob):
    features = [f"x{i}" for i in range(1, 7)]
    curve = dq.compare(BARS, "linear", 600, 300, features=features).overfitting(knob)
    assert curve["rmse_in"].is_monotonic_decreasing
    assert curve["rmse_out"].iloc[-1] > 1.1 * curve["rmse_out"].min()


def test_a_model_that_fails_is_left_out_with_a_warning():
    features = [f"momentum({n})" for n in range(1, 9)]
    with pytest.warns(UserWarning, match="q is left out: .* past the limit"):
        table = dq.compare(BARS, ["q", "linear"], test=600, features=features).table
    assert table.index.tolist() == ["linear"]
    with pytest.raises(ValueError, match="too few bars"):
        dq.compare(BARS.head(40), ["q", "linear"])


def test_the_command(tmp_path, capsys):
    BARS.to_csv(tmp_path / "prices.csv")
    command = ["compare", str(tmp_path / "prices.csv"), "--feature", "x1", "--test", "600"]
    assert main([*command, "--json", "--plot", str(tmp_path / "fit.png"), "--vary", "k"]) == 0
    models = json.loads(capsys.readouterr().out)["models"]
    assert list(models) == ["dyna", "q", *PRESETS]
    assert models["dyna"]["rmse_out"] is None
    assert models["knn"]["correlation_out"] > 0.2
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "--model", "dyna", "--model", "tree"]) == 0
    assert capsys.readouterr().out.startswith("Edge: dyna, tree, allowing for the 2")
    assert main([*command, "--plot", str(tmp_path / "fit.doc")]) == 1
    assert "--plot writes .png" in capsys.readouterr().err
