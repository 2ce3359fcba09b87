"""The audit of a user's function: one from tables whose rows became known over time, to rows dated by origin.

`function_audit` is the way in. A `Perturber` makes changed copies of the tables, `trials` calls the function on them
and compares its `output_rows`, and `result` sums up what they showed.
"""
