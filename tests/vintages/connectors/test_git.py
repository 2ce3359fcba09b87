import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import time_machine

from knowable_vintages.connectors.git import command
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.forget import choose_copy, forget, undo_forget
from knowable_vintages.ingest.ingesting import ingest, may_have_changed
from knowable_vintages.ingest.verify import store_problems
from knowable_vintages.queries.stored import stored_facts
from knowable_vintages.readers import READERS
from knowable_vintages.store.folder import Store
from tests.support import HEADER, tuples

ZONE = "America/New_York"


@pytest.fixture
def served(hub):
    """The repository's address on loopback. A path that holds `locked` wants a login."""
    hub.git("config", "uploadpack.allowFilter", "true")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            if "locked" in path:
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\n\r\n')
                return
            request = {
                "GIT_PROJECT_ROOT": str(hub.folder.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = subprocess.run(["git", "http-backend"], input=body, env=os.environ | request, capture_output=True)
            status = b"404 No" if answer.stdout.startswith(b"Status: 404") else b"200 OK"
            hub.bytes_sent += len(answer.stdout)
            self.wfile.write(b"HTTP/1.0 " + status + b"\r\n" + answer.stdout)

        do_POST = do_GET

    hub.bytes_sent = 0
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hub"
        server.shutdown()


def archive_of(hub, **keys):
    keys = {"format": "snapshots", "git": "hub", "path": "x.csv"} | keys
    return Archive(Store(hub.folder.parent / "store"), {"s": READERS[keys["format"]](**keys)}, hub.folder.parent, ZONE)


def read(archive, data=None):
    ingest(archive, "s", data)
    return tuples(stored_facts(archive), "released", "value")


def files(archive):
    paths = (path for path in archive.store.root.rglob("*") if path.is_file() and path.name != "lock")
    return {path: path.read_bytes() for path in paths}


def test_commits_are_dated_in_the_studys_zone_and_never_before_their_parent(hub):
    hub.commit("2020-02-04T02:00:00Z", 1)
    hub.commit("2020-02-10T14:00:00Z", "broken, but mended the same day")
    hub.commit("2020-02-10T15:00:00Z", 2)
    hub.commit("2020-02-20", "notes", "other.csv")
    hub.commit("2020-02-12", 1)
    archive = archive_of(hub)
    assert read(archive) == [("2020-02-03", 1), ("2020-02-10", 2), ("2020-02-20", 1)]
    assert stored_facts(archive)["assumed"].all()
    assert [day for day, _ in read(archive_of(hub, release_lag="20 days"))] == [
        "2020-02-23",
        "2020-03-01",
        "2020-03-11",
    ]


def test_a_branch_counts_from_its_merge(hub):
    hub.commit("2020-02-03", 1)
    hub.git("switch", "-c", "side")
    hub.commit("2020-02-05", 2)
    hub.git("switch", "main")
    hub.git("merge", "--no-ff", "side", "-m", "Merge", when="2020-02-09T17:00:00Z")
    assert read(archive_of(hub, git=hub.folder.as_uri())) == [("2020-02-03", 1), ("2020-02-09", 2)]


def test_commits_taken_one_by_one_give_what_the_originals_do(hub):
    archive = archive_of(hub)
    for when, value in [("2020-02-03", 1), ("2020-02-10T14:00:00Z", 2), ("2020-02-10T15:00:00Z", 3), ("2020-02-17", 4)]:
        hub.commit(when, value)
        assert may_have_changed(archive, "s", None)
        facts = read(archive)
        assert not may_have_changed(archive, "s", None)
    assert facts == [("2020-02-03", 1), ("2020-02-10", 3), ("2020-02-17", 4)]
    assert store_problems(archive.store, ZONE) == []


def test_a_bundle_stands_in_for_the_server_and_proves_nothing(hub, tmp_path):
    (data := tmp_path / "given").mkdir()
    archive = archive_of(hub, git="http://127.0.0.1:1/hub.git")
    with pytest.raises(InputError, match="hub is missing"):
        read(archive, data)
    for when, value in [("2020-02-03", 1), ("2020-02-10", 2)]:
        hub.commit(when, value)
        hub.git("bundle", "create", data / "hub.bundle", "main")
        assert may_have_changed(archive, "s", data)
        assert read(archive, data)[-1] == (when, value)
    assert not may_have_changed(archive, "s", data) and may_have_changed(archive, "s", None)


def read_on(day, archive):
    with time_machine.travel(f"{day}T17:00:00Z"):
        return read(archive)


@pytest.mark.parametrize("knows_the_head", [True, False])
def test_a_clone_gives_its_remotes_default_branch_and_not_what_is_checked_out(hub, knows_the_head):
    hub.commit("2020-02-03", 1)
    hub.git("branch", "other")
    hub.git("clone", "--bare", ".", "../server")
    hub.git("remote", "add", "origin", "../server")
    hub.git("fetch", "origin")
    hub.git("remote", "set-head", "origin", "main" if knows_the_head else "--delete")
    hub.commit("2020-02-05", 2)
    hub.git("switch", "-c", "idea")
    hub.commit("2020-02-07", 9)
    assert read(archive := archive_of(hub)) == [("2020-02-03", 1)]
    hub.git("push", "origin", "main", "idea")
    assert may_have_changed(archive, "s", None)
    assert read(archive) == [("2020-02-03", 1), ("2020-02-05", 2)]


def test_a_clone_that_cannot_tell_that_branch_says_how_to_find_it(hub):
    commit = hub.commit("2020-02-03", 1)
    for branch in ("trunk", "idea"):
        hub.git("update-ref", f"refs/remotes/upstream/{branch}", commit)
    with pytest.raises(InputError, match="git remote set-head upstream --auto"):
        read(archive_of(hub))


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_commit_older_than_one_that_the_clone_held_counts_from_the_last_look(hub, is_rewritten):
    hub.commit("2020-02-03", 1)
    hub.commit("2020-02-10", "notes", "other.csv")
    read_on("2020-02-11", archive := archive_of(hub))
    read_on("2020-02-15", archive)
    if is_rewritten:
        hub.git("reset", "--hard", "HEAD~")
    hub.commit("2020-02-05", 2)
    hub.commit("2020-02-17", 3)
    assert read_on("2020-02-20", archive) == [("2020-02-03", 1), ("2020-02-15", 2), ("2020-02-17", 3)]
    assert store_problems(archive.store, ZONE) == []


def test_without_a_note_of_the_last_look_the_receipts_give_it(hub):
    hub.commit("2020-02-03", 1)
    read_on("2020-02-11", archive := archive_of(hub))
    with archive.store.edit() as manifest:
        manifest.repository_marks.clear()
    hub.commit("2020-02-02", 2)
    assert read_on("2020-02-20", archive) == [("2020-02-03", 1), ("2020-02-11", 2)]


def test_a_clone_that_is_only_pulled_late_keeps_its_dates(hub):
    hub.commit("2020-02-03", 1)
    hub.git("clone", ".", "../clone")
    hub.commit("2020-02-05", 2)
    hub.commit("2020-02-10", 3)
    assert read_on("2020-02-15", archive := archive_of(hub, git="clone")) == [("2020-02-03", 1)]
    hub.git("-C", "../clone", "pull")
    assert read_on("2020-02-20", archive) == [("2020-02-03", 1), ("2020-02-05", 2), ("2020-02-10", 3)]


def test_a_shallow_clone_gains_its_older_history_later(hub, capsys):
    hub.commit("2020-02-03", 1)
    hub.commit("2020-02-10", 2)
    hub.git("clone", "--depth=1", hub.folder.as_uri(), "../shallow")
    assert read(archive_of(hub, git="shallow")) == [("2020-02-10", 2)]
    assert "`git fetch --unshallow`" in capsys.readouterr().err
    assert read(archive_of(hub)) == [("2020-02-03", 1), ("2020-02-10", 2)]


def test_a_server_sends_only_what_is_needed_and_a_late_push_is_not_backdated(hub, served):
    hub.commit("2020-02-02", os.urandom(100_000).hex(), "large.csv")
    hub.commit("2020-02-03", f"date,x,note\n2020-01,1,z{os.urandom(20_000).hex()}\n")
    archive = archive_of(hub, git=served, series="x")
    with time_machine.travel("2020-02-15T17:00:00Z"):
        read(archive)
        before = files(archive)
        assert ingest(archive, "s") == [] and files(archive) == before
    assert 20_000 < hub.bytes_sent < 50_000
    hub.bytes_sent = 0
    hub.commit("2020-02-10", 2)
    hub.commit("2020-02-20", 3)
    assert read(archive) == [("2020-02-03", 1), ("2020-02-15", 2), ("2020-02-20", 3)]
    assert hub.bytes_sent < 10_000


def test_kept_copies_survive_a_rewritten_history(hub):
    hub.commit("2020-02-03", 1)
    hub.commit("2020-02-10", 2)
    kept = read(archive := archive_of(hub))
    hub.git("switch", "--orphan", "same")
    hub.commit("2020-02-04", 2)
    assert read(archive) == kept
    hub.git("switch", "--orphan", "backdated")
    hub.commit("2020-02-03", 7)
    with time_machine.travel("2030-01-01T17:00:00Z"):
        assert read(archive) == [*kept, ("2030-01-01", 7)]


def test_a_rewritten_history_keeps_the_dates_of_its_later_commits(hub):
    hub.commit("2020-02-03", 1)
    read(archive := archive_of(hub))
    hub.git("switch", "--orphan", "other")
    for when, value in [("2020-02-03", 7), ("2020-02-10", 2), ("2020-02-17", 3)]:
        hub.commit(when, value)
    assert read(archive) == [("2020-02-03", 1), ("2020-02-10", 2), ("2020-02-17", 3)]


@pytest.mark.parametrize("broken", ["date,x\n2020-01,oops\n", "date,x\n2020-01,5\n2020-01,6\n", "date,y\n2020-01,5\n"])
def test_a_broken_commit_is_named_and_can_be_skipped(hub, broken):
    hub.commit("2020-02-03", 1)
    read(archive := archive_of(hub))
    before, commit = archive.store.manifest(), hub.commit("2020-02-10", broken)[:12]
    hub.commit("2020-02-17", 3)
    with pytest.raises(InputError, match=rf'commit {commit}, of 2020-02-10.*`skip_commits: \["{commit}"\]`'):
        read(archive)
    assert archive.store.manifest() == before
    assert read(archive_of(hub, skip_commits=[commit])) == [("2020-02-03", 1), ("2020-02-17", 3)]


def test_dates_inside_a_file_come_first_and_no_commit_may_alter_them(hub):
    hub.commit("2020-03-01", HEADER + "x,2020-01,2020-02-03,1\n", "in/facts.csv")
    hub.commit("2020-03-02", "notes", "in/README.txt")
    assert read(archive := archive_of(hub, format="releases", path="in")) == [("2020-02-03", 1)]
    commit = hub.commit("2020-03-08", HEADER + "x,2020-01,2020-02-03,2\n", "in/facts.csv")
    with pytest.raises(InputError, match=f"alters a vintage.*commit {commit[:12]}"):
        read(archive)


def test_a_tables_later_rows_and_revisions_count_from_their_commits(hub):
    hub.commit("2020-02-03", 1)
    hub.commit("2020-03-09", "date,x\n2020-01,1\n2020-02,2\n")
    hub.commit("2020-03-20", "date,x\n2020-01,1\n2020-02,3\n")
    facts = read(archive_of(hub, format="table", release_lag="2 days"))
    assert facts == [("2020-02-02", 1), ("2020-03-09", 2), ("2020-03-20", 3)]


def test_two_whole_snapshots_side_by_side_are_refused(hub):
    for day, file in enumerate(["a.csv", "b.csv", "a.csv"], 1):
        hub.commit(f"2020-02-0{day}", day, file)
    with pytest.raises(InputError, match="a.csv and b.csv change side by side"):
        read(archive_of(hub, path="*.csv"))


def test_a_commit_can_be_forgotten_and_taken_back_and_the_cache_is_rebuilt(hub):
    hub.commit("2020-02-03", 1)
    commit = hub.commit("2020-02-10", 2)
    read(archive := archive_of(hub))
    copy = choose_copy(archive.sources["s"], archive.store.manifest().active_receipts("s"), commit[:8])
    forget(archive, copy)
    hub.commit("2020-02-17", 3)
    assert read(archive) == [("2020-02-03", 1), ("2020-02-17", 3)]
    for pack in archive.store.root.glob(".repositories/*/objects/pack/*.pack"):
        pack.unlink()
    undo_forget(archive, copy, None)
    assert [value for _, value in read(archive)] == [1, 2, 3]
    assert store_problems(archive.store, ZONE) == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "y.csv"}, "no commit holds a table at y.csv"),
        ({"path": "--output=y.csv"}, "no commit holds"),
        ({"git": "nowhere"}, "no repository at nowhere"),
        ({"git": "hub/x.csv"}, "not a git repository"),
        ({"git": "SERVED/missing"}, "no such repository"),
        ({"git": "SERVED/locked"}, "needs a login"),
        ({"git": "ext::true"}, "is not http, https, ssh or git"),
    ],
)
def test_a_bad_place_is_named_and_changes_nothing(hub, served, keys, message):
    hub.commit("2020-02-03", 1)
    archive = archive_of(hub, **{key: value.replace("SERVED", served) for key, value in keys.items()})
    with pytest.raises(InputError, match=message) as refusal:
        read(archive)
    assert files(archive) == {} and not refusal.value.is_transient


