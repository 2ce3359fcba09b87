"""Proof that the future cannot change the past, and the search for the cause where it can."""
