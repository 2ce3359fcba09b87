import gzip
import json
import logging
import time
import zlib
from email.utils import formatdate

import pytest

from knowable import InputError
from knowable_pipeline.stages.workspace import RunOptions, open_despite_edits
from knowable_vintages.connectors import download
from tests.support import HEADER, STUDY
from tests.vintages.ingest.bare import BareProject

MORE = (HEADER + "x,2020-01,2020-02-03,1\nx,2020-02,2020-03-03,2\n").encode()


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [
        ((200, {}, b"<!DOCTYPE html><html>Not here</html>"), "is a web page", 1),
        ((404, {}, b""), "answered 404", 1),
        ((503, {}, b""), "answered 503", 3),
        ((200, {"Content-Length": 500}, MORE), "broke off", 3),
        ((None, {}, b""), "ReadTimeout", 3),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(MORE, 0, mtime=0)[:-9]), "broke off", 3),
        ((200, {"Content-Encoding": "deflate"}, zlib.compress(MORE)[:-2]), "broke off", 3),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(MORE, mtime=0)[:-8] + bytes(8)), "damaged", 3),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(MORE * 100, mtime=0)), "larger than the limit", 1),
        ((200, {"Content-Encoding": "br"}, MORE), "not asked for", 1),
        ((200, {"Link": '</?page=2>; rel="next", </?page=5>; rel="last"'}, MORE), "only one page", 1),
        ((200, {"Link": '</?page=2>; title="a"; REL="last next"'}, MORE), "only one page", 1),
        ((200, {"Link": "</?page=2>;rel=next"}, MORE), "only one page", 1),
        ((200, {"Content-Range": "0-1/10"}, MORE), "only one page", 1),
        ((200, {"Content-Length": 2**40}, MORE), "larger than the limit", 1),
        ((200, {"Content-Length": None}, MORE * 100), "larger than the limit", 1),
    ],
)
def test_a_failed_download_names_the_source_and_changes_nothing(tmp_path, server, monkeypatch, answer, message, tries):
    project = BareProject(tmp_path)
    study = project.archive(format="releases", url=server.url)
    study.ingest()
    before, server.answers = project.files(), [answer]
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 1000)
    monkeypatch.setattr(download, "SILENCE_SECONDS", 0.2 if answer[0] is None else 30)
    with pytest.raises(InputError, match=f"Source 's': .*{message}") as refusal:
        study.ingest()
    if "cannot download" in str(refusal.value):
        assert refusal.value.is_transient == (tries > 1)
    assert project.files() == before
    assert len(server.requests) == 1 + tries


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Content-Encoding": "gzip"}, gzip.compress(MORE)),
        ({"Content-Encoding": "gzip"}, gzip.compress(MORE[:-10]) + gzip.compress(MORE[-10:])),
        ({"Content-Encoding": "deflate"}, zlib.compress(MORE)),
        ({"Content-Encoding": "deflate"}, zlib.compress(MORE, wbits=-15)),
        ({"Link": '</?a=1;rel=next>; rel="canonical"', "Content-Range": "0-1/2"}, MORE),
    ],
    ids=["gzip", "gzip in parts", "deflate", "bare deflate", "other links"],
)
def test_a_whole_reply_is_taken(tmp_path, server, headers, body):
    server.answers = [(200, headers, body)]
    download.download(server.url, {}, tmp_path / "file", {})
    assert (tmp_path / "file").read_bytes() == MORE


def test_a_passing_fault_is_retried_and_the_next_request_is_conditional(project, server):
    server.answers = [(503, {}, b""), *server.answers, (304, {}, b"")]
    study = project.archive(format="releases", url=server.url)
    assert study.ingest()["facts"].tolist() == study.ingest()["facts"].tolist() == [1]
    assert [headers["If-None-Match"] for headers in server.requests] == [None, None, '"one"']


def test_data_stands_in_for_the_download_under_the_same_name(project, server):
    project.archive(format="releases", url=server.url).ingest()
    project.write("given/facts.csv", MORE)
    assert project.cli("ingest", "--data", project.folder / "given").status == 0
    assert project.open().table("receipts")["file"].tolist() == [server.url] * 2
    assert len(server.requests) == 1


def test_a_token_is_in_no_message_event_or_saved_file(project, server):
    project.small(sources={"facts": {"format": "releases", "url": f"{server.url}?token=SECRET"}})
    project.edit(calendar=STUDY["calendar"] | {"end": "2012-07"})
    server.answers = [(200, {}, (project.folder / "data/facts.csv").read_bytes()), (403, {}, b"")]
    runs = [project.cli("run"), project.cli("run")]
    project.write("study.yaml", project.path.read_text().replace('"url"', '"uri"'))
    runs.append(project.cli("run"))
    with pytest.raises(InputError, match="only the study file has the whole address"):
        open_despite_edits(project.path, RunOptions(project.home)).ingest()
    assert [run.status for run in runs] == [0, 2, 2]
    assert "answered 403" in runs[1].err
    assert not any("SECRET" in run.out + run.err for run in runs)
    assert not any(b"SECRET" in path.read_bytes() for path in project.home.rglob("*") if path.is_file())


