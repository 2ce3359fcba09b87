// What every page shares. Users' text goes into the page only as textContent, and into Plotly only through `plain`.
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// One value or a range, with fewer decimals as it grows. `_amounts` in rendering.py does the same.
function amounts(...values) {
  if (values.includes(null)) return "–";
  const size = Math.max(...values.map(Math.abs));
  let digits = size >= 1000 ? 0 : size >= 10 ? 1 : 2;
  if (size > 0 && size < 0.1) digits = Math.min(1 - Math.floor(Math.log10(size)), 12);
  const format = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return values.map((value) => value.toLocaleString("en-US", format)).join(" to ");
}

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

// Each row is a list of cells, and each cell is text or an element.
function fillTable(table, rows) {
  const cell = (contents, place) => element(place ? "td" : "th", "", contents);
  table.tBodies[0].replaceChildren(...rows.map((row) => element("tr", "", ...row.map(cell))));
  labelCells(table);
}

// A stacked table repeats its headings beside the cells.
function labelCells(table) {
  const headings = all("thead th", table).map((heading) => heading.textContent);
  for (const cell of all("td", table)) cell.dataset.label = headings[cell.cellIndex];
}

// Charts

const figures = new Map(all(".chart").map((chart) => [chart, JSON.parse(chart.dataset.figure)]));

// A chart is drawn only once it is unfolded, so the page opens quickly.
function draw(chart) {
  if (!chart.checkVisibility() || chart.closest("details:not([open])")) return;
  const figure = structuredClone(figures.get(chart));
  for (const trace of figure.data.filter((trace) => trace.meta)) trace.visible = trace.y.some((y) => y !== null);
  const layout = {
    ...figure.layout,
    title: undefined,
    margin: { ...figure.layout.margin, t: 10 },
    width: chart.clientWidth,
    // On a phone, a drag should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  return Plotly.react(chart, figure.data, layout, { displayModeBar: false });
}

const drawAll = () => Promise.all([...figures.keys()].map(draw));

// `change` edits the chart's figure.
function redraw(chart, change, caption) {
  change(figures.get(chart));
  if (caption) {
    one("figcaption span", chart.parentElement).textContent = caption;
    chart.ariaLabel = caption;
  }
  if (document.body.dataset.drawn) draw(chart);
}

function saveChart(figure) {
  const chart = one(".chart", figure);
  const title = { ...figures.get(chart).layout.title, text: plain(chart.ariaLabel) };
  const layout = { ...chart.layout, title, margin: { ...chart.layout.margin, t: 44 } };
  const size = { width: 1000, height: layout.height + 60, scale: 2 };
  Plotly.downloadImage({ data: chart.data, layout }, { format: "png", filename: figure.id, ...size });
}

// Paper gets every horizon and all the details, but a table of every value only if the reader has opened it.
// Printing fires no resize, so the page takes the paper's width first.
function preparePrinting() {
  let unfolded = [];
  addEventListener("beforeprint", () => {
    unfolded = all("details:not([open], [id^=all-])");
    for (const details of unfolded) details.open = true;
    document.body.classList.add("printing");
    drawAll();
  });
  addEventListener("afterprint", () => {
    for (const details of unfolded) details.open = false;
    document.body.classList.remove("printing");
  });
}

async function start() {
  all("table.stacked").forEach(labelCells);
  for (const figure of all("figure")) one(".save", figure).onclick = () => saveChart(figure);
  for (const link of all("a[href^='#']")) link.onclick = () => (one(link.hash).open = true);
  for (const details of all("details")) details.addEventListener("toggle", () => all(".chart", details).forEach(draw));
  preparePrinting();
  await drawAll();
  const resized = new ResizeObserver((entries) => {
    for (const { target } of entries) if (target.layout?.width !== target.clientWidth) draw(target);
  });
  for (const chart of figures.keys()) resized.observe(chart);
  document.body.dataset.drawn = "true";
}
