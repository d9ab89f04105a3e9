import pytest

import ensemblekit as ek
from ensemblekit._analysis.tables import Table
from tests.support import noisy_pool


@pytest.mark.parametrize("question", [ek.compare, ek.contributions, ek.prune, ek.pairwise, ek.diversity, ek.view_loss])
def test_a_blend_in_place_of_a_pool_says_where_its_pool_is(question):
    with pytest.raises(TypeError, match=r"not a Blend.*\.pool"):
        question(ek.blend(noisy_pool(), "mean"))


def test_only_a_column_of_tiny_values_is_shown_in_powers_of_ten():
    table = Table({"gain": [0.0299, 2e-5], "tiny": [3e-6, 2e-6]})
    assert repr(table).split()[2:5] == ["0", "0.0299", "3.0000e-06"]
    assert table["gain"].tolist() == [0.0299, 2e-5]
