"""The bundled data sets: their descriptions, citations and readers."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from textwrap import fill

import pandas as pd

_FOLDER = Path(__file__).parent / "_files"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A table with its target, groups of columns and citation, as `load` returns it.

    Attributes
    ----------
    name : str
        The name that `load` takes.
    description : str
        What the rows and the target are.
    X : DataFrame of shape (n_rows, n_features)
        The features. Text columns have the ``category`` dtype, the rest are numbers, and NaN is a missing value.
    y : Series of shape (n_rows,)
        The target, with the index of `X`.
    views : dict of str to list of str
        Groups of related columns, for multimodal ensembles. Each column of `X` is in exactly one.
    groups : Series of shape (n_rows,) or None
        Rows that belong together and should not be split across folds.
    citation : str
        Authors, DOI, licence and the changes made to this copy.

    See Also
    --------
    load : Read a data set.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> data = ek.datasets.load("concrete")
    >>> list(data.views)
    ['binder', 'liquid', 'aggregate', 'curing']
    """

    name: str
    description: str
    X: pd.DataFrame
    y: pd.Series
    views: dict[str, list[str]]
    groups: pd.Series | None
    citation: str

    def __repr__(self) -> str:
        lines = [
            f"Dataset {self.name!r}: {len(self.X):,} rows x {self.X.shape[1]} columns",
            self.description,
            ".views: " + ", ".join(f"{view} ({len(columns)})" for view, columns in self.views.items()),
        ]
        if self.groups is not None:
            lines.append(f".groups: {self.groups.name} ({self.groups.nunique()})")
        lines.append("Features are in .X, the target in .y and the source in .citation.")
        return "\n".join(fill(line, 100, subsequent_indent="  ") for line in lines)


def names() -> list[str]:
    """List the bundled data sets.

    Returns
    -------
    list of str
        The names that `load` takes, sorted.

    See Also
    --------
    load : Read a data set.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> ek.datasets.names()
    ['bikes', 'concrete', 'credit', 'digit_views', 'heart']
    """
    return sorted(_READERS)


def load(name: str) -> Dataset:
    """Read one of the bundled data sets. No download is needed.

    Parameters
    ----------
    name : {"bikes", "concrete", "credit", "digit_views", "heart"}
        Which data set to read:

        - ``"bikes"``: regression on a time series with drift.
        - ``"concrete"``: regression on numeric columns.
        - ``"credit"``: two imbalanced classes, with categorical columns.
        - ``"digit_views"``: ten classes, each row described in six ways (multimodal).
        - ``"heart"``: two classes, with groups and many missing values.

    Returns
    -------
    Dataset
        A new copy, with the features in ``X`` and the target in ``y``.

    See Also
    --------
    names : List the data sets.
    Dataset : What a data set holds.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> data = ek.datasets.load("heart")
    >>> data.X.shape, data.views["imaging"]
    ((920, 13), ['ca', 'thal'])
    """
    if name not in _READERS:
        nearest = get_close_matches(str(name).lower(), names(), n=1, cutoff=0.5)
        guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"There is no data set {name!r}.{guess} The data sets are {', '.join(names())}.")
    return _READERS[name]()


def _read(file: str) -> pd.DataFrame:
    return pd.read_csv(_FOLDER / file)


def _dataset(
    name: str, table: pd.DataFrame, *, description: str, views: dict[str, list[str]], citation: str, groups: str = ""
) -> Dataset:
    X = table.drop(columns="target")
    row_groups = None
    if groups:
        row_groups = X.pop(groups)
    # Text is `object` in pandas 2 and `str` in pandas 3; `category` selects and encodes alike in both.
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return Dataset(name, description, X, y=table["target"], views=views, groups=row_groups, citation=citation)


def _cite(work: str, doi: str, changes: str) -> str:
    return f"{work}. UCI Machine Learning Repository, doi:{doi}. Licence: CC BY 4.0. Changes: {changes}."


