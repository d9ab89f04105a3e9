import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek
from ensemblekit._cli import fit, main
from ensemblekit._io.prediction_files.features import read_feature, read_rows
from ensemblekit._portfolio import families

N_TRAIN = 60
FIT = "fit train.csv --target y"


def cheap_members(profile):
    models = [GaussianNB(var_smoothing=0.1), DecisionTreeClassifier(min_samples_leaf=8)]
    if not profile.n_classes:
        models = [Ridge(), DecisionTreeRegressor(max_depth=2)]
    return {name: make_pipeline(ek.Prepare(), model) for name, model in zip(["smooth", "tree"], models)}


def make_table():
    rng = np.random.default_rng(0)
    n_rows = N_TRAIN + 12
    size = rng.normal(size=n_rows).round(3)
    code = rng.choice(["007", "7", "A1"], n_rows)
    cover = rng.choice(["None", "Full", ""], n_rows)
    signal = size + (code == "007") - (cover == "None")
    columns = {"id": [f"{row:04}" for row in range(n_rows)], "size": size, "code": code, "cover": cover}
    return pd.DataFrame(columns | {"y": np.where(signal > 0, "TRUE", "FALSE")}), signal.round(3)


TABLE, SIGNAL = make_table()


def write(table=TABLE):
    table[:N_TRAIN].to_csv("train.csv", index=False)
    table[N_TRAIN:].to_csv("test.csv", index=False)


def run(command):
    return main(command.split())


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(families, "first_members", cheap_members)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write()


@pytest.fixture
def pools(monkeypatch):
    """The pools that were fitted. The verdict, which takes most of the time, is left out."""
    seen = []
    monkeypatch.setattr(fit, "_verdict", lambda fitted, nested: seen.append(fitted.pool) or [])
    return seen


def test_from_a_table_to_a_verdict_and_labels_as_they_were_written(capsys):
    assert run(f"{FIT} --test test.csv -o out.csv") == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("classification", "positive class is 'TRUE'", "Combining ", "out.csv"))
    output = read("out.csv")
    assert list(output) == ["id", "y"]
    assert output["id"].tolist() == TABLE["id"][N_TRAIN:].tolist()
    assert (output["y"] == TABLE["y"][N_TRAIN:].to_numpy()).mean() > 0.7


def test_predict_repeats_fit_whatever_the_new_file_suggests(pools, capsys):
    assert run(f"{FIT} --test test.csv -o out.csv --save blend.ek --metric log_loss --positive false") == 0
    expected = read("out.csv")
    score = log_loss(TABLE["y"][N_TRAIN:] == "FALSE", expected["y"].astype(float))
    assert f"log_loss is {score:.5g}" in capsys.readouterr().out
    assert list(pools[0].X) == ["size", "code", "cover"]

    test = TABLE[N_TRAIN:].drop(columns="y").iloc[:, ::-1]
    test.to_csv("new.csv", index=False)
    assert run("predict blend.ek new.csv -o again.csv --trusted") == 0
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    for name, value in [("code", "007"), ("code", "7"), ("cover", "None"), ("cover", "")]:
        row = np.flatnonzero(test[name] == value)[:1]
        test.iloc[row].to_csv("new.csv", index=False)
        assert run("predict blend.ek new.csv -o one.csv --trusted") == 0
        assert read("one.csv").to_numpy().tolist() == expected.iloc[row].to_numpy().tolist()

    assert run("predict blend.ek new.csv -o labels.csv --trusted --labels --no-id") == 0
    assert read("labels.csv").to_dict("list") in ({"y": ["TRUE"]}, {"y": ["FALSE"]})
    assert run("predict blend.ek new.csv -o refused.csv") == 1
    assert "can run any code" in capsys.readouterr().err
    assert not Path("refused.csv").exists()


