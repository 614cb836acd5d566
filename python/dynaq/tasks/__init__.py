"""Two classic tasks with exact solutions: trading a mean-reverting asset, and execution."""
