import numpy as np
import pandas as pd

from knowable_vintages.queries.stored import format_for_display
from tests.support import tuples


def test_a_category_shows_its_text_and_a_withdrawn_one_none():
    facts = pd.DataFrame({"series": ["kind", "kind", "x"], "value": [7, np.nan, 7]})
    shown = format_for_display(facts, [], {"kind": {7.0: "shop"}})
    assert tuples(shown, "value", "text") == [(None, "shop"), (None, None), (7, None)]
