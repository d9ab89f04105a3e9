"""A member, its data and a plugin are what they were when given."""

import pickle
import sys
from textwrap import dedent

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_regression
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ensemblekit as ek

X, Y = make_regression(60, 3, noise=5, random_state=0)
IMPORTS = """
import enum, functools, os, threading
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
import ensemblekit as ek

def after(function):
    return make_pipeline(FunctionTransformer(function), Ridge())
"""


class Notebook(dict):
    def __init__(self, first_cell):
        super().__init__(__name__="__main__")
        self.run(IMPORTS)
        self.run(first_cell)

    def run(self, cell):
        exec(dedent(cell), self)


def pool_of(member, table=X, **options):
    return ek.cross_fit({"m": member, "other": Ridge(99)}, table, Y, cv=3, **options)


def later_answers(pool):
    """They need nested fits, a refit and the fold models."""
    table = ek.compare(pool, ["nnls"])
    predictions = [ek.blend(pool, "mean", refit=refit).predict(X) for refit in (True, False)]
    return np.concatenate([table["score"], *predictions])


KEPT = {
    "global": ("K = 3; member = after(lambda X: X[:, :K])", "K = 1"),
    "edited list": ("C = [0, 1, 2]; member = after(lambda X: X[:, C])", "C.pop()"),
    "edited array": ("W = np.ones(3); member = after(lambda X: X * W)", "W[0] = 0"),
    "helper": ("f = lambda X: X; member = after(lambda X: f(X))", "f = np.sign"),
    "default": ("C = [0, 1]; member = after(lambda X, C=C: X[:, C])", "C.pop()"),
    "closure": ("C = [0, 1]; member = after((lambda C: lambda X: X[:, C])(C))", "C.pop()"),
    "settings": ("class CFG: k = 3\nmember = after(lambda X: X[:, :CFG.k])", "CFG.k = 1"),
    "class": ("class M(Ridge):\n def predict(self, X): return super().predict(X) * K\nK = 1; member = M()", "K = 0"),
    "expression": ("K = 1; member = after(lambda X: pd.DataFrame(X, columns=[*'abc']).eval('a = a * @K'))", "K = 0"),
    "function": ("A = 1\ndef member(X, y): return Ridge(A).fit(X, y)", "A = 99"),
    "its model": ("K = 1\ndef member(X, y): return lambda X: X[:, 0] * K", "K = 0"),
    "beside a lock": ("K = 3; L = threading.Lock(); member = after(lambda X: X[:, :K] + L.locked())", "K = 1"),
    "beside a log": ("K = 3; LOG = []; member = after(lambda X: LOG.append(1) or X[:, :K])", "K = 1"),
}


@pytest.mark.parametrize(("given", "later"), KEPT.values(), ids=KEPT)
def test_a_later_cell_changes_nothing(given, later):
    expected = later_answers(pool_of(Notebook(given)["member"]))
    notebook = Notebook(given)
    pool = pool_of(notebook["member"])
    notebook.run(later)
    assert np.array_equal(later_answers(pool), expected)


@pytest.mark.parametrize("case", ["global", "class", "expression"])
def test_files_hold_the_member_as_given(case, tmp_path):
    given, later = KEPT[case]
    expected = ek.blend(pool_of(Notebook(given)["member"]), "mean").predict(X)
    notebook = Notebook(given)
    blend = ek.blend(pool_of(notebook["member"]), "mean")
    notebook.run(later)
    ek.save(blend, tmp_path / "blend.ek")
    assert ek.load(tmp_path / "blend.ek", trusted=True).predict(X).equals(expected)
    assert pickle.loads(pickle.dumps(blend)).predict(X).equals(expected)


def test_a_frozen_model_that_is_fitted_again_stays_as_given():
    model = Ridge().fit(*make_regression(60, 3, random_state=1))
    expected = model.predict(X)
    blend = ek.blend(ek.cross_fit({"m": FrozenEstimator(model)}, X, Y), "mean")
    model.fit(X, -Y)
    assert np.array_equal(blend.predict(X), expected)


