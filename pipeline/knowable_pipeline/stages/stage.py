"""The types from which the graph of stages is built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, Literal, ParamSpec, Protocol, TypeVar, cast

from knowable_pipeline.results.stored import Results
from knowable_pipeline.stages.context import RunContext

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
New = TypeVar("New")
P = ParamSpec("P")


class Dependency(Generic[T]):
    """Anything that a stage can take as an input."""

    @property
    def output(self) -> T:
        """A placeholder for the value, to pass to `call`. It has the value's type, so mypy checks the call."""
        return cast(T, self)


@dataclass(frozen=True, eq=False)
class ContextValue(Dependency[T]):
    """An input that comes from the run's context, and not from a stage."""

    read: Callable[[RunContext], T]
    # Returns what changes when the value does. Without it, the value never makes a stage stale.
    version: Callable[[RunContext], object] | None = None


@dataclass(frozen=True)
class StageCall(Generic[T_co]):
    """A function, and the dependencies whose values are its arguments."""

    function: Callable[..., T_co]
    inputs: tuple[Dependency, ...]


def call(function: Callable[P, T], *outputs: P.args, **by_name: P.kwargs) -> StageCall[T]:
    """Declare that a stage calls `function` with these dependencies' outputs, in order."""
    assert not by_name
    return StageCall(function, cast(tuple[Dependency, ...], outputs))


class Outputs(Protocol):
    """What storage may ask of the run that it serves."""

    @property
    def results(self) -> Results:
        """The study's store."""

    def output(self, dependency: Dependency[T]) -> T:
        """Return the value of another dependency."""


class Storage(ABC, Generic[T]):
    """Keeps a stage's output, so that it need not be made again."""

    @abstractmethod
    def exists(self, results: Results) -> bool:
        """Tell whether an output is stored, however old."""

    def should_save(self, output: T) -> bool:
        """Tell whether this output may take the place of the stored one."""
        return True

    def is_complete(self, output: T) -> bool:
        """Tell whether an output leaves no partition to be made. One that does is stored, and stays stale."""
        return True

    @abstractmethod
    def save(self, run: Outputs, output: T) -> None:
        """Replace the stored output."""

    @abstractmethod
    def load(self, run: Outputs) -> T:
        """Return the stored output."""


@dataclass(frozen=True, eq=False)
class LastOutput(Dependency[T | None]):
    """An input that is a stage's own stored output, however stale, so that it can reuse parts of it."""

    storage: Storage[T]


class Ledger(ABC, Generic[New, T]):
    """Keeps what cannot be made again. It is only ever added to."""

    @abstractmethod
    def version(self, results: Results) -> object:
        """Return something that changes with each addition."""

    @abstractmethod
    def append(self, run: Outputs, new: New) -> None:
        """Add what a stage has just made."""

    @abstractmethod
    def load(self, results: Results) -> T:
        """Return what other stages take."""


@dataclass(frozen=True, eq=False)
class Stage(Dependency[T]):
    """One piece of the work."""

    name: str
    make: StageCall[object]
    _: KW_ONLY
    # A stage with a description is an asset in Dagster.
    description: str = ""
    partitions: Literal["horizon", "origin"] | None = None
    # Its output is large and seldom needed, so a run does not keep it in memory.
    free_after_use: bool = False
    needs_selection: bool = False

    @property
    def upstream(self) -> list["Stage"]:
        """The stages among its inputs."""
        return [dependency for dependency in self.make.inputs if isinstance(dependency, Stage)]


@dataclass(frozen=True, eq=False)
class DerivedStage(Stage[T]):
    """A stage whose output follows from its inputs. It is made whenever it is needed, unless it is stored."""

    make: StageCall[T]
    storage: Storage[T] | None = None


@dataclass(frozen=True, eq=False)
class PersistentStage(Stage[T], Generic[New, T]):
    """A stage that adds to a ledger, and only when it is asked for by name. Other stages take what is stored."""

    make: StageCall[New]
    ledger: Ledger[New, T]
