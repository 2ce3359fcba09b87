"""A step of the work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from knowable_pipeline.stages.storage import Shelf

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Stage(Generic[T]):
    name: str
    make: Callable[..., object]
    # The arguments of `make`: each is a stage, one of the `RunContext`, or "earlier" for this stage's stored output.
    takes: tuple[str, ...]
    # One with no shelf is worked out whenever it is needed.
    shelf: Shelf | None = None
    # One with a description is an asset in Dagster.
    description: str = ""
    partitions: Literal["horizon", "origin"] | None = None
    # What lasts is made only when it is asked for by name. Other stages take it as it is stored.
    lasts: bool = False
    # It is large and seldom taken, so it is read from its shelf each time, and not held in memory.
    is_let_go: bool = False
    # It cannot be made before there is a selection.
    after_freeze: bool = False
