# This quarter's US real output growth as first published: a factor model, a ridge and the survey.
name: nowcast
timezone: America/New_York

sources:
  output: {format: rtdsm, path: ../../shared/data/formats/ROUTPUTQvQd.xlsx}
  payrolls: {format: rtdsm, path: ../../shared/data/us-2024-03/employMvMd.xlsx}
  production: {format: rtdsm, path: ../../shared/data/us-2024-03/iptMvMd.xlsx}
  housing: {format: rtdsm, path: ../../shared/data/us-2024-03/hstartsMvMd.xlsx}
  unemployment: {format: rtdsm, path: ../../shared/data/us-2024-03/rucQvMd.xlsx}
  survey: {format: spf, path: ../../shared/data/spf/mean_RGDP_level.xlsx}

features:
  output_3m: 4 * growth(ROUTPUT, 3)
  payrolls_3m: growth(EMPLOY, 3)
  production_3m: growth(IPT, 3)

target:
  kind: number
  expression: 4 * growth(ROUTPUT, 3)
  release: first
  horizons: [0]

candidates:
  factor: {model: "factor_model.py:nowcast", series: [EMPLOY, IPT, HSTARTS, RUC]}

challengers:
  ridge:
    - sklearn.impute.SimpleImputer
    - sklearn.preprocessing.StandardScaler
    - sklearn.linear_model.Ridge: {alpha: 5}

benchmarks:
  survey: {forecast: "4 * growth(RGDP, 3)", note: "Mean forecast, collected about two weeks before our origin."}

calendar:
  every: quarter
  start: 1968-02
  folds: [1998-02]  # one short fold, since there is no candidate to choose
  freeze: 2000-02
  end: 2024-02