def test_a_member_in_float32_gives_one_row_the_same_digits(pools, monkeypatch):
    member = make_pipeline(ek.portfolio.ReadColumns(), ek.portfolio.Encode("bins"), Ridge())
    monkeypatch.setattr(families, "first_members", lambda profile: {"additive": member})
    write(TABLE.assign(y=SIGNAL))
    assert run(f"{FIT} --test test.csv -o out.csv --save blend.ek") == 0
    for row in range(4):
        TABLE.iloc[[N_TRAIN + row]].to_csv("new.csv", index=False)
        assert run("predict blend.ek new.csv -o one.csv --trusted") == 0
        assert read("one.csv")["y"][0] == read("out.csv")["y"][row]


def test_columns_with_a_role_are_no_features(pools, capsys):
    rows = np.arange(len(TABLE))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows[::-1], "D")
    write(TABLE.assign(y=SIGNAL, shop=rows // 2, w=1 + rows % 3, day=days.astype(str)))
    options = "--id id --groups shop --weights w --time day --drop cover --categories size --metric mae --seed 3"
    assert run(f"{FIT} --test test.csv -o out.parquet {options}") == 0
    (pool,) = pools
    assert list(pool.X) == ["size", "code", "day"]
    assert pool.X["size"].dtype == "category"
    assert all(days[train].max() < days[test].min() for train, test in pool.splits)
    assert pool.sample_weight.tolist() == (1 + rows[:N_TRAIN] % 3).tolist()
    assert len(set(pool.groups)) == N_TRAIN / 2
    predicted = pd.read_parquet("out.parquet")["y"]
    score = mean_absolute_error(SIGNAL[N_TRAIN:], predicted, sample_weight=1 + rows[N_TRAIN:] % 3)
    assert f"mae is {score:.5g}" in capsys.readouterr().out


def test_several_classes_from_parquet_have_a_column_each(pools):
    table = TABLE.assign(y=pd.qcut(SIGNAL, 3, ["None", "Mild", "Severe"]))
    write(table)
    table[:N_TRAIN].to_parquet("train.parquet")
    assert run("fit train.parquet --target Y --test test.csv -o out.csv --probabilities") == 0
    output = pd.read_csv("out.csv", index_col="id")
    assert list(output) == ["Mild", "None", "Severe"]
    np.testing.assert_allclose(output.sum(axis=1), 1)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_blend_from_python_reads_the_file_as_its_frame_was_read(as_array):
    frame = pd.concat([pd.read_csv(name, index_col="id") for name in ("train.csv", "test.csv")]).drop(columns="y")
    encode = make_column_transformer((OneHotEncoder(), ["code", "cover"]), remainder="passthrough")
    member = make_pipeline(encode, Ridge())  # it refuses a level that is new, as "None" would be
    X = frame
    if as_array:
        TABLE[["id", "size"]][N_TRAIN:].to_csv("test.csv", index=False)
        X = frame[["size"]].to_numpy()
        member = Ridge()
    fitted = ek.blend(ek.cross_fit([member], X[:N_TRAIN], SIGNAL[:N_TRAIN], cv=2), "mean")
    ek.save(fitted, "blend.ek")
    assert run("predict blend.ek test.csv -o out.csv --trusted") == 0
    output = read("out.csv")
    assert output["id"].tolist() == TABLE["id"][N_TRAIN:].tolist()
    np.testing.assert_allclose(output["prediction"].astype(float), fitted.predict(X[N_TRAIN:]), rtol=1e-9)


@pytest.mark.parametrize(
    ("saved", "message"), [("pool", "holds a pool"), ("no models", "holds no models"), ("text", "not written by")]
)
def test_predict_refuses_what_cannot_predict(capsys, saved, message):
    pool = ek.cross_fit([RidgeClassifier()], TABLE[["size"]], TABLE["y"], cv=2)
    ek.save(pool if saved == "pool" else ek.blend(pool, "vote"), "blend.ek", models=saved == "pool")
    if saved == "text":
        Path("blend.ek").write_text("id,y")
    assert run("predict blend.ek test.csv -o out.csv --trusted") == 1
    assert message in capsys.readouterr().err


def with_cells(name, cells):
    column = TABLE[name].astype(object)
    column[list(cells)] = list(cells.values())
    return TABLE.assign(**{name: column})


AMBIGUOUS_DAYS = [f"{1 + row % 12:02}/{1 + row // 12:02}/2024" for row in range(len(TABLE))]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, "--target sise", "Did you mean 'size'?"),
        (TABLE.assign(y="no"), "", "is 'no' in every row"),
        (with_cells("y", {0: "", 7: "NA"}), "", "no value in 2 rows (2, 9)"),
        (TABLE, "--task regression --target code", "'A1' is not a"),
        (TABLE, "--target id", "too many for classes"),
        (with_cells("size", {1: "#DIV/0!"}), "", "row 3, column 'size': '#DIV/0!' is not a plain number"),
        (TABLE.assign(size=[f"({row}.5)" for row in range(len(TABLE))]), "", "--categories"),
        (with_cells("size", {1: "inf"}), "", "row 3, column 'size': 'inf' is not a finite number"),
        (TABLE, "--drop y", "both --drop and --target"),
        (TABLE, "--drop size code cover", "no column left"),
        (TABLE, "--weights size", "negative weight"),
        (TABLE, "--groups cover", "the group 'cover' has no value"),
        (TABLE, "--time code", "not all dates"),
        (TABLE.assign(day=AMBIGUOUS_DAYS), "--time day", "the day or the month"),
        (TABLE, "--positive maybe", "'maybe' is unknown"),
        (TABLE, "--metric acuracy", "accuracy"),
        (TABLE, "--target size --threshold 0.3", "for two classes"),
        (TABLE, "--target size --probabilities", "--task classification"),
        (TABLE, "-o out.csv", "--test"),
        (TABLE, "--test test.csv -o test.csv", "never overwritten"),
        (TABLE, "--save train.csv", "never overwritten"),
        (TABLE, "--test test.csv -o out.csv --save out.csv", "two outputs"),
        (TABLE, "--test test.csv -o out.xlsx", "no format"),
        (TABLE, "--save missing/blend.ek", "no folder"),
        (TABLE, "--report out.csv", ".html"),
        (TABLE, "--test missing.csv", "no file"),
        (TABLE, "--test narrow.csv -o out.csv", "lacks 2 columns of the training rows: 'code', 'cover'"),
        (with_cells("size", {63: "big"}), "--test test.csv", "test.csv, row 5, column 'size': 'big' is not a number"),
        (TABLE.assign(day=["2024-01-31"] * 71 + ["soon"]), "--test test.csv", "row 13, column 'day': 'soon'"),
    ],
)
def test_a_refusal_comes_before_any_fit(monkeypatch, capsys, table, options, message):
    monkeypatch.setattr(ek.Pool, "add", lambda *_, **__: pytest.fail("fitted"))
    write(table)
    TABLE[["id", "size"]].to_csv("narrow.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(f"{FIT} {options}") == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_late_failure_keeps_the_blend_and_the_other_outputs(pools, monkeypatch, capsys):
    def fail(*_):
        raise OSError("The disk is full.")

    monkeypatch.setattr(fit, "write_report", fail)
    assert run(f"{FIT} --test test.csv -o out.csv --report report.html") == 1
    printed = capsys.readouterr().err
    assert "The disk is full." in printed
    (kept,) = re.findall(r"kept in (\S+\.ek)", printed)
    assert main(["predict", kept, "test.csv", "-o", "again.csv", "--trusted"]) == 0
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


def test_seconds_go_to_a_search_for_more_members(pools, monkeypatch, capsys):
    def two_candidates(pool, seconds):
        assert seconds == 30
        return ek.grow(pool, candidates={"ridge": make_pipeline(ek.Prepare(), Ridge()), "mean": DummyRegressor()})

    monkeypatch.setattr(fit, "grow", two_candidates)
    monkeypatch.setattr(families, "first_members", lambda profile: {"tree": cheap_members(profile)["tree"]})
    write(TABLE.assign(y=SIGNAL))
    assert run(f"{FIT} --seconds 30") == 0
    assert "Tried 2 more candidates, and kept 'ridge'." in capsys.readouterr().out
    assert pools[0].names == ["tree", "ridge"]


def test_a_member_that_fails_is_left_out(pools, monkeypatch, capsys):
    monkeypatch.setattr(families, "first_members", lambda profile: cheap_members(profile) | {"raw": GaussianNB()})
    assert run(FIT) == 0
    assert pools[0].names == ["smooth", "tree"]
    assert "'raw'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "?", "2"], [1.5, "gap", 2]),
        (["$1,200", "", "$3"], [1200, "gap", 3]),
        (["007", "NA", "7"], ["007", "gap", "7"]),
        (["None", "", "NA", "EU"], ["None", "gap", "NA", "EU"]),
        (["Ko\u0308ln", "Köln"], ["Köln", "Köln"]),
        (["TRUE", "", "false"], [1, "gap", 0]),
    ],
)
def test_what_a_column_is_read_as(cells, expected):
    Path("table.csv").write_text("".join(f"a;{cell}\n" for cell in ["x", *cells]), "utf-8")
    column = read_feature(read_rows(Path("table.csv")), "x")
    assert column.astype(object).where(column.notna(), "gap").tolist() == expected


