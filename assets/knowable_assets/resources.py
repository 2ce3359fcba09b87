"""The resource that gives a study's assets their store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
from pydantic import Field
from typing_extensions import override

from knowable_assets.interruptions import claim_run
from knowable_assets.session import LaunchedSession, Session
from knowable_pipeline.stages.workspace import RunOptions, Workspace, open_despite_edits


class StudyResource(dg.ConfigurableResource[Session]):
    """A study file, the home of its store, and the workers for its fits."""

    study: str = Field(description="The path of the study file.")
    home: str = Field(description="The folder that holds each study's store.")
    data: str | None = Field(default=None, description="Take each `url`'s file and `git` repository from this folder.")
    workers: int | None = Field(default=None, description="Processes for fits. The default is one for each core.")
    cluster: str | None = Field(default=None, description="The address of a Dask cluster to run fits on.")

    def workspace(self) -> Workspace:
        """Open the study as it is now. A file that does not load gives way to its frozen procedure."""
        options = RunOptions(Path(self.home), Path(self.data) if self.data else None, self.workers, self.cluster)
        return open_despite_edits(Path(self.study), options)

    @override
    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Session]:
        assert context.instance and context.run
        claim_run(context.instance, context.run, Path(self.home))
        with ExitStack() as held:
            session = LaunchedSession(self.workspace, context.run, held)
            yield session
            session.notify()
