import os
import shutil
import subprocess

import pytest

from tests.vintages.readers.in_memory import InMemoryProject


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *arguments, when="2020-01-01T12:00:00Z"):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        env = os.environ | {"GIT_COMMITTER_DATE": when, "GIT_CONFIG_GLOBAL": os.devnull}
        done = subprocess.run(["git", *who, *arguments], cwd=self.folder, env=env, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(self, when, contents, file="x.csv"):
        """A number stands for a table with that value for January 2020."""
        (self.folder / file).parent.mkdir(exist_ok=True)
        (self.folder / file).write_text(contents if isinstance(contents, str) else f"date,x\n2020-01,{contents}\n")
        self.git("add", "--all")
        self.git("commit", "-m", "Update", when=when if "T" in when else f"{when}T17:00:00Z")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def hub(tmp_path):
    """An empty git repository in the folder `hub`."""
    if not shutil.which("git"):
        pytest.skip("git is not on the PATH")
    return Repository(tmp_path / "hub")


@pytest.fixture
def reader():
    """Like `project`, but it runs only the source's reader, with no store on disk."""
    return InMemoryProject()
