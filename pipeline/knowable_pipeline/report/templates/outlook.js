// One entity's newest forecasts, and the history that runs into them.
const histories = new Map(data.history.entities.map((entity, k) => [entity, data.history.values[k]]));

// The fan opens from the last value before the forecasts. `_from_last_known` in outlook.py does the same.
function fillFan(trace, past, rows) {
  const start = past.filter((row) => row.period < rows[0]?.period && isKnown(row.history)).slice(-1);
  fillTrace(trace, [...start.map((row) => ({ period: row.period, [trace.meta]: row.history })), ...rows]);
  trace.is_start = start.map(() => true);
  if (!rows.some((row) => isKnown(row[trace.meta]))) trace.y = [];
}

function showOutlook(entity) {
  if (!one("#outlook")) return;
  const rows = newestRows.get(entity) ?? [];
  // Several horizons may fall in one longer period.
  const isPeriodRepeated = new Set(rows.map((row) => row.title)).size < rows.length;
  const horizon = { heading: "Horizon", cell: (row) => (isPeriodRepeated ? `${row.horizon}` : "") };
  fillTable(one("#outlook-table"), FORECAST_COLUMNS.toSpliced(1, 0, horizon), rows);
  one("#no-outlook").hidden = rows.length > 0;
  const chart = one("#chart-outlook .chart");
  if (!chart) return;
  chart.parentElement.hidden = !rows.length;
  const past = (histories.get(entity) ?? []).map((history, k) => ({ period: data.history.periods[k], history }));

  function change(figure) {
    for (const trace of figure.data) {
      if (trace.starts_from_history) fillFan(trace, past, rows);
      else fillTrace(trace, trace.meta === "history" ? past : rows);
    }
  }

  redraw(chart, change, captionFor(entity, "The outlook"));
}