def _bikes() -> Dataset:
    return _dataset(
        "bikes",
        _read("bike_hourly.csv.gz"),
        description="Bicycles hired in each hour of 2011 (regression). In time order, with seasonal drift: "
        "split by time.",
        views={
            "calendar": ["season", "mnth", "day", "holiday", "weekday", "workingday"],
            "clock": ["hr"],
            "weather": ["weathersit", "temp", "atemp", "hum", "windspeed"],
        },
        citation=_cite(
            "H. Fanaee-T and J. Gama (2013), Bike Sharing",
            "10.24432/C5W894",
            "the hours of 2011 as in ISLP 0.6.0, without the two columns that sum to the target",
        ),
    )


def _concrete() -> Dataset:
    return _dataset(
        "concrete",
        _read("concrete.csv"),
        description="Compressive strength of concrete in MPa (regression), from its recipe and its age in days.",
        views={
            "binder": ["cement", "slag", "fly_ash"],
            "liquid": ["water", "superplasticizer"],
            "aggregate": ["coarse_aggregate", "fine_aggregate"],
            "curing": ["age"],
        },
        citation=_cite(
            "I-C. Yeh (1998), Concrete Compressive Strength",
            "10.24432/C5PK67",
            "columns renamed and values rounded to 3 decimals",
        ),
    )


def _credit() -> Dataset:
    return _dataset(
        "credit",
        _read("german_credit.csv"),
        description="Loan applicants rated 1 (good risk) or 2 (bad risk). 13 columns are categorical.",
        views={
            "loan": ["duration", "purpose", "amount", "installment_rate", "debtors"],
            "finances": ["checking", "history", "savings", "property", "other_plans", "credits"],
            "work": ["employment", "job"],
            "household": ["personal_status", "residence", "age", "housing", "dependents", "telephone", "foreign"],
        },
        citation=_cite("H. Hofmann (1994), Statlog (German Credit Data)", "10.24432/C5NC77", "columns named"),
    )


def _digit_views() -> Dataset:
    files = {
        "fourier": "fou",
        "profile": "fac",
        "karhunen_loeve": "kar",
        "pixels": "pix",
        "zernike": "zer",
        "morphology": "mor",
    }
    views = {view: _read(f"mfeat/{file}.csv.gz") for view, file in files.items()}
    return _dataset(
        "digit_views",
        pd.concat([*views.values(), _read("mfeat/target.csv")], axis=1),
        description="Handwritten digits 0 to 9, each described in six ways; pixels is a 16 x 15 image. "
        "Sorted by class.",
        views={view: list(table) for view, table in views.items()},
        citation=_cite("R. Duin (1998), Multiple Features", "10.24432/C5HC70", "columns named and a target added"),
    )


def _heart() -> Dataset:
    table = _read("heart.csv").astype({"fbs": float, "exang": float})
    table[["chol", "trestbps"]] = table[["chol", "trestbps"]].replace(0.0, float("nan"))
    return _dataset(
        "heart",
        table,
        description="Patients of four hospitals, 'disease' or 'healthy'. Many tests were not made: imaging is "
        "wholly missing for 476 patients. Sorted by hospital.",
        views={
            "demographics": ["age", "sex"],
            "examination": ["cp", "trestbps", "restecg"],
            "laboratory": ["chol", "fbs"],
            "exercise": ["thalach", "exang", "oldpeak", "slope"],
            "imaging": ["ca", "thal"],
        },
        groups="hospital",
        citation=_cite(
            "A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano (1989), Heart Disease",
            "10.24432/C52P4X",
            "codes spelled out, one row's hospital corrected, the target is num > 0, "
            "and a chol or trestbps of 0 (not measured) is NaN",
        ),
    )


_READERS: dict[str, Callable[[], Dataset]] = {
    "bikes": _bikes,
    "concrete": _concrete,
    "credit": _credit,
    "digit_views": _digit_views,
    "heart": _heart,
}
