import inspect

import pandas as pd
import pytest

import ensemblekit as ek
from tests.pages import PLOT_NAMES
from tests.support import noisy_pool


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_a_pool_in_place_of_the_table_names_the_function_to_call(name):
    with pytest.raises(ValueError, match=r"ek\.\w+"):
        getattr(ek.plot, name)(noisy_pool())


def test_another_table_names_the_column_that_it_lacks():
    with pytest.raises(ValueError, match=r"ek\.risk_coverage.*lacks the column 'answered'"):
        ek.plot.risk_coverage(pd.DataFrame({"confidence": [0.9], "correct": [True]}))


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_a_plot_keeps_its_name_and_signature(name):
    plot = getattr(ek.plot, name)
    assert plot.__name__ == name
    assert list(inspect.signature(plot).parameters)[:2] == ["table", "ax"]
