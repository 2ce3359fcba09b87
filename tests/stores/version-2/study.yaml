# Invented numbers. The store beside this file must keep opening, so it is never regenerated.
name: small
sources:
  shop:
    format: events
    entity: customer
    time: day
    series:
      orders: count
      spend: {sum: amount}
  site: {format: table, entity: customer, release_lag: 0}
  plans: {format: attributes, entity: customer}
entities: all
features: {orders: orders, visits: visits, seats: seats}
target:
  series: spend
  kind: number
  horizons: [1]
candidates:
  ridge: [sklearn.impute.SimpleImputer, sklearn.linear_model.Ridge]
calendar:
  start: 2021-03
  folds: [2021-11]
  freeze: 2022-04
