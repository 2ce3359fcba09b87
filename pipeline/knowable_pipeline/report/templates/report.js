// The report's controls.
const picker = one("#entity");
const chosenHorizon = () => Number(one("#horizon :checked").value);

// By the reader's clock, since the page may be opened long after it was written.
function showAge() {
  const daysSince = (day) => Math.floor((Date.now() - new Date(`${day}T00:00`)) / 86_400_000);
  const days = daysSince(one("#as-of").dateTime);
  const [size, unit] = days < 60 ? [1, "day"] : days < 730 ? [30.44, "month"] : [365.25, "year"];
  one("#age").textContent = ` (${new Intl.RelativeTimeFormat("en").format(-Math.floor(days / size), unit)})`;
  const overdue = one("#overdue");
  if (overdue) overdue.hidden = daysSince(overdue.dataset.due) < 0;
}

function showPast(entity) {
  const rowsAt = (horizon) => pastRows.get(entity).filter((row) => row.horizon === horizon);
  for (const part of all(".of-horizon")) {
    const horizon = Number(part.dataset.horizon);
    const chart = one(".chart", part);
    const change = (figure) => figure.data.forEach((trace) => fillTrace(trace, rowsAt(horizon)));
    part.hidden = horizon !== chosenHorizon();
    if (chart) redraw(chart, change, captionFor(entity, part.dataset.name));
  }
  if (!one("#all-forecasts").open) return;
  const columns = [{ heading: "As of", cell: (row) => row.origin }, ...FORECAST_COLUMNS];
  fillTable(one("#forecast-table"), columns, rowsAt(chosenHorizon()).filter(isForecast).reverse());
}

function showEntity() {
  const entity = picker.value;
  const isFollowed = pastRows.has(entity);
  showOutlook(entity);
  showLeagues(entity);
  one("#followed").hidden = !isFollowed;
  one("#not-followed").hidden = isFollowed;
  if (isFollowed) {
    showPast(entity);
    showReplay(entity);
  }
}

function show() {
  showRanking();
  showEntity();
}

function pick(entity) {
  choose(picker, entity);
  one("#of-entity").scrollIntoView();
  picker.focus({ preventScroll: true });
}

function unfoldAll({ target: button }) {
  button.ariaPressed = String(!isPressed(button));
  for (const details of all("#details > details")) details.open = isPressed(button);
}

function on(selector, type, listener) {
  for (const control of all(selector)) control.addEventListener(type, listener);
}

const options = [...pickable].map((entity) => new Option(nameOf(entity), entity));
picker.append(...options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true })));
picker.value = data.featured[0];
on("#entity, #horizon", "change", showEntity);
on("#all-forecasts", "toggle", showEntity);
on("#line, #origin", "input", () => showReplay(picker.value));
on("[data-steps]", "click", ({ target }) => choose(one("#origin"), one("#origin").valueAsNumber + Number(target.dataset.steps)));
on("#search", "input", showRanking);
on("#more", "click", showMore);
on("#save-alerts", "click", () => saveNewest("alerts", (row) => row.alert));
on("#save-newest", "click", () => saveNewest("newest", () => true));
on("#save-csv", "click", () => saveCsv("forecasts", data.saved, unpacked(data.rows).filter(isForecast)));
on("#unfold", "click", unfoldAll);
showAge();
