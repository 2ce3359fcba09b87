// The forecasts that the page carries: as rows, as the columns of a table, as a chart's lines and as a csv.
function unpacked(columns) {
  const entries = Object.entries(columns);
  const rowAt = (k) => entries.map(([name, { values, places }]) => [name, values[places ? places[k] : k]]);
  return columns.origin.places.map((_, k) => Object.fromEntries(rowAt(k)));
}

// Past forecasts have an empty row wherever an origin was skipped, which breaks their lines.
const pastRows = Map.groupBy(unpacked(data.rows), (row) => row.entity);
const newestRows = Map.groupBy(unpacked(data.newest), (row) => row.entity);
const isForecast = (row) => isKnown(row[data.point]);

const entityNames = new Map(Object.entries(data.names));
const nameOf = (entity) => entityNames.get(entity) ?? entity;
const captionFor = (entity, text) => (data.is_panel ? `${nameOf(entity)}: ${text}` : text);

// `forecastText` and `outcomeText` come from wording.js, which each kind of target has.
function forecastCell(row) {
  const number = element("b", "", forecastText(row[data.point]));
  Object.assign(number.dataset, { forecast: row.horizon, entity: row.entity });
  return element("span", "", number, ...(row.alert ? [" ", element("span", "badge", "Alert")] : []));
}

const rangeText = (row, bounds) => amounts(...bounds.map((bound) => row[bound]));
const errorText = (row) => (isKnown(row.typical_error) ? `± ${amounts(row.typical_error)}` : "");
// A few quantiles cannot tell a chance exactly, least of all near certainty.
function chanceText(chance) {
  if (!isKnown(chance) || !Object.keys(data.ranges).length) return "";
  if (chance > 0.99) return "over 99%";
  return chance < 0.01 ? "under 1%" : `${Math.round(100 * chance)}%`;
}

const caveat = (row) => row.note && element("span", "caveat", row.note);

const FORECAST_COLUMNS = [
  { heading: "For", cell: (row) => capital(row.title), className: "words" },
  { heading: "Forecast", cell: forecastCell },
  ...Object.entries(data.ranges).map(([heading, bounds]) => ({ heading, cell: (row) => rangeText(row, bounds) })),
  { heading: "Typical error", cell: errorText },
  { heading: `Chance ${data.crossing}`, cell: (row) => chanceText(row.chance) },
  { heading: "Baseline", cell: (row) => forecastText(row.baseline) },
  ...Object.entries(data.benchmarks).map(([heading, name]) => ({ heading, cell: (row) => forecastText(row[name]) })),
  { heading: "Outcome", cell: (row) => (isKnown(row.outcome) ? outcomeText(row.outcome) : "") },
  { heading: "Made", cell: (row) => (row.made === "live" ? "live" : "") },
  { heading: "Caveats", cell: caveat, className: "words" },
];

// A trace's `meta` names the column that it draws.
function fillTrace(trace, rows) {
  trace.x = rows.map((row) => row.period);
  trace.y = rows.map((row) => row[trace.meta] ?? null);
  if (trace.captions) trace.captions = rows.map((row) => row.caption);
}

// A spreadsheet would run text that starts like a formula, so an apostrophe goes before it.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^([\t\r]|\s*([=@]|[+-](?![\d.]*$)))/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv(name, columns, rows) {
  const entityColumns = data.is_panel ? ["entity", "name"] : [];
  const headings = columns.flatMap((column) => (column === "entity" ? entityColumns : column));
  const cells = (row) => headings.map((column) => (column === "name" ? nameOf(row.entity) : row[column]));
  const lines = [headings, ...rows.map(cells)].map((line) => `${line.map(csvCell).join(",")}\n`);
  // The byte order mark tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${data.name}-${name}.csv` }).click();
}
