import numpy as np
import pandas as pd

from knowable_pipeline.scoring.metrics import all_metrics
from knowable_pipeline.study.target import Alerts
from knowable_pipeline.targets.event import Event


def test_the_top_of_each_origin_alerts_and_is_scored():
    rows = pd.DataFrame({"origin": np.repeat(["2020-01", "2020-02"], 4), "entity": [*"abcd"] * 2, "horizon": 1})
    rows = rows.assign(probability=[0.9, 0.8, 0.7, 0.6, 0.1, 0.2, 0.3, 0.4], outcome=[1, 0, 1, 0, 0, 0, 0, 1])
    metrics = all_metrics(rows.assign(baseline=0.5, label_known=False), Event(None, Alerts(top=1)), 0.5)
    assert [metrics[name] for name in ("tp", "fp", "top_k", "top_precision", "top_lift")] == [2, 0, 1, 1, 8 / 3]
