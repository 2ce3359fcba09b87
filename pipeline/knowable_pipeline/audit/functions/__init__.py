"""The audit of anyone's code: a function from tables whose rows became known over time, to rows dated by origin."""
