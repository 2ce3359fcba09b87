// The slider over origins, for one of the entities that the page follows.
function showReplay(entity) {
  if (!data.replay.lines.length) return;
  const { periods, titles, origins, width, ahead, lines } = data.replay;
  const step = one("#origin").valueAsNumber;
  const origin = origins[step];
  const line = lines[one("#line").selectedIndex];
  const { today, changes } = line.entities[data.featured.indexOf(entity)];
  const then = viewAt(changes, step);
  const made = pastRows.get(entity).filter((row) => row.origin === origin.name && isForecast(row));
  const places = [...periods.keys()].slice(origin.place - width + 1, origin.place + ahead + 1);

  // A quarterly series has no value in the months between, which are no gap.
  function inView(values, column) {
    const known = places.filter((place) => isKnown(values[place]));
    const due = places.filter((place) => place <= known.at(-1) && (place - known[0]) % line.spacing === 0);
    return due.map((place) => ({ period: periods[place], [column]: values[place] }));
  }

  function change(figure) {
    const known = { today: inView(today, "today"), then: inView(then, "then") };
    for (const trace of figure.data) fillTrace(trace, known[trace.meta] ?? (line.is_target ? made : []));
    const stepTitles = Object.fromEntries(places.map((place) => [periods[place], titles[place]]));
    figure.titles = line.is_target ? { ...stepTitles, ...data.titles } : stepTitles;
    const last = periods[places.at(-1)];
    figure.layout.xaxis.range = [known.today.find((row) => isKnown(row.today))?.period ?? periods[places[0]], last];
    figure.layout.yaxis.title.text = line.is_target ? escaped(data.unit) : "";
    const future = { type: "rect", x0: origin.name, x1: last, yref: "paper", y0: 0, y1: 1, layer: "below" };
    const shaded = { fillcolor: "#f1f3f5", line: { width: 0 }, name: "Still to come", showlegend: true };
    figure.layout.shapes = [{ ...future, ...shaded }];
  }

  redraw(one("#chart-replay .chart"), change, captionFor(entity, `${line.name}, as known on ${origin.day} and now`));
  one("#known-on").textContent = origin.day;
  one("#origin").ariaValueText = origin.day;
  fillTable(one("#replay-table"), FORECAST_COLUMNS, made);
  one("#none-made").hidden = made.length > 0;
  one("#rebased").hidden = !liesApart(places.map((place) => today[place] / then[place]));
}

// Revisions go both ways and are small. A new base year moves many values all to one side.
function liesApart(ratios, leastCount = 8, leastGap = 0.05) {
  const gaps = ratios.filter((ratio) => ratio > 0 && isFinite(ratio)).map((ratio) => ratio - 1);
  return gaps.length >= leastCount && (Math.min(...gaps) > leastGap || Math.max(...gaps) < -leastGap);
}
