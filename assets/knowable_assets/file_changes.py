"""Tell when a study's local files have stopped changing, since one may be seen while it is still being written."""

import time

from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.connectors.local import file_fingerprint, local_files
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

QUIET_SECONDS = 3


def fingerprint_files(workspace: Workspace) -> str:
    """Return a hash of how every local file looks now, or of why it cannot be seen."""
    seen: list[object] = []
    for source in workspace.results().study.sources.values():
        try:
            # A commit is whole once it can be seen.
            files = {} if source.git else local_files(source, workspace.path.parent, workspace.options.data)
            seen.append({file: file_fingerprint(path) for file, path in files.items()})
        except (InputError, OSError) as error:
            seen.append(str(error))
    return digest(seen)


def wait_for_files_to_settle(workspace: Workspace) -> None:
    """Wait until no file has changed for a few seconds."""
    before = None
    now = fingerprint_files(workspace)
    while now != before:
        time.sleep(QUIET_SECONDS)
        before = now
        now = fingerprint_files(workspace)
