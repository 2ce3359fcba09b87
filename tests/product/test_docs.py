"""Doc examples run, in order, in one folder for each page. docs/development.md lists the marks that they take."""

import re
import runpy
import shlex
import shutil

import pytest

from tests.support import ROOT, SHARED, cli

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (run|output|file: \S+|append: \S+) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAYROLLS = SHARED / "data/us-2024-03/employMvMd.xlsx"


def examples(page):
    return [
        (mark, language, text)
        for mark, language, text in BLOCK.findall(page.read_text())
        if mark or language == "python"
    ]


def assert_shows(printed, shown):
    """The lines shown come in this order, whatever their padding. `...` stands for any text."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in (" ".join(line.split()) for line in shown if line.strip(". ")):
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        assert any(map(pattern.fullmatch, lines)), f"{line!r} is not in its place in:\n{printed}"


def run_commands(text):
    for command, *shown in (part.splitlines() for part in text.split("$ knowable ")[1:]):
        done = cli(*shlex.split(command))
        assert done.status == 0, done.err
        assert_shows(done.out, shown)


def run_python(text, names):
    assert not re.search(r"(from|import) knowable_", text)
    exec(text, names)
    for test in [names.pop(name) for name in list(names) if name.startswith("test_")]:
        test()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNOWABLE_WORKERS", "1")  # these studies are too small to repay starting workers
    if page == README:
        if not PAYROLLS.exists():
            pytest.skip("the publishers' files are not in ../shared/data")
        shutil.copy(PAYROLLS, tmp_path)
    names = {}
    for mark, _, text in examples(page):
        action, _, file = mark.partition(": ")
        if file:
            with (tmp_path / file).open("w" if action == "file" else "a") as stream:
                stream.write(text)
        elif action == "run":
            run_commands(text)
        elif action == "output":
            assert_shows(capsys.readouterr().out, text.splitlines())
        else:
            capsys.readouterr()
            run_python(text, names)


@pytest.mark.parametrize("shown", [["b 2", "a 1"], ["a 2"], ["a"], ["a 1", "a 1"]])
def test_output_that_was_not_printed_is_noticed(shown):
    assert_shows("a   1\nb   2\n", ["a 1", "...", "b ..."])
    with pytest.raises(AssertionError):
        assert_shows("a   1\nb   2\n", shown)


def test_the_generated_reference_is_current():
    regenerated = runpy.run_path(str(ROOT / "docs/tools/reference.py"))["regenerated"]
    for page, text in regenerated().items():
        assert page.read_text() == text, f"{page.name} is out of date. Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """In a clone. `make docs` checks the site's links, and their anchors."""
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
