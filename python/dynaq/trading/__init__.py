"""Strategies: what they see of the bars, and how they learn from it."""