def test_a_zone_does_not_shift_the_hour_and_sorted_dates_get_a_hint(pools, capsys):
    when = pd.Series(pd.date_range("2011-06-01", periods=len(TABLE), freq="h"))
    table = TABLE.assign(when=when, y=SIGNAL + when.index / 9)
    write(table)
    table[:N_TRAIN].assign(when=when.dt.tz_localize("Asia/Tokyo")).to_parquet("train.parquet")
    table[N_TRAIN:].assign(when=when.astype(str) + "-04:00").to_csv("zoned.csv", index=False)
    written = []
    for train in ("train.csv", "train.parquet"):
        assert run(f"fit {train} --target y --test test.csv -o plain.csv --save blend.ek") == 0
        assert run("predict blend.ek zoned.csv -o out.csv --trusted") == 0
        written += [pd.read_csv(name)["y"] for name in ("plain.csv", "out.csv")]
    np.testing.assert_allclose(written, [written[0]] * 4)
    assert "pass --time when" in capsys.readouterr().out


def test_dates_of_open_order_are_refused_in_the_terms_of_the_shell(capsys):
    write(TABLE.assign(day=AMBIGUOUS_DAYS))
    assert run(FIT) == 1
    assert re.search("Column 'day' .* the day or the month .* as 2024-12-31 in the file", capsys.readouterr().err)


