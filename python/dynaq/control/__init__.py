"""An inventory in a market that the trader does not move: its model, planner and table policy.

Since trades do not move the market, each observed move shows what every action would have earned.
A `Task` says what can be held, what actions cost and how risk is charged. `plan` solves it on a
`Market` model, and `Trainer` lets a `QLearner` try it along paths of the market. Either way the
result is a `Policy`.
"""
