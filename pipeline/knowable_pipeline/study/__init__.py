"""The study file, its expressions, and the procedure that a selection freezes."""
