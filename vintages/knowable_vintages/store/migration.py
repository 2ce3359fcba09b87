"""Bring an older manifest to the current format version. Nothing else knows the older ones.

Readers migrate the manifest in memory, and the first writer commits it. No Parquet file or original changes.
"""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from knowable_vintages.progress import tell
from knowable_vintages.store.manifest import FORMAT_VERSION, Manifest

# An older manifest, or a part of one, as parsed JSON. It fits no model until it has been migrated.
_OldJson = dict[str, Any]
_ONE_INGEST = timedelta(seconds=2)


def migrate(stored: _OldJson) -> _OldJson:
    """Return a parsed manifest in the current format version."""
    if stored["format_version"] == 1:
        _from_version_1(stored)
        _mark_outdated(stored, "the upgrade to Knowable 0.2")
    if stored["format_version"] <= 2:
        stored["repository_marks"] = {}  # so that each clone is looked at again, for a hub's task list
        accepted = stored["documents"].pop("accepted", [])
        for receipt in stored["receipts"]:
            receipt["accepted"] = receipt["sha256"] in accepted
        _mark_outdated(stored, "the upgrade to Knowable 0.3")
    return stored | {"format_version": FORMAT_VERSION}


def _mark_outdated(stored: _OldJson, cause: str) -> None:
    """Make the next ingest read the kept copies by today's rules. Until then the stored facts are used."""
    for build in (*stored["builds"].values(), *stored["documents"].get("archive_states", {}).values()):
        build["outdated_by"] = build.get("outdated_by") or cause


def _from_version_1(stored: _OldJson) -> None:
    """Add the fields that version 2 brought."""
    forgotten = {(entry["source"], entry["sha256"]): entry["at"] for entry in stored.pop("forgotten")}
    for receipt in stored["receipts"]:
        receipt["forgotten_at"] = forgotten.get((receipt["source"], receipt["sha256"]))
    _number_ingests(stored["receipts"])
    for build in stored["builds"].values():
        build["timezone"] = ""
    for selection in stored["documents"].get("selections", []):
        selection["lacks_imports"] = True


def _number_ingests(receipts: list[_OldJson]) -> None:
    """Group receipts into ingests by their times, since version 1 kept nothing else to group them by."""
    together: list[_OldJson] = []
    for receipt in receipts:
        if not together or not _is_same_ingest(receipt, together):
            together = []
        together.append(receipt)
        receipt["ingest"] = together[0]["number"]


def _is_same_ingest(receipt: _OldJson, others: list[_OldJson]) -> bool:
    pause = datetime.fromisoformat(receipt["seen"]) - datetime.fromisoformat(others[-1]["seen"])
    is_another_file = all(other["file"] != receipt["file"] for other in others)
    return receipt["source"] == others[-1]["source"] and is_another_file and abs(pause) <= _ONE_INGEST


def set_aside_leftovers(root: Path, manifest: Manifest, unlisted: list[str]) -> bool:
    """Move away the files that version 1 left behind after a kill or a dry run.

    Return False, and move nothing, if the unlisted files may have another cause.
    """
    is_migrated = manifest.commit == 0
    holds_a_record = any(Path(name).name.startswith(("history-", "validation_")) for name in unlisted)
    if not is_migrated or holds_a_record or not all((root / name).exists() for name in manifest.files()):
        return False
    for name in unlisted:
        (root / "leftovers" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).replace(root / "leftovers" / name)
    tell(f"Moved {len(unlisted)} files that an earlier version left behind to {root / 'leftovers'}.")
    return True
