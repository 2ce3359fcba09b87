// The league over all entities, and one entity's own.
function forecasterCell({ forecaster, role, note, is_ours }) {
  const name = element(is_ours ? "b" : "span", "name", forecaster);
  return element("span", "", name, " ", element("span", "quiet", role), note && element("span", "quiet about", note));
}

const LEAGUE_COLUMNS = [
  { heading: "Forecaster", cell: forecasterCell, className: "words" },
  { heading: "Relative", cell: (row) => row.relative },
  { heading: "Against ours", cell: (row) => row.against_ours },
  { heading: "Score", cell: (row) => row.score },
  { heading: "Ours on the same", cell: (row) => row.our_score },
  { heading: "Forecasts", cell: (row) => row.forecasts },
  { heading: `Inside the ${data.covered_range[0]}% range`, cell: (row) => row.coverage },
];

const leagues = new Map(Object.entries(data.leagues));

function showLeagues(entity) {
  if (one("#league-table")) fillTable(one("#league-table"), LEAGUE_COLUMNS, data.league);
  if (!data.is_panel) return;
  one("#own-league").hidden = !leagues.has(entity);
  one("#own-league h2").textContent = captionFor(entity, "Scores over all horizons");
  fillTable(one("#own-league table"), LEAGUE_COLUMNS, leagues.get(entity) ?? []);
}