@pytest.mark.parametrize("scheme", ["git", "http"])
def test_a_server_that_is_silent_or_down_is_given_up_on_for_now(hub, monkeypatch, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patched:
        patched.setattr(command, "SILENCE_SECONDS", 0.3)
        archive = archive_of(hub, git=f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/hub")
        with pytest.raises(InputError, match="said nothing for 0.3 seconds") as silence:
            read(archive)
    with pytest.raises(InputError, match="the connection failed") as refusal:
        read(archive)
    assert silence.value.is_transient and refusal.value.is_transient and files(archive) == {}


def test_without_git_the_message_says_to_install_it(hub, monkeypatch):
    monkeypatch.setenv("PATH", str(hub.folder))
    with pytest.raises(InputError, match="not on the PATH"):
        read(archive_of(hub))


def test_a_token_is_never_shown_or_stored(hub, served, monkeypatch):
    hub.commit("2020-02-03", 1)
    monkeypatch.setenv("TOKEN", "SECRET")
    archive = archive_of(hub, git=served.replace("//", "//me:${TOKEN}@"))
    assert read(archive) == [("2020-02-03", 1)]
    assert not any(b"SECRET" in contents for contents in files(archive).values())
    with pytest.raises(InputError, match="login was refused") as refusal:
        read(archive_of(hub, git=served.replace("//", "//me:${TOKEN}@") + "/locked/${TOKEN}"))
    assert "SECRET" not in str(refusal.value)


def test_no_hook_is_run_and_no_link_is_followed(hub, tmp_path, monkeypatch):
    (hub.folder / "link.csv").symlink_to("x.csv")
    hub.commit("2020-02-03", 1)
    (hook := tmp_path / "reference-transaction").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    (tmp_path / "config").write_text(f"[core]\nhooksPath = {tmp_path}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert ingest(archive_of(hub, path="*.csv"), "s") == ["x.csv"]
    assert not (tmp_path / "ran").exists()


def test_a_repository_of_sha_256_and_settings_for_an_old_protocol(hub, served, monkeypatch):
    shutil.rmtree(hub.folder / ".git")
    hub.git("init", "-b", "main", "--object-format=sha256")
    hub.git("config", "uploadpack.allowFilter", "true")
    hub.commit("2020-02-03", 1)
    hub.commit("2020-02-10", 2)
    hub.git("bundle", "create", "../hub.bundle", "main")
    for name, value in {"COUNT": "1", "KEY_0": "protocol.version", "VALUE_0": "0"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    for address in ("hub", "hub.bundle", served):
        archive = archive_of(hub, git=address)
        assert read(archive) == [("2020-02-03", 1), ("2020-02-10", 2)]
        shutil.rmtree(archive.store.root)


def test_a_clone_without_contents_and_an_lfs_pointer_are_named(hub):
    hub.git("config", "uploadpack.allowFilter", "true")
    hub.commit("2020-02-03", 1)
    hub.commit("2020-02-10", 2)
    hub.git("clone", "--filter=blob:none", hub.folder.as_uri(), "../partial")
    with pytest.raises(InputError, match="partial clone.*without --filter"):
        read(archive_of(hub, git="partial"))
    hub.commit("2020-02-11", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n")
    with pytest.raises(InputError, match="Git LFS pointer.*`git lfs pull`"):
        read(archive_of(hub))


@pytest.mark.parametrize(("path", "other"), [("x.csv", "new/y.csv"), ("new/y.csv", "x.csv")])
def test_a_renamed_file_is_named_with_the_path_that_reads_it_all(hub, capsys, path, other):
    hub.commit("2020-02-03", 1)
    (hub.folder / "x.csv").unlink()
    hub.commit("2020-02-10", 2, "new/y.csv")
    assert len(read(archive_of(hub, path=path))) == 1
    said = capsys.readouterr().err
    assert "renamed x.csv to new/y.csv" in said and f'`path: ["{path}", "{other}"]`' in said
    assert read(archive_of(hub, path=[path, other])) == [("2020-02-03", 1), ("2020-02-10", 2)]
    assert "renamed" not in capsys.readouterr().err


def test_a_version_that_only_a_merged_branch_had_is_named(hub, capsys):
    hub.commit("2020-02-03", 1)
    hub.git("checkout", "-b", "side")
    missed = hub.commit("2020-02-05", 2)
    hub.commit("2020-02-07", 3)
    hub.git("checkout", "main")
    hub.git("merge", "--no-ff", "side", "-m", "Merge", when="2020-02-10T17:00:00Z")
    assert read(archive_of(hub)) == [("2020-02-03", 1), ("2020-02-10", 3)]
    assert f"`git show {missed[:12]}:x.csv`" in capsys.readouterr().err
