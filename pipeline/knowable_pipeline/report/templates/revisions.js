// The revisions page follows the reader's years, measure and vintages.
const isGrowth = () => one("#measure").selectedIndex === 1;

function placesInYears() {
  const [from, to] = [one("#from").value, one("#to").value].map(Number).sort((a, b) => a - b);
  const isInside = (period) => from <= parseInt(period) && parseInt(period) <= to;
  return [...data.periods.keys()].filter((place) => isInside(data.periods[place]));
}

// Growth is 100 times the log change within one vintage, as in the command's table.
function vintage(picker) {
  const values = viewAt(data.changes, picker.selectedIndex);
  const growth = (value, k) => (value > 0 && values[k - 1] > 0 ? 100 * Math.log(value / values[k - 1]) : null);
  return { name: picker.value, values: isGrowth() ? values.map(growth) : values };
}

function showLines(chart, places, lines) {
  redraw(chart, (figure) => {
    figure.layout.yaxis.title.text = one("#measure").value;
    lines.forEach(({ name, values }, k) => {
      const x = places.map((place) => data.periods[place]);
      const y = places.map((place) => values[place] ?? null);
      Object.assign(figure.data[k], { name, x, y, mode: places.length < 60 ? "lines+markers" : "lines" });
    });
  });
}

function show() {
  const places = placesInYears();
  const columns = isGrowth() ? ["first_growth", "latest_growth", "growth_revision"] : ["first", "latest", "revision"];
  const [first, latest] = columns.map((column) => data[column]);
  const releases = [{ name: "First release", values: first }, { name: "Latest", values: latest }];
  showLines(one("#chart-releases .chart"), places, releases);
  showLines(one("#chart-vintages .chart"), places, all("#one, #other").map(vintage));
  const cells = (k) => [data.periods[k], data.released[k], ...columns.map((column) => amounts(data[column][k]))];
  if (one("#all-periods").open) fillTable(one("#period-table"), places.map(cells));
}

for (const picker of all("select")) picker.onchange = show;
one("#all-periods").ontoggle = show;
show();