def test_a_blend_keeps_its_combiner_parameters_and_metric():
    notebook = Notebook("""
        K, SHIFT = 0, [0]
        rule = lambda predictions, shift: predictions[K] + shift[0]
        scorer = make_scorer(lambda y, prediction: 5.0 + K)
    """)
    pool = ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [5.5, 6.5]}, y=[1.4, 2.7])
    blend = ek.blend(pool, notebook["rule"], metric=notebook["scorer"], shift=notebook["SHIFT"])
    notebook.run("K = SHIFT[0] = 1")
    for kept in (blend, pickle.loads(pickle.dumps(blend))):
        assert kept.predict(pool).tolist() == [1.5, 2.5]
        assert pool.scores(kept.metric).tolist() == [5, 5]


def test_a_bag_keeps_its_sampler():
    notebook = Notebook("N = 20; first = lambda X, y, rng: ek.Sample(rows=np.arange(N))")
    pool = ek.cross_fit(ek.bag(Ridge(), 1, notebook["first"]), X, Y)
    notebook.run("N = 3")
    assert np.allclose(ek.blend(pool, "mean").predict(X), Ridge().fit(X[:20], Y[:20]).predict(X))


@pytest.mark.parametrize(
    ("before", "statement", "count"),
    [
        ("LOG = []", "LOG.append(1)", "len(LOG)"),
        ("N = {'fits': 0}", "N['fits'] += 1", "N['fits']"),
        ("N = 0", "global N; N += 1", "N"),
        ("", "M.fits += 1", "M.fits"),
        ("", "type(self).fits += 1", "M.fits"),
    ],
)
def test_what_a_member_writes_reaches_the_user_and_costs_no_fit(before, statement, count):
    notebook = Notebook(f"""
        {before}
        class M(Ridge):
            fits = 0
            def fit(self, X, y):
                {statement}
                return super().fit(X, y)
    """)
    later_answers(pool_of(notebook["M"]()))
    assert eval(count, notebook) == 3 + 3 + 1


def test_rows_of_the_users_own_class_are_still_recognised():
    notebook = Notebook("""
        class Row(float): pass
        member = after(lambda rows: [[row if isinstance(row, Row) else 0] for row in rows])
    """)
    assert ek.cross_fit([notebook["member"]], list(map(notebook["Row"], Y)), Y).scores().item() < 0.01


