"""The one runner, and the one rule for what is stale.

A stage's key hashes the code and the keys of what it takes. Its stored output is current while that key is the one
that it was stored under. The key of an output that lasts hashes what is stored.
"""

from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.stages.context import KEYS, UNKEYED, RunContext
from knowable_pipeline.stages.graph import SELECTION, STAGES, VALIDATION
from knowable_pipeline.stages.stage import Stage
from knowable_pipeline.study.versions import code_version
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError

T = TypeVar("T")


class Waiting(InputError):
    """A stage cannot be made until time or data has moved on."""

    def __init__(self, why: str) -> None:
        super().__init__(f"No selection is made yet: {why}.")


class Run:
    """The stages over one state of the archive. Its caller holds the store's lock. A `preview` stores nothing."""

    def __init__(self, givens: RunContext, preview: bool = False) -> None:
        self.givens = givens
        self.preview = preview
        self._keys: dict[str, str] = {}
        self._outputs: dict[str, tuple[str, Any]] = {}
        self._fits_kept = 0

    @property
    def results(self) -> Results:
        return self.givens.results

    def key(self, name: str) -> str:
        if name not in self._keys:
            self._keys[name] = digest(self._keyed_by(name))
        return self._keys[name]

    def _keyed_by(self, name: str) -> Any:
        if name not in STAGES:
            return None if name in UNKEYED else KEYS[name](self.givens)
        stage = STAGES[name]
        if stage.shelf and stage.lasts:
            return stage.shelf.contents(self.results)
        return code_version(), name, list(map(self.key, stage.takes))

    def is_current(self, stage: Stage) -> bool:
        stored_under = self.results.store.manifest().documents.get("stages", {}).get(stage.name)
        return stage.shelf is not None and stage.shelf.holds(self.results) and stored_under == self.key(stage.name)

    def output(self, stage: Stage[T]) -> T:
        """As it is stored, if that is current or it lasts. Otherwise it is made now."""
        key, output = self._outputs.get(stage.name, ("", None))
        if key == self.key(stage.name):
            return output
        if not stage.lasts and not self.is_current(stage):
            return self.make(stage)
        return self._hold(stage, self._load(stage))

    def make(self, stage: Stage[T]) -> T:
        self._refuse_too_early(stage)
        arguments = [self._taken(stage, name) for name in stage.takes]
        pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow holds on to
        output: Any = stage.make(*arguments)
        if not self.preview:
            self.keep_fits()
            if stage.shelf and stage.shelf.wants(output):
                self._save(stage, output)
        if stage.lasts:
            return self.output(stage)
        return self._hold(stage, output)

    def _hold(self, stage: Stage[T], output: T) -> T:
        if self.preview or not stage.is_let_go:
            self._outputs[stage.name] = self.key(stage.name), output
        return output

    def bring_up_to_date(self, stage: Stage) -> None:
        is_due = stage.lasts and not (stage is SELECTION and self.results.selection)
        if is_due:
            self.make(stage)
        else:
            self.output(stage)

    def _refuse_too_early(self, stage: Stage) -> None:
        if self.results.selection:
            return
        too_early = self.givens.readiness.too_early
        if too_early and (stage.after_freeze or stage is SELECTION or (stage is VALIDATION and not self.preview)):
            raise Waiting(too_early)
        if stage.after_freeze:
            raise InputError(f"{self.results.study.name} has no selection yet. Make one with `knowable run`.")

    def _taken(self, stage: Stage, name: str) -> Any:
        if name == "earlier":
            return self._load(stage) if stage.shelf and stage.shelf.holds(self.results) else None
        return self.output(STAGES[name]) if name in STAGES else getattr(self.givens, name)

    def _load(self, stage: Stage) -> Any:
        assert stage.shelf
        return stage.shelf.load(self.results, *(self.output(STAGES[name]) for name in stage.shelf.takes))

    def _save(self, stage: Stage, output: Any) -> None:
        assert stage.shelf
        with self.results.store.edit() as manifest:
            stage.shelf.save(self.results, output, *(self.output(STAGES[name]) for name in stage.shelf.takes))
            manifest.documents.setdefault("stages", {})[stage.name] = self.key(stage.name)
        if stage.lasts:
            self._keys.clear()
        if stage is SELECTION:
            self.givens.results = Results(self.results.store, self.results.study)

    def keep_fits(self) -> None:
        fitter = vars(self.givens).get("fitter")
        if fitter and fitter.fits_made > self._fits_kept:
            table = pd.DataFrame({"key": list(fitter.cache), "answers": list(fitter.cache.values())})
            self.results.store.save(TableName.FITS, table)
            self._fits_kept = fitter.fits_made
