"""Doc examples run. In a page, a block after `<!-- file: NAME -->` is saved as that file, and Python blocks and
blocks after `<!-- run -->` are run in order, in one folder."""

import re
import shlex

import pytest

from tests.support import ROOT, cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (run|file: \S+|append: \S+) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    return [
        (mark, language, text)
        for mark, language, text in BLOCK.findall(page.read_text())
        if mark or language == "python"
    ]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for mark, _, text in examples(page):
        action, _, file = mark.partition(": ")
        if file:
            with (tmp_path / file).open("w" if action == "file" else "a") as stream:
                stream.write(text)
        elif action == "run":
            for command, *shown in (part.splitlines() for part in text.split("$ knowable ")[1:]):
                done = cli(*shlex.split(command))
                assert done.status == 0, done.err
                for line in shown:
                    assert line.removesuffix("...") in done.out, done.out
        else:
            assert not re.search(r"(from|import) (pipeline|vintages|assets)", text)
            exec(text, names)
            for test in [names.pop(name) for name in list(names) if name.startswith("test_")]:
                test()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