def test_an_interrupted_search_still_delivers_and_says_so(pools, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ensemblekit._grow.search.Search.run", interrupt)
    with warnings.catch_warnings(action="always"):
        assert run(f"{FIT} --seconds 5 --test test.csv -o out.csv") == 130
    errors = capsys.readouterr().err
    assert "Ctrl-C again" in errors and "pool" not in errors and len(read("out.csv")) == 12


def test_the_report_scores_the_blend_that_was_delivered_on_the_test_rows_with_a_target(capsys):
    table = TABLE.copy()
    table.loc[N_TRAIN, "y"] = ""
    write(table)
    assert run(f"{FIT} --test test.csv --report report.html") == 0
    printed = capsys.readouterr().out
    score = float(re.search(r"On 11 rows of test.csv with a target, log_loss is ([\d.]+\d)", printed)[1])
    page = Path("report.html").read_text("utf-8")
    shown = re.search(r"These 11 rows played no part .*? of the adaptive mix is ([\d.]+\d)", page)[1]
    assert float(shown) == pytest.approx(score, rel=1e-3)
    assert "could not be calculated" not in page and re.search(r"^best .* reference$", printed, re.MULTILINE)


@pytest.mark.parametrize("table", [TABLE, TABLE.assign(y=SIGNAL)], ids=["classes", "numbers"])
def test_training_rows_are_predicted_but_never_scored_as_new(table, capsys):
    write(table)
    assert run(f"{FIT} --test train.csv -o out.csv --save blend.ek") == 0
    printed = capsys.readouterr().out
    assert "No score on train.csv. The blend was trained on 60 of these 60 rows" in printed
    assert "with a target" not in printed
    assert len(read("out.csv")) == N_TRAIN
    assert run("predict blend.ek train.csv -o again.csv --trusted") == 0
    assert "does not keep its training rows" in capsys.readouterr().out