def test_no_log_holds_the_address(project, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.answers.insert(0, (302, {"Location": f"{server.url}?signed=SECRET"}, b""))
    project.archive(format="releases", url=f"{server.url}?token=SECRET").ingest()
    assert len(server.requests) == 2 and "SECRET" not in caplog.text


@pytest.mark.parametrize("is_a_time", [False, True])
def test_the_server_says_how_long_to_wait(project, server, monkeypatch, is_a_time):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.answers.insert(0, (429, {"Retry-After": formatdate(time.time() + 40) if is_a_time else 40}, b""))
    project.archive(format="releases", url=server.url).ingest()
    assert max(waits) == pytest.approx(40, abs=10)


def test_a_long_wait_is_left_to_the_user(project, server):
    server.answers = [(503, {"Retry-After": 3600}, b"")]
    with pytest.raises(InputError, match="asks to wait 3,600 seconds") as refusal:
        project.archive(format="releases", url=server.url).ingest()
    assert len(server.requests) == 1 and refusal.value.is_transient


@pytest.mark.parametrize("is_whole", [False, True])
def test_parts_of_an_address_come_from_the_environment_and_are_never_shown(project, server, monkeypatch, is_whole):
    path = "/SECRET/facts.csv?key=SECRET%26"
    base = server.url.removesuffix("/facts.csv")
    project.archive(format="releases", url="${PLACE}" if is_whole else base + "/${PLACE}/facts.csv?key=${KEY}")
    assert "needs the environment variable PLACE" in project.cli("ingest").err
    monkeypatch.setenv("PLACE", base + path if is_whole else "SECRET")
    monkeypatch.setenv("KEY", "SECRET&")
    server.answers.append((403, {}, b""))
    done = [project.cli("ingest"), project.cli("ingest"), project.cli("show", "receipts")]
    assert [one.status for one in done] == [0, 2, 0] and server.paths == [path] * 2
    assert not any("SECRET" in one.out + one.err for one in done)
    assert not any(b"SECRET" in contents for contents in project.files().values())


def test_headers_go_to_their_own_server_alone_and_are_never_shown_or_stored(project, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    headers = {"Authorization": "Bearer ${TOKEN}", "X-Key": "k3y-typed", "User-Agent": "me@example.org"}
    facts = project.small().folder / "data/facts.csv"
    project.edit(sources={"s": {"format": "releases", "url": server.url, "headers": headers}})
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    moves = [(302, {"Location": "/moved.csv"}, b""), (302, {"Location": elsewhere}, b"")]
    server.answers = [*moves, (200, {}, facts.read_bytes())]
    ran = project.cli("run")
    assert ran.status == 0
    sent = [[request[name] for name in headers] for request in server.requests[:3]]
    assert sent[:2] == [["Bearer s3cret", "k3y-typed", "me@example.org"]] * 2 and sent[2] == [None] * 3
    server.answers = [(403, {}, b"")]
    project.edit(sources={"s": {"format": "releases", "url": server.url, "headers": {"X-Key": "k3y-other"}}})
    refused = project.cli("run")
    assert "answered 403" in refused.err and "`headers`" in refused.err
    seen = b"".join(project.files().values()) + (ran.out + ran.err + refused.err).encode()
    assert b"s3cret" not in seen and b"k3y-" not in seen


@pytest.mark.parametrize("value", ["k3y\nX: y", "k3yé", ["k3y"], "k3y ${NOT_SET}"])
def test_a_bad_header_is_refused_without_its_value(project, server, value):
    project.write(
        "study.yaml",
        json.dumps(
            {"name": "small", "sources": {"s": {"format": "releases", "url": server.url, "headers": {"X-Key": value}}}}
        ),
    )
    refused = project.cli("ingest")
    assert "X-Key" in refused.err and "k3y" not in refused.err and not server.requests


def test_a_header_with_no_space_after_its_colon_is_not_repeated(project):
    source = '{format: releases, url: "http://127.0.0.1:1/a.csv", headers: {Authorization:"Bearer k3y"}}'
    project.write("study.yaml", f"name: small\nsources:\n  s: {source}\n")
    refused = project.cli("validate")
    assert "a space after the colon" in refused.err and "k3y" not in refused.err


def test_a_proxy_that_cannot_be_used_is_named(project, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "")
    with pytest.raises(InputError, match="ALL_PROXY"):
        project.archive(format="releases", url=server.url).ingest()
