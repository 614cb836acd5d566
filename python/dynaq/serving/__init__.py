"""A fitted policy in use: the live trader, and exports for other languages."""
