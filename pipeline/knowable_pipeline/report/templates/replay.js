// The slider over origins, for the entity at this place in the ranking.
function showReplay(place) {
  if (!data.replay.lines.length) return;
  const { periods, origins, width, ahead, lines } = data.replay;
  const step = one("#origin").valueAsNumber;
  const origin = origins[step];
  const entity = data.entities[place];
  const line = lines[one("#line").selectedIndex];
  const { today, changes } = line.entities[place];
  const made = forecasts.filter((row) => row.entity === entity.id && row.origin === origin.name);
  const first = origin.place - width + 1;
  const last = origin.place + ahead;

  // Periods with no value are left out, so that a quarterly series is still a line.
  function inView(values, column) {
    const rows = periods.map((period, k) => ({ period, [column]: values[k] ?? null }));
    return rows.slice(first, last + 1).filter((row) => row[column] !== null);
  }

  function change({ data: traces, layout }) {
    const known = { today: inView(today, "today"), then: inView(viewAt(changes, step), "then") };
    for (const trace of traces) fillTrace(trace, known[trace.meta] ?? (line.is_target ? made : []));
    layout.xaxis.range = [known.today[0]?.period ?? periods[first], periods[last]];
    layout.yaxis.title.text = line.is_target ? plain(data.unit) : "";
    const future = { type: "rect", x0: origin.name, x1: periods[last], yref: "paper", y0: 0, y1: 1, layer: "below" };
    layout.shapes = [{ ...future, fillcolor: "#f1f3f5", line: { width: 0 }, name: "Still to come", showlegend: true }];
  }

  const subject = data.is_panel ? `${entity.name}: ${line.name}` : line.name;
  redraw(one("#chart-replay .chart"), change, `${subject}, as known on ${origin.day} and now`);
  one("#known-on").textContent = origin.day;
  one("#origin").ariaValueText = origin.day;
  fillTable(one("#replay-table"), made.length ? made.map(forecastCells) : [["No forecast was made."]]);
}
