"""How good the forecasts are, how sure that is, and what acting on them would have meant."""
