"""Candidates' steps, fits, and the workers that run them."""
