"""Tabular learning and exact solvers. Nothing here knows of prices or pandas."""
