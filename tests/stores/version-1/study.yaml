# Invented numbers. The store beside this file must keep opening, so it is never regenerated.
name: small
sources:
  facts: {format: releases}
  rates: {format: table, release_lag: 1}
  tri: {format: triangle}
  cycle: {format: chronology, quiet_months: 12, complete_through: '2012-09-30'}
features: {level: x, step: 'change(x, 1)'}
target:
  series: event
  horizons: [1]
candidates:
  logistic: [sklearn.impute.SimpleImputer, sklearn.linear_model.LogisticRegression]
  tree:
  - sklearn.impute.SimpleImputer
  - sklearn.tree.DecisionTreeClassifier: {max_depth: 1}
calendar:
  start: 2010-04
  folds: [2011-07]
  freeze: 2012-07
benchmarks: {coin: 0.5 + 0 * x}
alerts: {miss_cost: 2}
