import io

import numpy as np
import pandas as pd

from knowable.output import write_csv


def test_numpy_values_among_text_and_both_zeros_are_written_as_plain_numbers():
    text = io.StringIO()
    write_csv(pd.DataFrame({"mixed": pd.Series([np.float64(1.5), "a"], dtype=object), "zeros": [-0.0, 0.0]}), text)
    assert text.getvalue() == "mixed,zeros\n1.5,0.0\na,0.0\n"