@pytest.fixture(params=["file", "environment", "module", "string"])
def outside(request, tmp_path, monkeypatch):
    """A member that keeps as many columns as something outside it says, and a way to set that."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WIDTH", "3")
    (tmp_path / "my_settings.py").write_text("WIDTH = 3")
    source = {
        "file": "int(np.loadtxt('wid' + NAME))",
        "environment": "int(os.environ['WIDTH'])",
        "module": "my_settings.WIDTH",
        "string": "eval(CODE)",
    }[request.param]
    notebook = Notebook(f"""
        import my_settings
        NAME, CODE, BOX = 'th.txt', 'BOX[0]', [3]
        member = after(lambda X: X[:, :{source}])
    """)

    def set_width(width):
        (tmp_path / "width.txt").write_text(str(width))
        monkeypatch.setenv("WIDTH", str(width))
        notebook.run(f"my_settings.WIDTH = BOX[0] = {width}")

    set_width(3)
    yield notebook["member"], set_width
    del sys.modules["my_settings"]


def test_what_cannot_be_copied_is_refused_while_it_differs(outside):
    member, set_width = outside
    pool = pool_of(member)
    blend = ek.blend(pool_of(member), "mean")
    blend.predict(X)
    set_width(1)
    for ask in (lambda: ek.compare(pool), lambda: ek.blend(pool, "mean").predict(X), lambda: blend.predict(X)):
        with pytest.raises(ek.MemberError, match=r"'m'.*Undo the change"):
            ask()
    set_width(3)
    assert np.array_equal(later_answers(pool), later_answers(pool_of(Ridge())))


@pytest.mark.filterwarnings("ignore:Member 'm' cannot be cached")
def test_the_cache_is_not_stale_after_a_change_outside(outside, tmp_path):
    member, set_width = outside
    pool_of(member, cache=tmp_path / "fits")
    set_width(1)
    assert pool_of(member, cache=tmp_path / "fits").scores()["m"] == pool_of(Ridge(), X[:, :1]).scores()["m"]


def test_a_library_that_reads_files_is_not_cached(tmp_path):
    (tmp_path / "text").write_text("some words")
    member = make_pipeline(CountVectorizer(input="filename"), Ridge())
    with pytest.warns(UserWarning, match="input names a file"):
        ek.cross_fit([member], [str(tmp_path / "text")] * 60, Y, cache=tmp_path / "fits")


def test_an_unseeded_member_is_not_taken_for_a_changed_one():
    notebook = Notebook("member = after(lambda X: X + np.random.normal(size=X.shape) + len(os.getenv('NONE', '')))")
    assert np.isfinite(later_answers(pool_of(notebook["member"]))).all()


def first_of_each(table):
    """It empties the cells that it reads."""
    cells = table if isinstance(table, list) else np.asarray(table["a"] if hasattr(table, "keys") else table)
    return [[cell.pop()] for cell in cells]


@pytest.mark.parametrize("wrap", [list, np.array, lambda rows: pd.DataFrame({"a": rows})])
def test_rows_are_taken_by_value_and_no_member_edits_them(wrap):
    rows = [{value} for value in Y]
    pool = ek.cross_fit([make_pipeline(FunctionTransformer(first_of_each), Ridge())], wrap(rows), Y)
    for row in rows:
        row.clear()
    new = [{7.0}]
    assert ek.blend(pool, "mean").predict(wrap(new)).item() == pytest.approx(7, abs=0.01)
    assert new == [{7.0}]


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_no_plugin_edits_the_pools_or_the_callers_features(wrap):
    def spoil(table):
        getattr(table, "iloc", table)[0] = [0, 0, 0]

    def combiner(predictions, X):
        spoil(X)
        return predictions[0]

    def sampler(X, y, rng):
        spoil(X)
        y[0] = 0
        return ek.Sample(rows=rng.integers(len(y), size=len(y)))

    table = wrap(X)
    pool = ek.cross_fit(ek.bag(Ridge(), 20, sampler), table, Y, cv="oob")
    blend = ek.blend(pool, combiner)
    blend.predict()
    blend.predict(table)
    assert np.array_equal(pool.X, X)
    assert np.array_equal(table, X)
    assert np.array_equal(pool.y, Y)


def first_member(predictions):
    return predictions[0]


def test_calling_a_blends_metric_is_no_change():
    pool = ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [5.5, 6.5]})
    blend = ek.blend(pool, first_member)
    assert blend.metric(np.zeros(2), np.ones(2)) == 1
    assert blend.predict(pool).tolist() == [1.5, 2.5]


def test_joblibs_multiprocessing_backend():
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert pool_of(Ridge()).scores().equals(pool_of(Ridge(), n_jobs=1).scores())


@pytest.mark.parametrize("source", ["my_rule.POSITION", "int(os.environ['POSITION'])"])
def test_a_combiner_that_cannot_be_copied_is_refused_while_it_differs(source, tmp_path, monkeypatch):
    (tmp_path / "my_rule.py").write_text("POSITION = 0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("POSITION", "0")
    notebook = Notebook(f"import my_rule; rule = lambda predictions: predictions[{source}]")
    del sys.modules["my_rule"]
    pool = ek.Pool.from_predictions({"a": [1.5, 2.5], "b": [5.5, 6.5]})
    blend = ek.blend(pool, notebook["rule"])
    notebook.run("my_rule.POSITION = 1; os.environ['POSITION'] = '1'")
    with pytest.raises(ValueError, match="has changed since this blend was made"):
        blend.predict(pool)
    notebook.run("my_rule.POSITION = 0; os.environ['POSITION'] = '0'")
    assert blend.predict(pool).tolist() == [1.5, 2.5]
