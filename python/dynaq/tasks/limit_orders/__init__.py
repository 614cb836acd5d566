"""Working an order with limit orders, learned from quotes and trades (docs/limit-orders.md).

`terms` states the order, and `placements` the prices that it can name. `events` checks the quotes
and trades, `book` matches orders against them, and `episodes` cuts them into windows. `trials`
tries every order, `states` picks what the policy looks at, and `model` makes that a task of
`control`. `rules` holds the benchmarks, and `task` ties it all together. Serving a `policy` needs
NumPy alone.
"""
