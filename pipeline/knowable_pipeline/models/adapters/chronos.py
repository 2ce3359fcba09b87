"""Run Amazon's pretrained Chronos models."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from typing_extensions import override

from knowable_pipeline.models.adapters.base import Adapter, EntitySeries, check_count, describe_error
from knowable_pipeline.study.pretrained import NEEDS_EXTRA, WEIGHT_FILES
from knowable_vintages.errors import InputError


class Chronos(Adapter):
    """A pretrained Chronos-2 or Chronos-Bolt model, which forecasts on the CPU with no fitting.

    `name` is a model on the Hugging Face hub, at `revision`, or a folder. `context_length` keeps only the latest
    values. Chronos-2 also reads the extra series. The value is the median, and quantiles beyond the model's outermost
    are extended as a normal distribution's would be.
    """

    uses_covariates = True

    def __init__(
        self, name: str, revision: str | None = None, context_length: int | None = None, batch_size: int = 64
    ) -> None:
        if context_length is not None:
            check_count("Chronos", "context_length", context_length)
        check_count("Chronos", "batch_size", batch_size)
        self.name = name
        self.revision = revision
        self.context_length = context_length
        self.batch_size = batch_size

    @override
    def forecast_all(self, all_series: Sequence[EntitySeries], levels: Sequence[float]) -> list[np.ndarray | Exception]:
        pipeline = self._pipeline()
        weights = _interpolation_weights(pipeline.quantiles, [0.5, *levels])
        paths = {}
        with _one_thread():
            for places in self._batches(pipeline, all_series):
                batch = [all_series[place] for place in places]
                for place, quantiles in zip(places, self._predict(pipeline, batch), strict=True):
                    # The model's own quantiles can cross.
                    paths[place] = np.sort(quantiles.T[: all_series[place].steps].astype(float)) @ weights
        return [paths[place] for place in range(len(all_series))]

    def _pipeline(self) -> Any:
        """Return the loaded model."""
        try:
            from chronos import BaseChronosPipeline  # noqa: F401
        except ImportError:
            raise InputError(NEEDS_EXTRA) from None
        try:
            is_folder = Path(self.name).is_absolute() or (self.revision is None and Path(self.name).is_dir())
            folder = Path(self.name).resolve() if is_folder else _download(self.name, self.revision)
            return _load(folder, tuple((folder / file).stat().st_ctime_ns for file in WEIGHT_FILES))
        except Exception as error:
            raise InputError(
                f"cannot load the weights of {self.name} ({describe_error(error)}). Name a Chronos-2 or Chronos-Bolt "
                f"model on the hub, such as amazon/chronos-2, or a folder with its {' and '.join(WEIGHT_FILES)}."
            ) from None

    def _batches(self, pipeline: Any, all_series: Sequence[EntitySeries]) -> Iterator[list[int]]:
        """Yield the places of the series to forecast together, which are of like lengths so that little is padding."""
        # Steps come in blocks, and later blocks change the first. So a late series must not add any to the others.
        block = pipeline.model_output_patch_size if _is_chronos_2(pipeline) else pipeline.model_prediction_length
        by_blocks = defaultdict(list)
        for place in sorted(range(len(all_series)), key=lambda place: len(all_series[place].values)):
            by_blocks[math.ceil(all_series[place].steps / block)].append(place)
        for places in by_blocks.values():
            for first in range(0, len(places), self.batch_size):
                yield places[first : first + self.batch_size]

    def _predict(self, pipeline: Any, batch: Sequence[EntitySeries]) -> list[np.ndarray]:
        """Return each series' forecast, by the model's own level and by step."""
        import torch

        steps = max(series.steps for series in batch)
        length = self.context_length or pipeline.model_context_length
        if _is_chronos_2(pipeline):
            inputs = [_with_covariates(series, length, steps) for series in batch]
            return [quantiles[0].numpy() for quantiles in pipeline.predict(inputs, steps)]
        if batch[0].covariates.size:
            raise InputError("Chronos-Bolt forecasts from the target's history alone, so take `series` out.")
        contexts = [torch.tensor(series.values[-length:], dtype=torch.float32) for series in batch]
        return list(pipeline.predict(contexts, steps).numpy())


def _is_chronos_2(pipeline: Any) -> bool:
    return type(pipeline).__name__ == "Chronos2Pipeline"


def _with_covariates(series: EntitySeries, length: int, steps: int) -> dict[str, Any]:
    """Return one input of Chronos-2. The extra series' values after the target's last are given as their future."""
    past = series.covariates[: len(series.values)][-length:]
    later = np.full((steps, past.shape[1]), np.nan)
    later[: series.steps] = series.covariates[len(series.values) :]
    # With no past, the model could not tell the scale of the later values.
    later[:, np.isnan(past).all(axis=0)] = np.nan
    return {
        "target": series.values[-length:],
        "past_covariates": {str(number): column for number, column in enumerate(past.T)},
        "future_covariates": {str(number): column for number, column in enumerate(later.T)},
    }


def _interpolation_weights(own: Sequence[float], wanted: Sequence[float]) -> np.ndarray:
    """Return the matrix that turns quantiles at the model's own levels into those at the wanted ones.

    Beyond its outermost level the library repeats that quantile, which would pass an 80% range off as a 95% one.
    Here its distance from the median grows as a normal distribution's would.
    """
    normal = NormalDist()
    weights = np.array([np.interp(wanted, own, unit) for unit in np.eye(len(own))])
    for column, level in enumerate(wanted):
        outermost = min(max(level, own[0]), own[-1])
        if level != outermost:
            stretch = normal.inv_cdf(level) / normal.inv_cdf(outermost)
            weights[own.index(outermost), column] = stretch
            weights[own.index(0.5), column] = 1 - stretch
    return weights


@cache
def _download(name: str, revision: str | None) -> Path:
    """Return a hub model's folder in the local cache. A commit that is already there needs no connection."""
    from huggingface_hub import hf_hub_download

    with _quiet():
        for file in WEIGHT_FILES:
            folder = Path(hf_hub_download(name, file, revision=revision)).parent
            revision = folder.name
    return folder


@cache
def _load(folder: Path, changed: tuple[int, ...]) -> Any:
    """Load a model, once in a process unless its files change."""
    import torch
    from chronos import BaseChronosPipeline, Chronos2Pipeline, ChronosBoltPipeline

    with _quiet(), _one_thread():
        pipeline = BaseChronosPipeline.from_pretrained(str(folder), dtype=torch.float32)
    if not isinstance(pipeline, Chronos2Pipeline | ChronosBoltPipeline):
        raise TypeError(f"it is a {type(pipeline).__name__}")
    return pipeline


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread, since its sums depend on their number."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the progress bars and notices of the Hugging Face libraries."""
    from transformers.utils import logging as transformers_logging

    had_bars = transformers_logging.is_progress_bar_enabled()
    disabled = logging.root.manager.disable
    transformers_logging.disable_progress_bar()  # the hub's too
    logging.disable(max(disabled, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(disabled)
        if had_bars:
            transformers_logging.enable_progress_bar()
