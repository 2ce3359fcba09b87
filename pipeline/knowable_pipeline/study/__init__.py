"""The study file: its keys, how it is loaded, and the procedure that it describes and a selection freezes."""
