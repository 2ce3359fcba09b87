"""Fit candidates: their scikit-learn steps, the cache of their answers, and the workers that run them."""
