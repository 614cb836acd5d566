"""Strategies, their walk-forward tests and verdicts, and live serving."""
