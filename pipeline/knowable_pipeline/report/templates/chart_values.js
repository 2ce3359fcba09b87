// A chart's values as text, for the pointer and for the table under it.
const unescaped = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

// For a chart by period: each period's title, and the text of each line or range that has a value in it.
function valuesByPeriod({ data: traces, layout, titles = data.titles }) {
  const isShare = layout.yaxis.tickformat?.endsWith("%");
  const periods = new Map();
  for (const [place, trace] of traces.entries()) {
    if (trace.hoverinfo === "skip") continue;
    const isUpperBound = trace.fill === "tonexty";
    if (trace.legendgroup && !isUpperBound) continue;
    trace.x.forEach((x, k) => {
      if (!periods.has(x)) periods.set(x, { x, title: capital(titles[x] ?? x), texts: new Map() });
      if (!isKnown(trace.y[k]) || trace.is_start?.[k]) return;
      let text = (isShare ? percent : trace.exact ? exactly : amounts)(trace.y[k]);
      if (isUpperBound) text = amounts(traces[place - 1].y[k], trace.y[k]);
      if (trace.type === "bar") text = "yes";
      if (trace.captions?.[k]) text += `, ${trace.captions[k]}`;
      periods.get(x).texts.set(trace, text);
    });
  }
  return [...periods.values()].sort((a, b) => a.x.localeCompare(b.x));
}

// One unseen point in each period carries all its values. Plotly's own hover would borrow from other periods.
function hoverTrace(figure) {
  const periods = valuesByPeriod(figure);
  const lines = ({ texts }) => [...texts].map(([trace, text]) => `${trace.name}: <b>${escaped(text)}</b>`);
  const text = periods.map((period) => {
    const values = period.texts.size ? lines(period) : ["No value"];
    return [`<b>${escaped(period.title)}</b>`, ...values].join("<br>");
  });
  const x = periods.map((period) => period.x);
  const unseen = { mode: "markers", marker: { opacity: 0, size: 0 }, showlegend: false, yaxis: "y2" };
  return { ...unseen, x, y: x.map(() => 0.7), text, hovertemplate: "%{text}<extra></extra>" };
}

// Return the columns and the rows of a table of any chart's values.
function valuesTable(figure) {
  const { data: traces, layout } = figure;
  if (layout.meta?.by_period) {
    const columns = traces.map((trace) => ({ heading: unescaped(trace.name), cell: (row) => row.texts.get(trace) }));
    return [[{ heading: "Period", cell: (row) => row.title }, ...columns], valuesByPeriod(figure).reverse()];
  }
  const columnOf = (key, axis, absent) => ({
    heading: unescaped(axis.title?.text || absent),
    cell: (point) => point.names?.[key] ?? axisText(axis, point[key]),
  });
  const columns = [
    { heading: "Of", cell: (point) => point.line },
    columnOf("x", layout.xaxis, "Period"),
    columnOf("y", layout.yaxis, "Value"),
    { heading: "Value", cell: (point) => exactly(point.z) },
  ];
  return [columns, traces.filter((trace) => trace.hoverinfo !== "skip").flatMap(pointsOf)];
}

function pointsOf(trace) {
  if (trace.z) return trace.z.flatMap((row, y) => row.map((z, x) => ({ x, y, z })));
  const fullName = (texts, k) => texts && unescaped(texts[k]);
  return trace.x.map((x, k) => ({
    line: unescaped(trace.name),
    x,
    y: trace.y[k],
    names: { x: fullName(trace.text, k), y: fullName(trace.hovertext, k) },
  }));
}

function axisText(axis, value) {
  if (typeof value === "string") return value;
  const tick = axis.ticktext?.[axis.tickvals.indexOf(value)];
  if (tick) return unescaped(tick);
  return (axis.tickformat?.endsWith("%") ? percent : exactly)(value);
}
