import pytest

import ensemblekit as ek
from tests.support import noisy_pool


@pytest.mark.parametrize("question", [ek.compare, ek.contributions, ek.prune, ek.pairwise, ek.diversity, ek.view_loss])
def test_a_blend_in_place_of_a_pool_says_where_its_pool_is(question):
    with pytest.raises(TypeError, match=r"not a Blend.*\.pool"):
        question(ek.blend(noisy_pool(), "mean"))
