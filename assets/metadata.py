"""Tables and warnings in the form that the UI shows."""

import json

import dagster as dg
import pandas as pd

PREVIEW_ROWS = 12


def table(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> dg.MetadataValue:
    """The last rows. As a table, unlike Markdown, a user's names stay text."""
    records = json.loads(frame.tail(rows).to_json(orient="records", date_format="iso", double_precision=6))
    schema = dg.TableSchema([dg.TableColumn(str(name), str(kind)) for name, kind in frame.dtypes.items()])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], schema)


def preview(frame: pd.DataFrame, rows: int = PREVIEW_ROWS) -> dict:
    return {"dagster/row_count": len(frame), "preview": table(frame, rows)}


def no_rows(why: str) -> dict:
    return {"dagster/row_count": 0, "no rows because": why}


def warning(key: dg.AssetKey, check: str, problem: str | None) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        asset_key=key, check_name=check, passed=not problem, description=problem, severity=severity
    )
