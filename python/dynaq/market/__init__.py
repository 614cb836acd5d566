"""Prices, features, costs, the ledger, statistics and simulated markets."""
