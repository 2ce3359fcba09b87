"""Run stages, and decide which are stale.

A stage's key hashes the code and the keys of its inputs. Its stored output is current while that key is the one that
it was stored under. The key of a persistent stage hashes what its ledger holds.
"""

from typing import Any, TypeVar

import pyarrow as pa

from knowable_pipeline.results.documents import STAGE_KEYS
from knowable_pipeline.results.stored import Results
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.graph import CHALLENGERS, FORECASTS, PENDING_ORIGINS, SELECTION, VALIDATION
from knowable_pipeline.stages.stage import (
    ContextValue,
    Dependency,
    DerivedStage,
    LastOutput,
    PersistentStage,
    Stage,
    StageCall,
)
from knowable_pipeline.study.versions import code_version
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, combine_errors

T = TypeVar("T")
New = TypeVar("New")


class TooEarly(InputError):
    """A stage cannot be made until time or data has moved on."""

    def __init__(self, why: str) -> None:
        super().__init__(f"No selection is made yet: {why}.")


class Run:
    """Runs stages over one state of the archive. Its caller holds the store's lock. A `preview` stores nothing."""

    def __init__(self, context: RunContext, preview: bool = False) -> None:
        self.context = context
        self.preview = preview
        self._keys: dict[Dependency, str] = {}
        # Each with the key that it was made under.
        self._outputs: dict[Dependency, tuple[str, Any]] = {}

    @property
    def results(self) -> Results:
        """The study's store."""
        return self.context.results

    def key(self, dependency: Dependency) -> str:
        """Return a hash that changes whenever the dependency's value may have."""
        if dependency not in self._keys:
            self._keys[dependency] = digest(self._version(dependency))
        return self._keys[dependency]

    def _version(self, dependency: Dependency) -> object:
        if isinstance(dependency, DerivedStage):
            return code_version(), dependency.name, [self.key(upstream) for upstream in dependency.make.inputs]
        if isinstance(dependency, PersistentStage):
            return dependency.ledger.version(self.results)
        if isinstance(dependency, ContextValue) and dependency.version:
            return dependency.version(self.context)
        return None

    def is_current(self, stage: DerivedStage) -> bool:
        """Tell whether a stage's stored output is what it would give now."""
        if stage.storage is None or not stage.storage.exists(self.results):
            return False
        return STAGE_KEYS.read(self.results.store).get(stage.name) == self.key(stage)

    def output(self, dependency: Dependency[T]) -> T:
        """Return a dependency's value: from memory or the store where that is current, and otherwise by making it."""
        if isinstance(dependency, ContextValue):
            return dependency.read(self.context)
        if isinstance(dependency, LastOutput):
            last: Any = dependency.storage.load(self) if dependency.storage.exists(self.results) else None
            return last
        if dependency in self._outputs and self._outputs[dependency][0] == self.key(dependency):
            return self._outputs[dependency][1]
        if isinstance(dependency, PersistentStage):
            return self._remember(dependency, dependency.ledger.load(self.results))
        assert isinstance(dependency, DerivedStage)
        if dependency.storage and self.is_current(dependency):
            return self._remember(dependency, dependency.storage.load(self))
        return self.make(dependency)

    def make(self, stage: DerivedStage[T]) -> T:
        """Make a stage's output afresh, and store it."""
        output = self._call(stage, stage.make)
        is_complete = stage.storage is None or stage.storage.is_complete(output)
        if not self.preview and stage.storage and stage.storage.should_save(output):
            store = self.results.store
            with store.edit():
                stage.storage.save(self, output)
                key = self.key(stage) if is_complete else ""
                STAGE_KEYS.write(store, STAGE_KEYS.read(store) | {stage.name: key})
        return self._remember(stage, output) if is_complete else output

    def append(self, stage: PersistentStage[New, Any]) -> New:
        """Make what a persistent stage has to add, add it to its ledger, and return it."""
        new = self._call(stage, stage.make)
        if self.preview:
            return new
        with self.results.store.edit():
            stage.ledger.append(self, new)
        self._keys.clear()
        if stage is SELECTION:
            self.context.results = Results(self.results.store, self.results.study)
        return new

    def bring_up_to_date(self, stage: Stage) -> None:
        """Do whatever work a stage has left in the requested partitions. A selection, once made, is left alone."""
        if isinstance(stage, PersistentStage) and not (stage is SELECTION and self.results.selection):
            self.append(stage)
        else:
            self.output(stage)
        if stage is FORECASTS:
            if faults := self.append(CHALLENGERS).faults:
                raise combine_errors(faults)
            self.make(PENDING_ORIGINS)  # a refit may have shown that a forecast still stands, which changes no key

    def _call(self, stage: Stage, make: StageCall[T]) -> T:
        self._refuse_if_too_early(stage)
        arguments = [self.output(dependency) for dependency in make.inputs]
        pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow holds on to
        output = make.function(*arguments)
        if not self.preview:
            self.context.save_fits()
        return output

    def _remember(self, stage: Stage, output: T) -> T:
        if self.preview or not stage.free_after_use:
            self._outputs[stage] = self.key(stage), output
        return output

    def _refuse_if_too_early(self, stage: Stage) -> None:
        if self.results.selection:
            return
        too_early = self.context.readiness.too_early
        leads_to_freeze = stage is SELECTION or (stage is VALIDATION and not self.preview)
        if too_early and (stage.needs_selection or leads_to_freeze):
            raise TooEarly(too_early)
        if stage.needs_selection:
            raise InputError(f"{self.results.study.name} has no selection yet. Make one with `knowable run`.")
