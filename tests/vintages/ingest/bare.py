"""A project that calls the archive directly, for tests that need neither the study file's checks nor the command."""

import json

import pytest
import time_machine

from knowable_vintages.calendar.periods import parse_day
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.ingesting import ingest_all
from knowable_vintages.ingest.verify import store_problems
from knowable_vintages.queries.as_of import archive_as_of
from knowable_vintages.queries.stored import stored_facts
from knowable_vintages.readers import READERS
from knowable_vintages.store.folder import Store
from tests.support import Project


class BareStudy:
    """The methods of `knowable.Study` that concern the archive. Nothing is ingested unless `ingest` is called."""

    def __init__(self, archive):
        self.archive = archive

    def ingest(self):
        ingest_all(self.archive, None, {})

    def facts(self):
        return stored_facts(self.archive)

    def as_of(self, day):
        return archive_as_of(self.archive, parse_day(day))

    def receipts(self):
        return self.archive.store.manifest().receipts

    def verify(self):
        return store_problems(self.archive.store, "UTC")


class BareProject(Project):
    def open(self, home=None):
        written = json.loads(self.path.read_text())["sources"]
        sources = {name: READERS[keys["format"]](**keys) for name, keys in written.items()}
        return BareStudy(Archive(Store((home or self.home) / "small"), sources, self.folder))

    def ingest_on(self, day, name=None, contents=None):
        """Write a file, if one is given, and ingest at noon on that day."""
        if name:
            self.write(name, contents)
        with time_machine.travel(f"{day} 12:00 +0000", tick=False):
            self.open().ingest()


@pytest.fixture(name="project")
def bare_project(tmp_path):
    """Imported into a test module, it takes the place of the usual `project`."""
    return BareProject(tmp_path)
