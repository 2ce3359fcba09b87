"""Pin a pretrained model to one copy of its weights, so that the record can say which made a forecast."""

import hashlib
import logging
import re
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

WEIGHT_FILES = ("config.json", "model.safetensors")
NEEDS_EXTRA = 'knowable.Chronos needs the extra knowable[chronos]. In the project\'s folder: pip install ".[chronos]"'
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_VERSION_LENGTH = 12


def pin_weights(settings: dict[str, Any], folder: Path) -> tuple[dict[str, Any], str]:
    """Return Chronos's settings with an absolute folder or the hub's commit, and a `name=version` word for the weights.

    `folder` is the study's. The hub is asked only for what the local Hugging Face cache lacks.
    """
    try:
        metadata.version("chronos-forecasting")
    except metadata.PackageNotFoundError:
        raise InputError(NEEDS_EXTRA) from None
    name = settings.get("name")
    revision = settings.get("revision")
    if not isinstance(name, str) or not name:
        raise InputError("knowable.Chronos needs a name: a model on the hub, such as amazon/chronos-2, or a folder.")
    if not isinstance(revision, str | None):
        raise InputError(f"knowable.Chronos's revision must be text. Put {revision} in quotes.")

    path = (folder / Path(name).expanduser()).resolve()
    if _HUB_NAME.fullmatch(name) and not path.is_dir():
        commit = _fetch(name, revision)
        return settings | {"revision": commit}, f"{name}={commit[:_VERSION_LENGTH]}"
    version = _hash_folder(path)
    if revision is not None:
        raise InputError(f"{name} is a folder, which has no revisions. Remove `revision`.")
    label = re.sub(r"[\s=]", "_", Path(name).name or "weights")
    return settings | {"name": str(path)}, f"{label}={version[:_VERSION_LENGTH]}"


def _fetch(name: str, revision: str | None) -> str:
    """Download whichever of a model's files are not in the local cache, and return their commit."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    commit = revision
    try:
        for file in WEIGHT_FILES:
            path = try_to_load_from_cache(name, file, revision=commit)
            if not isinstance(path, str):
                with disable_progress_bars():
                    path = hf_hub_download(name, file, revision=commit)
            # The cache names a folder after its commit. The next file must be of the same one.
            commit = Path(path).parent.name
    except Exception as error:
        wanted = f"{name} at revision {revision}" if revision else name
        raise InputError(
            f"cannot fetch the weights of {wanted} from the Hugging Face hub ({type(error).__name__}), and there is no "
            "folder of that name beside the study. Check the name, the revision, the connection and HF_HUB_OFFLINE, "
            f"or name a folder that holds {' and '.join(WEIGHT_FILES)}."
        ) from None
    finally:
        logger.setLevel(level)
    return str(commit)


def _hash_folder(path: Path) -> str:
    """Return a hash of the files from which the model is loaded."""
    mend = f"Name a folder that holds {' and '.join(WEIGHT_FILES)}, or a model on the hub, such as amazon/chronos-2."
    if not path.is_dir():
        raise InputError(f"cannot find the weights: there is no folder {path}. {mend}")
    try:
        return digest([_hash_file(path / file, (path / file).stat().st_ctime_ns) for file in WEIGHT_FILES])
    except OSError as error:
        raise InputError(f"cannot read {error.filename} ({type(error).__name__}). {mend}") from None


@cache
def _hash_file(path: Path, changed: int) -> str:
    """Return a file's hash. Weights are large, so it is worked out again only when the file has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
