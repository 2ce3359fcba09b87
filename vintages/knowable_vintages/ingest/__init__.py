"""Take a source's files into the archive, and turn them into stored facts.

`ingesting` runs the whole of it. `collect` keeps a copy of each new file, with a receipt. `build` reads the kept
copies, `merge` combines them into one change log, and `checks` refuses facts that look wrong.
"""
