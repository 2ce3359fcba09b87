// What every page shares. Users' text goes into the page only as textContent, and into Plotly only through `escaped`.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const isKnown = (value) => value !== null && value !== undefined;

// Numbers

const formatted = (value, format) => value.toLocaleString("en-US", { signDisplay: "negative", ...format });

// One value or a range, with fewer decimals as it grows.
function amounts(...values) {
  if (!values.every(isKnown)) return "";
  const size = Math.max(...values.map(Math.abs));
  let digits = size >= 10 ? 1 : 2;
  if (size > 0 && size < 0.1) digits = Math.min(1 - Math.floor(Math.log10(size)), 12);
  if (data.is_count && size < 1) digits = 1;
  if (size >= 1000 || (data.is_count && size >= 1) || values.every(Number.isInteger)) digits = 0;
  const format = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return values.map((value) => formatted(value, format)).join(" to ");
}

// A published value, with enough digits to show its revisions.
function exactly(value) {
  if (!isKnown(value)) return "";
  return formatted(value, Math.abs(value) >= 1e5 ? { maximumFractionDigits: 1 } : { maximumSignificantDigits: 6 });
}

const percent = (share) => (isKnown(share) ? `${(100 * share).toFixed(1)}%` : "");

// The values by period, once a log's changes up to a step have been made.
function viewAt(changes, step) {
  const values = [];
  for (let k = 0; changes.step[k] <= step; k++) values[changes.place[k]] = changes.value[k];
  return values;
}

// Tables

function element(tag, className, ...contents) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...contents);
  return made;
}

// A column has a `heading`, perhaps a `className`, and a function that gives a row's `cell` as text or an element.
// One that is empty in every row is left out.
function fillTable(table, columns, rows) {
  const filled = columns
    .map((column) => ({ className: "", ...column, cells: rows.map((row) => column.cell(row) ?? "") }))
    .filter((column) => column.cells.some((cell) => cell !== ""));
  const headings = filled.map((column) => Object.assign(element("th", column.className, column.heading), { scope: "col" }));
  const cellsAt = (k) => filled.map((column, place) => element(place ? "td" : "th", column.className, column.cells[k]));
  table.tHead.replaceChildren(element("tr", "", ...headings));
  table.tBodies[0].replaceChildren(...rows.map((_, k) => element("tr", "", ...cellsAt(k))));
  labelCells(table);
}

// A stacked table repeats its headings beside the cells.
function labelCells(table) {
  const headings = all("thead th", table).map((heading) => heading.firstChild?.textContent);
  for (const cell of all("td", table)) cell.dataset.label = headings[cell.cellIndex];
}

// Controls

// The reader's choices are kept in the browser's history. A browser's own way back would restore the controls
// without telling the charts, so the templates turn that off.
function rememberChoices() {
  const controls = all("select, input");
  const key = (control) => (control.type === "radio" ? "checked" : "value");
  // A page that has been written again since may offer other choices.
  const version = one("#data").textContent.length;
  if (history.state?.version === version) {
    controls.forEach((control, k) => (control[key(control)] = history.state.choices[k]));
  }
  addEventListener("change", () => {
    const choices = controls.map((control) => control[key(control)]);
    history.replaceState({ version, choices }, "");
  });
}

// Set a control as if the reader had.
function choose(control, value) {
  control.value = value;
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
}

function followLink(event) {
  event.preventDefault();
  const target = one(event.currentTarget.hash);
  target.open = true;
  target.scrollIntoView();
  one("summary", target)?.focus({ preventScroll: true });
}

// Printing fires no resize, so the page takes the paper's width first.
function setPrinting(isPrinting, show) {
  document.body.classList.toggle("printing", isPrinting);
  show();
  drawAll();
}

// `show` makes the whole page agree with its controls.
async function start(show) {
  all("table.stacked").forEach(labelCells);
  for (const link of all("a[href^='#']")) link.onclick = followLink;
  addEventListener("beforeprint", () => setPrinting(true, show));
  addEventListener("afterprint", () => setPrinting(false, show));
  rememberChoices();
  show();
  await startCharts();
  document.body.dataset.drawn = "true";
}
