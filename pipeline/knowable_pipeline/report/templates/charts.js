// Draw the charts, and work the buttons over each.
const figures = new Map(all(".chart").map((chart) => [chart, JSON.parse(chart.dataset.figure)]));
const isPressed = (button) => button.ariaPressed === "true";

// Plotly fills a range right across its gaps, so each unbroken stretch becomes a shape of its own.
function bandTrace(low, high) {
  const points = [];
  let stretch = [];
  for (let k = 0; k <= high.x.length; k++) {
    if (isKnown(high.y[k])) {
      stretch.push(k);
    } else if (stretch.length) {
      const edge = (trace) => stretch.map((place) => [trace.x[place], trace.y[place]]);
      points.push(...edge(low), ...edge(high).reverse(), [null, null]);
      stretch = [];
    }
  }
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return { ...high, x, y, meta: undefined, fill: "toself", line: { width: 0.5, color: high.fillcolor } };
}

// A line alone would not show a value that has a gap on both sides.
function markLonePoints(trace) {
  const isAlone = trace.y.map((y, k) => isKnown(y) && !isKnown(trace.y[k - 1]) && !isKnown(trace.y[k + 1]));
  if (trace.mode !== "lines" || !trace.line.width || !isAlone.includes(true)) return trace;
  return { ...trace, mode: "lines+markers", marker: { ...trace.marker, size: isAlone.map((alone) => 5 * alone) } };
}

function tracesByPeriod(figure) {
  const traces = figure.data.map((trace) => ({ ...trace, hoverinfo: "skip", visible: trace.y.some(isKnown) }));
  const bands = traces.flatMap((trace, k) => (trace.fill ? [bandTrace(traces[k - 1], trace)] : []));
  const lines = traces.map((trace) => (trace.fill ? { ...trace, fill: "none", showlegend: false } : trace));
  return [...bands, ...lines.map(markLonePoints), hoverTrace(figure)];
}

// Return the range of the usual values if a few extremes would squeeze them into a third of the chart, or else null.
// The forecasts that a chart is about always stay in view.
function usualRange({ data: traces, layout }) {
  if (layout.yaxis.range) return null;
  const values = traces.flatMap((trace) => trace.y).filter(isKnown).sort((a, b) => a - b);
  const [low, high] = [0.1, 0.9].map((share) => values[Math.floor(share * values.length)]);
  const reach = 1.5 * (high - low);
  const inliers = values.filter((value) => low - reach <= value && value <= high + reach);
  const subject = traces.filter((trace) => trace.stays_in_view).flatMap((trace) => trace.y).filter(isKnown);
  const [least, most] = [Math.min(inliers[0], ...subject), Math.max(inliers.at(-1), ...subject)];
  if (!reach || 3 * (most - least) > values.at(-1) - values[0]) return null;
  const margin = 0.08 * (most - least);
  return [least - margin, most + margin];
}

function layoutByPeriod(figure, extremesButton) {
  const range = usualRange(figure);
  extremesButton.hidden = !range;
  const spike = { showspikes: true, spikemode: "across", spikethickness: 1, spikecolor: "#7a8591", spikedash: "solid" };
  return {
    hovermode: "x",
    hoverdistance: -1,
    hoverlabel: { bgcolor: "#fff", bordercolor: "#7a8591", font: { color: "#1c2733" }, align: "left" },
    xaxis: { ...figure.layout.xaxis, ...spike },
    yaxis: { ...figure.layout.yaxis, ...(range && !isPressed(extremesButton) ? { range } : {}) },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
}

// A chart is drawn only once it is unfolded, so the page opens quickly.
function draw(chart) {
  if (!chart.checkVisibility() || chart.closest("details:not([open])")) return;
  const frame = chart.closest("figure");
  const figure = structuredClone(figures.get(chart));
  const isByPeriod = figure.layout.meta?.by_period;
  const layout = {
    ...figure.layout,
    ...(isByPeriod ? layoutByPeriod(figure, one(".extremes", frame)) : {}),
    title: undefined,
    margin: { ...figure.layout.margin, t: 10 },
    width: chart.clientWidth,
    // On a phone, a drag should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  one(".cut-note", frame).hidden = one(".extremes", frame).hidden || isPressed(one(".extremes", frame));
  one(".scroll", frame).hidden = !isPressed(one(".values", frame));
  if (isPressed(one(".values", frame))) fillTable(one("table", frame), ...valuesTable(figure));
  return Plotly.react(chart, isByPeriod ? tracesByPeriod(figure) : figure.data, layout, { displayModeBar: false });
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

function saveChart(chart) {
  const title = { ...figures.get(chart).layout.title, text: escaped(chart.ariaLabel) };
  const layout = { ...chart.layout, title, margin: { ...chart.layout.margin, t: 44 } };
  const size = { width: 1000, height: layout.height + 60, scale: 2 };
  Plotly.downloadImage({ data: chart.data, layout }, { format: "png", filename: chart.parentElement.id, ...size });
}

async function startCharts() {
  for (const chart of figures.keys()) {
    one(".save", chart.parentElement).onclick = () => saveChart(chart);
    for (const button of all("[aria-pressed]", chart.parentElement)) {
      button.onclick = () => {
        button.ariaPressed = String(!isPressed(button));
        draw(chart);
      };
    }
  }
  for (const details of all("details")) details.addEventListener("toggle", () => all(".chart", details).forEach(draw));
  await drawAll();
  const resized = new ResizeObserver((entries) => {
    for (const { target } of entries) if (target.layout?.width !== target.clientWidth) draw(target);
  });
  for (const chart of figures.keys()) resized.observe(chart);
}
