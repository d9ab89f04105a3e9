import numpy as np
import pytest

import ensemblekit as ek
from ensemblekit._combiners import protocol
from tests.support import noisy_pool, noisy_predictions

GAPS = ek.Pool.from_predictions({"a": [1.5, np.nan, 1.5], "b": [3.5, 4.5, np.nan], "c": [9.5, 6.5, 2.5]}, [1.5, 2, 3])


def test_a_fixed_rule_is_called_for_each_pattern_with_its_own_weights():
    def weighted(predictions, weights):
        return weights @ predictions

    assert ek.blend(GAPS, weighted, weights=[2, 1, 1]).predict().tolist() == pytest.approx([4, 5.5, 5.5 / 3])


def test_a_learned_plugin_gets_absent_cells_filled_with_the_mean():
    class First:
        def fit(self, predictions, truth):
            self.seen = predictions.tolist()

        def combine(self, predictions):
            return predictions[0]

    blend = ek.blend(GAPS, First)
    assert blend._fitted.rule.seen == [[1.5, 5.5, 1.5], [3.5, 4.5, 2], [9.5, 6.5, 2.5]]
    assert blend.predict(GAPS).tolist() == [1.5, 5.5, 1.5]


def test_a_plugin_that_names_present_sees_the_gaps():
    def gaps(predictions, present):
        return 10 * np.isnan(predictions).sum(axis=0) + present.sum(axis=0)

    assert ek.blend(GAPS, gaps).predict().tolist() == [3, 12, 12]


def test_labels_arrive_one_hot_and_supports_are_normalised():
    pool = ek.Pool.from_predictions({"a": ["x"], "b": ["z"], "c": ["z"], "d": ["z"]})
    assert ek.blend(pool, lambda predictions: predictions.sum(axis=0)).predict_proba().values.tolist() == [[0.25, 0.75]]


def test_an_instance_is_copied_so_that_earlier_blends_keep_their_answers():
    class Level:
        def fit(self, predictions, y):
            self.level = y.mean()

        def combine(self, predictions):
            return np.full(predictions.shape[1], self.level)

    level = Level()
    first = ek.blend(GAPS, level)
    ek.blend(noisy_pool(0), level)
    assert first.predict(GAPS)[0] == pytest.approx(6.5 / 3)


@pytest.mark.parametrize("combiner", ["mean", "vote", "best", "greedy", "stack"])
def test_chunks_change_nothing(combiner, monkeypatch):
    pool = noisy_pool(3, absent=0.5)
    whole = ek.blend(pool, combiner).predict_proba()
    monkeypatch.setattr(protocol, "MIN_CHUNK_ROWS", 7)
    monkeypatch.setattr(protocol, "CHUNK_CELLS", 1)
    np.testing.assert_allclose(ek.blend(pool, combiner).predict_proba(), whole)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda p: p.mean(axis=1), r"shape \(4, 2\) in place of \(300, 2\)"),
        (lambda p: None, "gave None"),
        (lambda p: p[0] * np.nan, "NaN"),
        (lambda p: -p[0], "negative"),
        (lambda p: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_output_names_the_plugin(body, message):
    def faulty(predictions):
        return body(predictions)

    with pytest.raises(ek.PluginError, match=f"'faulty'.*{message}"):
        ek.blend(noisy_pool(), faulty).predict()


@pytest.mark.parametrize("name", ["best", "top_k", "score_weighted", "greedy", "hill_climb", "simplex"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_true_class_alone_teaches_the_same_weights_for_log_loss(name, n_classes):
    members, y = noisy_predictions(n_classes, 5, 200, absent=0.2)
    members["labels"] = np.where(np.arange(200) % 7, np.nan, y)
    pool = ek.Pool.from_predictions(members, y, sample_weight=np.arange(200) % 3)
    every_class = ek.combiners[name]()
    every_class.only_scores = False
    np.testing.assert_allclose(ek.blend(pool, name).weights, ek.blend(pool, every_class).weights, atol=1e-9)


def test_a_scorer_that_is_merely_called_log_loss_sees_every_class():
    widths = set()

    def log_loss(model, supports, y):
        widths.add(model.predict_proba(supports).shape[1])
        return 0.0

    ek.blend(noisy_pool(3), "best", metric=log_loss)
    assert widths == {3}
