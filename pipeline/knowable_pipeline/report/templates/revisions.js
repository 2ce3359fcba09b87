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
  const cells = [
    { heading: "Period", cell: (k) => capital(data.titles[data.periods[k]]) },
    { heading: "First released", cell: (k) => data.released[k] },
    ...["First", "Latest", "Revision"].map((heading, place) => ({
      heading,
      cell: (k) => (isGrowth() ? amounts : exactly)(data[columns[place]][k]),
    })),
  ];
  if (one("#all-periods").open) fillTable(one("#period-table"), cells, places);
}

// Compare today's vintage with the first that had the whole of the year just chosen.
function followYear({ target: picker }) {
  const last = data.periods.findLastIndex((period) => parseInt(period) <= Number(picker.value));
  const first = data.changes.place.findIndex((place) => place >= last);
  one("#one").selectedIndex = Math.max(Math.min(data.changes.step[first], data.vintages.length - 2), 0);
}

for (const picker of all("#from, #to")) picker.addEventListener("change", followYear);
for (const picker of all("select")) picker.addEventListener("change", show);
one("#all-periods").ontoggle = show;
