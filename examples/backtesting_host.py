"""Serve a dynaq policy inside backtesting.py, which fills orders at the next open as dynaq does."""

import backtesting

import dynaq as dq

BPS, CASH = 5.0, 100_000


def run_in_host(strategy, bars):
    class Host(backtesting.Strategy):
        def init(self):
            # backtesting.py first calls `next` on the second bar.
            self.trader = strategy.trader(history=bars.iloc[:1])

        def next(self):
            held = self.position.size
            target = self.trader.on_bar(self.data.Close[-1], held, time=self.data.index[-1])
            if target > held:
                self.buy(size=int(target - held))
            elif target < held:
                self.sell(size=int(held - target))

    host_bars = bars.rename(columns=str.capitalize)
    return backtesting.Backtest(host_bars, Host, cash=CASH, commission=BPS / 1e4).run()


def made_up_bars():
    closes = dq.simulate.mean_reverting(2_000, seed=1)["close"]
    bars = closes.to_frame().assign(open=closes.rolling(2, min_periods=1).mean())
    return bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))


def fitted_strategy(bars):
    return dq.Strategy(positions=(-100, 0, 100), costs=dq.Costs(BPS), sizing="units").fit(bars)


if __name__ == "__main__":
    bars = made_up_bars()
    strategy, later = fitted_strategy(bars[:1_000]), bars[1_000:]
    ours = dq.backtest(later, strategy.targets(later), strategy.costs, sizing="units", cash=CASH)
    print(f"backtesting.py: {run_in_host(strategy, later)['Equity Final [$]']:,.2f}")
    print(f"dynaq's ledger: {ours.equity.iloc[-1]:,.2f}")
