import json

from knowable_vintages.store.commits import parse_manifest
from knowable_vintages.store.manifest import Manifest


def test_stored_keys_are_written_back_as_they_were_read(tmp_path):
    clone = {"tip": "a1", "place": "b2", "latest_commit_time": "1580749200", "looked": "2020-02-11"}
    stored = Manifest().model_dump() | {
        "stamps": {"s": {"f.csv": {"marks": {"stat": "1:2:3:4"}, "sha256": "c3"}}},
        "repository_marks": {"clone": clone, "server": {}},
        "documents": {"selections": [{"number": 1, "threshold": 0.1, "reason": None}]},
    }
    assert json.loads(parse_manifest(tmp_path, json.dumps(stored).encode()).model_dump_json()) == stored


def test_json_with_no_format_version_is_no_manifest(tmp_path):
    assert parse_manifest(tmp_path, b"{}") is None
