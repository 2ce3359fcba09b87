# Weekly flu admissions in each US state, as the 23 quantiles that the CDC's FluSight hub asks for.
name: flu
title: Weekly flu admissions in US states
timezone: America/New_York

sources:
  hospitals:
    # Each commit of this file is a vintage.
    format: snapshots
    git: https://github.com/cdcepi/FluSight-forecast-hub
    path: target-data/target-hospital-admissions.csv
    period: date
    entity: location
    series: {admissions: value}
  places:
    format: attributes
    git: https://github.com/cdcepi/FluSight-forecast-hub
    path: auxiliary-data/locations.csv
    entity: location
    series: {population: population, location_name: location_name}
    ids: same  # one copy of this file lost the leading zeros of its codes
  hub:
    format: hubverse
    git: https://github.com/cdcepi/FluSight-forecast-hub
    path: model-output/FluSight-ensemble/*.csv
    made_before_reference: 3 days
    series:
      ensemble: {target: wk inc flu hosp}

entities: {except: [US]}
entity_names: location_name
entity_label: place
max_age: 2  # with nothing newer than this many weeks, there is no forecast

define:
  # On the fourth root of the rate, large and small states move alike, so one model serves them all.
  root: (100000 * admissions / population) ** 0.25
  national: mean_across(root)
  chance: 1 / sqrt(1 + admissions)  # the relative noise of a count
  angle: 6.2832 * time_of_year()

features:
  level: root
  rise_1w: change(root, 1)
  rise_2w: change(root, 2)
  rise_4w: change(root, 4)
  level_8w: mean(root, 8)  # how long the wave has been running
  # A state's own trend is noisy, and the country's steadies it.
  all_level: national
  all_rise_1w: change(national, 1)
  all_rise_2w: change(national, 2)
  all_rise_4w: change(national, 4)
  all_pace: abs(change(national, 2))
  unusual_gap: root - national - coalesce(mean(root - national, 26), 0)
  # A jump in a small count tends to be undone, and a large state's trend to last.
  noise: chance
  blip: (root - mean(root, 3)) * chance
  size: log(population)
  rise_by_size: change(root, 2) * (log(population) - 15)
  winter: cos(angle)
  spring: sin(angle)
  # Bumps around 11 December and 4 January, before and after the holidays.
  december: exp(17 * (cos(angle + 0.36) - 1))
  new_year: exp(53 * (cos(angle - 0.05) - 1))

target:
  kind: number
  label: flu admissions
  unit: admissions a week
  series: admissions
  horizons: [1, 2, 3, 4]  # the hub's 0 to 3
  quantiles: hubverse

# Three models that err in different ways. Two seasons are too few to choose among them, so only their average competes.
candidates:
  # Trends carried on, with a smooth season. It can follow a wave higher than any seen before.
  linear:
    steps:
      - sklearn.impute.SimpleImputer
      - sklearn.preprocessing.StandardScaler
      - knowable.LocationScale: {location: {sklearn.linear_model.Ridge: {alpha: 30}}}
    features: [level, rise_1w, rise_2w, rise_4w, all_level, all_rise_1w, all_rise_2w, all_rise_4w, all_pace,
               unusual_gap, noise, blip, size, rise_by_size, winter, spring]
    learns: &change_in_root {per: population / 100000, power: 0.25, change: true}
    quantile_list_setting: quantiles
    training: newest_vintage  # the archive begins in late 2023, but each vintage reaches back to 2022
    competes: false
  # What followed weeks of this shape, whatever the date, since a season may come early or late.
  shape_forest:
    steps: &forest
      - sklearn.impute.SimpleImputer
      - knowable.QuantileForest: {n_estimators: 40}
    features: [level, rise_1w, rise_2w, rise_4w, level_8w, all_level, all_rise_1w, all_rise_2w, all_rise_4w,
               unusual_gap, blip, size, rise_by_size]
    learns: *change_in_root
    quantile_list_setting: quantiles
    training: newest_vintage
    competes: false
  # What followed such weeks at this time of year.
  season_forest:
    steps: *forest
    features: [level, rise_1w, rise_2w, rise_4w, level_8w, all_level, all_rise_1w, all_rise_2w, all_rise_4w,
               unusual_gap, blip, size, rise_by_size, winter, spring, december, new_year]
    learns: *change_in_root
    quantile_list_setting: quantiles
    training: extended  # rows as first published, where there are any, show that the newest week is under-reported
    competes: false
  blend:
    average: [linear, shape_forest, season_forest]

benchmarks:
  ensemble: {forecast: ensemble, note: The hub's official ensemble.}

calendar:
  every: week
  decision_lag: 4 days  # the hub's deadline is Wednesday
  start: 2022-02-19
  folds: [2023-10-07, 2024-10-05]  # one for each season
  freeze: 2025-06-07
  refit_every: 1  # a late report makes the features older, and a new fit allows for that
