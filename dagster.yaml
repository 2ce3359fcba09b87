# For `dagster dev` in this folder. `knowable ui` keeps its own instance under the Knowable home.
telemetry:
  enabled: false
nux:
  enabled: false
