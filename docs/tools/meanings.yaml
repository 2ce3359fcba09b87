# What the reference says of a key or method that the code does not describe, or that needs a link.
StudyFile:
  name: Up to 64 letters, digits, `_` and `-`. It names the store.
  timezone: Where a day ends.
  entity: The one entity to forecast for. Series with no entities are common to all.
  entities: "Instead of `entity`: `all`, a list, or `{except: [...]}`."
  eligible: An expression. Only rows where it is 1 are kept.
  max_age: A feature more than this many steps old is missing. The default is 26 for weeks, and 28 for days.
  sources: See [Sources](sources.md).
  define: Names for [expressions](expressions.md), to use in others.
  features: See [Features](#features).
  target: See [The target](#the-target).
  candidates: See [Models](models.md).
  select_by: See [The main score](league.md#the-main-score).
  challengers: See [Challengers](league.md#challengers).
  calendar: See [The calendar](#the-calendar).
  alerts: See [Alerts](#alerts).
  benchmarks: See [Benchmarks](#benchmarks).
  schedule: See [The schedule](operating.md#the-schedule).
  notify: See [Notifications](operating.md#notifications).
  audit: See [The audit](audit.md#copies-of-the-target).
Feature:
  expression: An [expression](expressions.md).
  function: Or else `FILE.py:NAME`, beside the study.
Target:
  kind: An event is 0 or 1, and gets a probability. A number gets a value.
  series: The series to forecast.
  expression: Or else an expression, such as `growth(GDP, 3) < 0`, or a mapping from horizons to expressions.
  horizons: Steps ahead, as a list or `1..4`. They may be 0 or negative.
  release: "Which release judges a period: `newest`, `first`, or [a number](time.md#corner-cases)."
  within: "Over the next *h* periods: an event in any of them, or a number's sum."
  quantiles: For a number, rising levels between 0 and 1, or `hubverse` for the hubs' 23.
Calendar:
  every: How often there is an origin.
  start: "The first origin: a month or a day. A week is named by its last."
  folds: The first origin of each validation fold.
  freeze: The first origin of the test period.
  end: The last origin. Without it the study goes on.
  decision_lag: From an origin's last day to its as-of day.
Alerts:
  threshold: How the threshold is set.
Benchmark:
  expression: Its newest value as of the origin is the forecast.
  forecast: Or else an expression that is read at the period that is forecast.
  horizons: The default is all.
  note: Printed beside its score.
Candidate:
  training: Where the rows of earlier origins come from. See [below](#training-on-the-newest-vintage).
  grid: Lists of settings for the last step, for `Class.setting`, or for `window`. Each combination is a candidate, named like `forest[max_depth=2]`.
  average: "Instead of `steps`: other candidates, or whole grids. It takes the mean of their probabilities, values or quantiles."
  model: Instead of `steps`, a [model of histories](#models-of-histories), with any settings.
  window: Train on this many of the newest labelled origins, or hand a `model` this many steps.
  weight: An expression. See [Weights](#weights).
  calibrate: For an event. See [Calibration](#calibration).
Learns:
  per: An expression that the target is divided by, such as `population / 100000`.
  power: The ratio is raised to this. `log` is ln(1 + ratio).
Schedule:
  day: How many days after an origin's last day it is forecast, up to 28.
  hour: In the study's time zone.
Notify:
  to: Environment variables that hold [Apprise](https://github.com/caronc/apprise) addresses, as `${NAME}`.
  when: What to tell of.
methods:
  revisions: A row for each period, as in [`knowable revisions`](commands.md#what-revisions-shows).
  table: Any [table](commands.md#tables).
  audit: Audit afresh, at every origin or at the cutoffs given. The verdict has `.passed` and `.leaks`.
  diagnose: A list of [diagnoses](diagnostics.md), each with `.findings` and `.table`.
  explain: An [explanation](scores.md#why-a-forecast-moved), with `.features`, `.facts`, `.training`, `.change`, `.effects` and `.models`.
  reproduce: The first recorded forecast beside its rebuilt one.
