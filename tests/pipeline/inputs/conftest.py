import json
import shutil

import pytest

from knowable_pipeline.inputs.loading import load_study_facts
from tests.support import Project


class SharingProject(Project):
    """A project that reuses the store and the facts of an earlier test with the same data."""

    stores = {}
    facts = {}

    def load(self):
        """Ingest the data, and return the study's procedure and facts."""
        study = json.loads(self.path.read_text())
        files = sorted(self.folder.rglob("*.csv"))
        contents = [(str(path.relative_to(self.folder)), path.read_text()) for path in files]
        data = json.dumps([contents, study["sources"], study["calendar"]])
        if data in self.stores:
            shutil.rmtree(self.home, ignore_errors=True)
            shutil.copytree(self.stores[data], self.home)
        else:
            self.open().ingest()
            self.stores[data] = shutil.copytree(self.home, self.folder.with_name(f"store-{len(self.stores)}"))
        results = self.results()
        procedure = results.procedure
        key = data, frozenset(procedure.series), procedure.entity, str(procedure.entities), procedure.target.release
        if key not in self.facts:
            self.facts[key] = load_study_facts(results.archive, procedure)
        return procedure, self.facts[key]


@pytest.fixture
def project(tmp_path):
    return SharingProject(tmp_path)
