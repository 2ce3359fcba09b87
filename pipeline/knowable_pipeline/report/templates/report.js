// The report's controls.
const picker = one("#entity");

// By the reader's clock, since the page may be opened long after it was written.
function showAge() {
  const daysSince = (day) => Math.floor((Date.now() - new Date(`${day}T00:00`)) / 86_400_000);
  const days = daysSince(one("#as-of").dateTime);
  const [size, unit] = days < 60 ? [1, "day"] : days < 730 ? [30.44, "month"] : [365.25, "year"];
  one("#age").textContent = ` (${new Intl.RelativeTimeFormat("en").format(-Math.floor(days / size), unit)})`;
  const overdue = one("#overdue");
  if (overdue) overdue.hidden = daysSince(overdue.dataset.due) < 0;
}

function ownForecasts(horizon) {
  return forecasts.filter((row) => row.entity === data.entities[picker.value].id && row.horizon === Number(horizon));
}

function showHorizon() {
  const horizon = one("#horizon :checked").value;
  for (const part of all(".of-horizon")) part.hidden = part.dataset.horizon !== horizon;
  showTable();
}

function showTable() {
  if (!one("#all-forecasts").open) return;
  const rows = ownForecasts(one("#horizon :checked").value).reverse();
  fillTable(one("#forecast-table"), rows.map((row) => [row.origin, ...forecastCells(row)]));
}

function showEntity() {
  for (const chart of all(".of-horizon .chart")) {
    const { horizon, name } = chart.closest(".of-horizon").dataset;
    const rows = ownForecasts(horizon);
    const change = (figure) => figure.data.forEach((trace) => fillTrace(trace, rows));
    redraw(chart, change, `${data.entities[picker.value].name}: ${name}`);
  }
  showTable();
  showReplay(picker.value);
}

function pick(place) {
  picker.value = place;
  showEntity();
  picker.focus({ preventScroll: true });
  one("#path").scrollIntoView();
}

function showFurther({ target: button }) {
  const opens = button.ariaExpanded === "false";
  for (const row of all("#ranking .further")) row.hidden = !opens;
  button.ariaExpanded = String(opens);
  button.textContent = opens ? "Show fewer" : `Show ${all("#ranking .further").length} more`;
}

const options = data.entities.map(({ name }, place) => new Option(name, place, false, place === 0));
picker.append(...options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true })));
picker.value = 0;
picker.onchange = showEntity;
for (const button of all("#ranking button")) button.onclick = () => pick(button.value);
for (const control of all("#line, #origin")) control.oninput = () => showReplay(picker.value);
one("#more")?.addEventListener("click", showFurther);
one("#horizon").onchange = showHorizon;
one("#all-forecasts").ontoggle = showTable;
one("#save-csv").onclick = saveCsv;
showAge();
showHorizon();
showReplay(picker.value);
