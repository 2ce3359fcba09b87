"""Ways to take a file into a project's one source."""

import time_machine


def ingest_on(project, day, name=None, contents=None):
    """Write a file, if one is given, and run the command at noon on that day."""
    if name:
        project.write(name, contents)
    with time_machine.travel(f"{day} 12:00 +0000", tick=False):
        return project.cli("ingest")


def add_copy(project, day, name, contents):
    """Write a file and ingest it at noon on that day. It must be taken in."""
    project.write(name, contents)
    with time_machine.travel(f"{day} 12:00 +0000", tick=False):
        project.open().ingest()


def table_values(project, contents, **keys):
    """Read a file with no vintages, and return each fact's series, period and value."""
    facts = project.read(contents, "table", release_lag=0, **keys)
    return [(series, period, value) for series, period, _, value in facts]


def releases_in(project, contents, format, **keys):
    """Read a file, and return each fact's release day and value."""
    return [(released, value) for _, _, released, value in project.read(contents, format, **keys)]
