"""Bring an older manifest to the current format version. Nothing else knows the older ones.

Readers migrate the manifest in memory, and the first writer commits it. No Parquet file or original changes.
"""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from knowable_vintages.progress import tell
from knowable_vintages.store.manifest import FORMAT_VERSION, Manifest

_ONE_INGEST = timedelta(seconds=2)


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] == 1:
        _from_version_1(stored)
        _outdate(stored, "the upgrade to Knowable 0.2")
    if stored["format_version"] <= 2:
        stored["repository_marks"] = {}  # so that each clone is looked at again, for a hub's task list
        accepted = stored["documents"].pop("accepted", [])
        for receipt in stored["receipts"]:
            receipt["accepted"] = receipt["sha256"] in accepted
        _outdate(stored, "the upgrade to Knowable 0.3")
    return stored | {"format_version": FORMAT_VERSION}


def _outdate(stored: dict[str, Any], cause: str) -> None:
    """Have the next ingest read the kept copies by today's rules. Until then the stored facts serve."""
    for built in (*stored["builds"].values(), *stored["documents"].get("archive_states", {}).values()):
        built["outdated_by"] = built.get("outdated_by") or cause


def _from_version_1(stored: dict[str, Any]) -> None:
    forgotten = {(gone["source"], gone["sha256"]): gone["at"] for gone in stored.pop("forgotten")}
    for receipt in stored["receipts"]:
        receipt["forgotten_at"] = forgotten.get((receipt["source"], receipt["sha256"]))
    _number_ingests(stored["receipts"])
    for build in stored["builds"].values():
        build["timezone"] = ""
    for selection in stored["documents"].get("selections", []):
        selection["lacks_imports"] = True


def _number_ingests(receipts: list[dict[str, Any]]) -> None:
    """Version 1 stamped the files of one ingest one after another, and kept nothing else to group them by."""
    together: list[dict[str, Any]] = []
    for receipt in receipts:
        if not together or not _came_with(receipt, together):
            together = []
        together.append(receipt)
        receipt["ingest"] = together[0]["number"]


def _came_with(receipt: dict[str, Any], others: list[dict[str, Any]]) -> bool:
    pause = datetime.fromisoformat(receipt["seen"]) - datetime.fromisoformat(others[-1]["seen"])
    is_another_file = all(other["file"] != receipt["file"] for other in others)
    return receipt["source"] == others[-1]["source"] and is_another_file and abs(pause) <= _ONE_INGEST


def set_aside_leftovers(root: Path, manifest: Manifest, unlisted: list[str]) -> list[str]:
    """Version 1 left files behind after a kill or a dry run. Returns those that cannot be put down to that."""
    is_migrated = manifest.commit == 0
    holds_a_record = any(Path(name).name.startswith(("history-", "validation_")) for name in unlisted)
    if not is_migrated or holds_a_record or not all((root / name).exists() for name in manifest.files()):
        return unlisted
    for name in unlisted:
        (root / "leftovers" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).replace(root / "leftovers" / name)
    tell(f"Moved {len(unlisted)} files that an earlier version left behind to {root / 'leftovers'}.")
    return []
