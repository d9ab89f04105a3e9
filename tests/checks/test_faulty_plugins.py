"""Each check fails for a plugin that has its fault, and the other checks do not."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest

import ensemblekit as ek
from ensemblekit._checks import check_combiner, check_sampler

LOCK = threading.Lock()


def sorts_in_place(predictions):
    predictions.sort(axis=0)
    return predictions[0]


def absent_is_zero(predictions, present):
    return np.nan_to_num(predictions).mean(axis=0)


class Unseeded:
    def fit(self, predictions, y):
        self.scale_ = np.random.default_rng().random()

    def combine(self, predictions):
        return predictions.mean(axis=0) + self.scale_


def guarded(lock):
    return lambda predictions: predictions.mean(axis=0) + lock.locked()


COMBINERS = [
    (lambda p: p.mean(axis=1), {"shape", "classification", "regression"}, "Members are on axis 0"),
    (lambda p: None, {"shape", "classification", "regression"}, "gave None"),
    (lambda p: p.mean(axis=0) * np.nan, {"finite", "classification", "regression"}, "NaN"),
    (lambda p: p.mean(axis=0)[:, :], {"regression"}, 'register it with tasks="classification"'),
    (lambda p: p.mean(axis=0) - 0.5, {"classification"}, "negative supports"),
    (lambda p: p.sum(axis=0) / (len(p) - 1), {"finite", "absence"}, "one member alone"),
    (sorts_in_place, {"input"}, "changed `predictions` in place"),
    (Unseeded, {"repeatable"}, "Fitted twice"),
    (lambda p: p[0], {"member order"}, "another order"),
    (lambda p: p.mean(axis=0) + p.mean(), {"other rows"}, "rows beside it"),
    (absent_is_zero, {"absence"}, "Absent is not zero"),
    (lambda p, present: p.mean(axis=0), {"absence"}, "NaN"),
    (guarded(LOCK), {"pickle"}, "cannot be pickled"),
]


def shuffles_y(X, y, rng):
    rng.shuffle(y)
    return ek.Sample()


def by_spread(X, y, rng):
    values = np.nan_to_num(np.asarray(X))
    return ek.Sample(weights=(np.abs(values) / values.std(axis=0)).sum(axis=1))


def remembers(seen):
    """A seed's sample changes once other seeds have come in between."""

    def sampler(X, y, rng):
        seen.append(rng.random())
        return ek.Sample(rows=[len(list(itertools.groupby(seen))) % len(y)])

    return sampler


def guarded_sampler(lock):
    return lambda X, y, rng: ek.Sample(rows=[int(lock.locked())])


SAMPLERS = [
    (lambda X, y, rng: np.arange(5), {"shape", "classification", "regression"}, "Return ek.Sample"),
    (lambda X, y, rng: ek.Sample(rows=np.arange(X.shape[1])), {"shape"}, "24 rows and 31 columns"),
    (lambda X, y, rng: ek.Sample(rows=pd.DataFrame(X).index[:5]), {"shape"}, "not index labels"),
    (lambda X, y, rng: ek.Sample(weights=np.abs(y)), {"classification"}, "2 classes"),
    (lambda X, y, rng, n_classes: ek.Sample(rows=np.arange(n_classes)), {"shape", "regression"}, "no rows"),
    (by_spread, {"finite"}, "not finite"),
    (shuffles_y, {"input"}, "changed `y` in place"),
    (lambda X, y, rng: ek.Sample(np.random.default_rng().integers(len(y), size=20)), {"repeatable"}, "from `rng`"),
    (remembers([]), {"member order"}, "Keep no state"),
    (lambda X, y, rng: ek.Sample(weights=np.abs(np.asarray(X)[:, 1])), {"absence"}, "not finite"),
    (lambda X, y, rng, groups=None: ek.Sample(rows=[0]), {"groups"}, "only part of the groups"),
    (guarded_sampler(LOCK), {"pickle"}, "cannot be pickled"),
]


@pytest.mark.parametrize(
    ("check", "plugin", "failed", "words"),
    [(ek.check_combiner, *case) for case in COMBINERS] + [(ek.check_sampler, *case) for case in SAMPLERS],
)
def test_a_fault_is_found(check, plugin, failed, words):
    results = check(plugin)
    assert not results and words in repr(results)
    assert set(results.failures) == failed
    assert set(results.to_frame().query("result == 'FAILED'").index) == set(results.failures)


def test_every_check_has_a_fault_here():
    for cases, descriptions in ((COMBINERS, check_combiner.DESCRIPTIONS), (SAMPLERS, check_sampler.DESCRIPTIONS)):
        assert set().union(*(failed for _, failed, _ in cases)) == set(descriptions)


@pytest.mark.parametrize("name", list(ek.samplers))
def test_every_built_in_sampler_passes(name):
    assert ek.check_sampler(name)


def test_what_was_not_tried_is_not_called_ok():
    results = ek.check_combiner(lambda predictions: 1 / 0).to_frame()["result"]
    assert set(results) == {"FAILED", "skipped"}
    assert ek.check_combiner("vote").to_frame().loc["regression", "result"] == "skipped"


def test_names_stay_text():
    html = ek.check_combiner(ek.combiners.register("<i>$x_$")(lambda predictions: None))._repr_html_()
    assert "&lt;i&gt;$x_$" in html and "<i>" not in html
