"""Choose the forecasts that `study.plot` draws."""

from matplotlib.figure import Figure

from knowable_pipeline.backtest.selection import selected_rows
from knowable_pipeline.report.plots import errors_figure
from knowable_pipeline.results import tables
from knowable_pipeline.stages.previews import validate_draft
from knowable_pipeline.stages.workspace import Workspace
from knowable_vintages.errors import InputError


def plot_forecasts(workspace: Workspace, entity: str | None, horizon: int | None) -> Figure:
    """Draw the selection's forecasts or, before the freeze, the best candidate's in the folds.

    By default they are those of the first horizon, for the entity with the largest outcomes.
    """
    results = workspace.results()
    horizons = results.study.target.horizons
    if horizon not in (None, *horizons):
        raise InputError(f"There is no horizon {horizon}. There are: {', '.join(map(str, horizons))}.")
    horizon = horizons[0] if horizon is None else horizon
    if results.selection:
        results.require_audit()
        rows = tables.forecasts(results, results.selection)
    else:
        best = selected_rows(validate_draft(workspace).predictions, results.kind)
        rows = tables.validation_table(best, results.study, results.archive)
    rows = rows[rows["horizon"] == horizon]
    if rows.empty:
        raise InputError("There is no forecast to draw yet. Make one with `knowable run`.")
    if entity is None:
        entity = str(rows["outcome"].astype(float).abs().groupby(rows["entity"]).sum().idxmax())
    rows = tables.filter_entity(rows, "of forecasts", str(entity)).sort_values("origin")
    when = "from the freeze on" if results.selection else "in the folds"
    title = f"{rows['candidate'].iloc[0]} at horizon {horizon}, {when}"
    return errors_figure(rows, results.kind, f"{entity}: {title}" if entity else title)
