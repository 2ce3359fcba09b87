"""The models that the diagnostics fit, their cross-validation, and two scikit-learn classes for users."""
