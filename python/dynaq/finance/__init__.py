"""Beside the learner: forecasters on scikit-learn, portfolios on SciPy, and option positions."""
