// The table of forecasts that the page carries, as rows, as cells and as a csv.
function unpacked(columns) {
  const entries = Object.entries(columns);
  const rowAt = (k) => entries.map(([name, { values, places }]) => [name, values[places ? places[k] : k]]);
  return columns.origin.places.map((_, k) => Object.fromEntries(rowAt(k)));
}

const forecasts = unpacked(data.rows);

// `forecastText` and `outcomeText` come from wording.js, which each kind of target has.
function forecastCells(row) {
  const forecast = element("span", "", element("b", "", forecastText(row[data.point])));
  if (row.alert) forecast.prepend(element("span", "badge", "Alert"), " ");
  if (data.range) {
    forecast.append(" ", element("span", "quiet bounds", amounts(...data.range.map((bound) => row[bound]))));
  }
  const caveat = row.note && element("span", "caveat", row.note);
  const outcome = row.outcome === null ? "not settled" : outcomeText(row.outcome);
  return [row.about, forecast, forecastText(row.baseline), outcome, row.made, caveat];
}

// A spreadsheet would run text that starts like a formula, so an apostrophe goes before it.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^([\t\r]|\s*([=@]|[+-](?![\d.]*$)))/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv() {
  const names = new Map(data.entities.map(({ id, name }) => [id, name]));
  const entityColumns = data.is_panel ? ["entity", "name"] : [];
  const columns = data.saved.flatMap((name) => (name === "entity" ? entityColumns : name));
  const cells = (row) => columns.map((column) => (column === "name" ? names.get(row.entity) : row[column]));
  const lines = [columns, ...forecasts.map(cells)].map((line) => `${line.map(csvCell).join(",")}\n`);
  // The byte order mark tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${data.name}-forecasts.csv` }).click();
}

// A trace's `meta` names the column that it draws.
function fillTrace(trace, rows) {
  trace.x = rows.map((row) => row.period);
  trace.y = rows.map((row) => row[trace.meta]);
  if (trace.customdata) trace.customdata = rows.map((row) => plain(row.caption));
}
