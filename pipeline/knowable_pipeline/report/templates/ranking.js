// The list of every entity's newest forecasts, in rank order, and the search through it.
const ROWS_AT_FIRST = 10;
const ROWS_ADDED = 100;
const ROWS_PRINTED = 200;
const ranking = [...new Set([...newestRows.keys(), ...data.featured])].map((entity, k) => ({ entity, rank: k + 1 }));
// These have charts of their own.
const pickable = new Set([...data.featured, ...histories.keys()]);
let rowsShown = ROWS_AT_FIRST;

// Case and accents do not count, and an entity that is named exactly comes first.
function matchesOf(query) {
  const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
  const wanted = folded(query);
  if (!wanted) return ranking;
  const textsOf = (item) => (item.texts ??= [item.entity, nameOf(item.entity)].map(folded));
  const found = ranking.filter((item) => textsOf(item).some((text) => text.includes(wanted)));
  return found.sort((a, b) => b.texts.includes(wanted) - a.texts.includes(wanted));
}

function entityCell({ entity, rank }) {
  let name = nameOf(entity);
  if (pickable.has(entity)) {
    name = Object.assign(element("button", "link", name), { type: "button", onclick: () => pick(entity) });
  }
  return element("span", "", element("span", "rank", formatted(rank)), name);
}

function newestCell(entity, horizon) {
  const row = newestRows.get(entity)?.find((row) => row.horizon === horizon);
  if (!row) return element("span", "quiet", "none");
  const [widest] = Object.values(data.ranges);
  const spread = widest ? rangeText(row, widest) : errorText(row);
  return element("span", "", forecastCell(row), spread && element("span", "quiet bounds", spread), caveat(row));
}

function horizonColumn([horizon, title]) {
  const anyRow = ranking.map(({ entity }) => newestRows.get(entity)?.find((row) => row.horizon === horizon)).find(Boolean);
  const heading = element("span", "", title, element("span", "quiet about", capital(anyRow.title)));
  return { heading, cell: ({ entity }) => newestCell(entity, horizon) };
}

const RANKING_COLUMNS = [{ heading: capital(data.nouns[0]), cell: entityCell }, ...data.ranked_horizons.map(horizonColumn)];

function showRanking() {
  if (!data.is_panel) return;
  const query = one("#search").value;
  const found = matchesOf(query);
  const isPrinting = document.body.classList.contains("printing");
  const shown = found.slice(0, isPrinting ? Math.max(rowsShown, ROWS_PRINTED) : rowsShown);
  fillTable(one("#ranking"), RANKING_COLUMNS, shown);
  one("#more").hidden = shown.length === found.length;
  const part = shown.length < found.length ? `The first ${formatted(shown.length)} of ` : "";
  const matching = query.trim() ? ` for “${query.trim()}”` : "";
  const noun = data.nouns[found.length === 1 ? 0 : 1];
  one("#found").textContent = `${part}${found.length ? formatted(found.length) : "No"} ${noun}${matching}.`;
}

function showMore() {
  rowsShown += ROWS_ADDED;
  showRanking();
  if (one("#more").hidden) one("#ranking").parentElement.focus({ preventScroll: true });
}

function saveNewest(name, isWanted) {
  const rows = ranking.flatMap(({ entity, rank }) => (newestRows.get(entity) ?? []).map((row) => ({ ...row, rank })));
  const columns = [...data.saved, "typical_error"].filter((column) => column in data.newest);
  saveCsv(name, ["rank", ...columns], rows.filter(isWanted));
}
