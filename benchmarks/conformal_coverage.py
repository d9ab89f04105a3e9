"""Does `ek.confidence` keep its promises? Repeat each scenario with fresh data, and judge it on many new rows.

    python -m benchmarks.conformal_coverage [runs]

At a nominal 90%, the mean coverage should lie between 88% and 93%, overall and on rows with a single view, and
`max_error` should be exceeded in at most 10% of runs. The exit status is 1 if any scenario falls short.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

import ensemblekit as ek

NOISE = np.array([1.0, 1.3, 1.7])  # of the three views
GROUP_SIZE = 10


@dataclass(frozen=True)
class Scenario:
    n_classes: int  # 0 for regression
    max_error: float
    combiner: str = "auto"
    rows: int = 1000
    absent: float = 0.3
    absent_later: float | None = None  # if views go missing more often in the new rows
    signal: float = 2.0
    flipped: float = 0.0  # mistakes that no member can foresee
    extra: str = ""


SCENARIOS = {
    "two classes": Scenario(2, 0.05),
    "five classes": Scenario(5, 0.15),
    "regression": Scenario(0, 0.85),
    "fitted views, three classes": Scenario(3, 0.1, extra="fitted"),
    "fitted views, regression": Scenario(0, 0.8, extra="fitted"),
    "votes": Scenario(3, 0.08, "vote"),
    "300 rows": Scenario(2, 0.06, "mean", rows=300),
    "groups": Scenario(2, 0.04, "mean", rows=2000, extra="groups"),
    "groups, regression": Scenario(0, 0.92, "mean", rows=2000, extra="groups"),
    "row weights": Scenario(2, 0.06, "mean", extra="weights"),
    "time order": Scenario(0, 0.92, "mean", rows=2000, extra="time"),
    "views lost later": Scenario(3, 0.1, absent=0, absent_later=0.3),
    "views lost later, regression": Scenario(0, 1.0, absent=0, absent_later=0.3),
    # The hardest case for abstention: every threshold is just over the limit, so any answer at all exceeds it.
    "error just over the limit": Scenario(2, 0.1, "mean", signal=8, flipped=0.11),
}


def draw(scenario, rows, absent, rng):
    """Three noisy views of the truth, of shape (views, rows, width); the truth; and what goes with the rows."""
    width, row_metadata = max(scenario.n_classes, 1), {}
    y = rng.integers(width, size=rows) if scenario.n_classes else rng.normal(0, 2, rows)
    noise = rng.normal(size=(len(NOISE), rows, width))
    if scenario.extra in ("groups", "time"):  # neighbours share half of their noise, and their class
        first = np.arange(rows) // GROUP_SIZE * GROUP_SIZE
        noise = (noise + rng.normal(size=noise.shape)[:, first]) / np.sqrt(2)
        y = y[first] if scenario.n_classes else y
        row_metadata = {"groups": first} if scenario.extra == "groups" else {"ordered": True}
    if scenario.extra == "weights":  # the rows that count most are the hardest
        row_metadata = {"sample_weight": rng.choice([1.0, 4.0], rows)}
        noise *= np.where(row_metadata["sample_weight"] > 1, 1.2, 0.6)[:, None]
    views = (scenario.signal * np.eye(width)[y] if scenario.n_classes else y[:, None]) + NOISE[:, None, None] * noise
    missing = rng.random(views.shape[:2]) < absent
    missing[:, missing.all(axis=0)] = False
    views[missing] = np.nan
    return views, np.where(rng.random(rows) < scenario.flipped, 1 - y, y), row_metadata


def as_pool(scenario, views, y, row_metadata):
    predictions = softmax(views, axis=2) if scenario.n_classes else views[..., 0]
    return ek.Pool.from_predictions(dict(zip("abc", predictions)), y, **row_metadata)


def run(scenario, seed, new_rows):
    """The coverage, the share answered and the error among those, for one blend."""
    rng = np.random.default_rng(seed)
    old = draw(scenario, scenario.rows, scenario.absent, rng)
    views, y, row_metadata = draw(scenario, new_rows, scenario.absent_later or scenario.absent, rng)
    if scenario.extra == "fitted":
        model = LogisticRegression() if scenario.n_classes else LinearRegression()
        columns = np.arange(views.shape[0] * views.shape[2]).reshape(len(views), -1).tolist()
        pool = ek.cross_fit({name: ek.View(model, own) for name, own in zip("abc", columns)}, np.hstack(old[0]), old[1])
        new = np.hstack(views)
    else:
        pool, new = as_pool(scenario, *old), as_pool(scenario, views, y, row_metadata)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Abstaining on every row")
        table = ek.confidence(ek.blend(pool, scenario.combiner), new, max_error=scenario.max_error)

    weights = row_metadata.get("sample_weight", np.ones(new_rows))
    if scenario.n_classes:
        covered = np.array([truth in plausible for truth, plausible in zip(y, table["set"])])
        losses, power = table["prediction"].to_numpy() != y, 1
    else:
        covered = ((table["low"] <= y) & (y <= table["high"])).to_numpy()
        losses, power = (table["prediction"].to_numpy() - y) ** 2, 2
    alone, answered = (~np.isnan(views[..., 0])).sum(axis=0) == 1, ~table["abstain"].to_numpy()
    error = np.average(losses[answered], weights=weights[answered]) ** (1 / power) if answered.any() else 0
    return {
        "coverage": np.average(covered, weights=weights),
        "single view": np.average(covered[alone], weights=weights[alone]),
        "answered": np.average(answered, weights=weights),
        "exceeded": error > scenario.max_error,
    }


def simulate(names, runs, new_rows=20_000):
    """The means over the runs of each scenario, and whether they keep the promises."""
    means = {
        name: pd.DataFrame([run(SCENARIOS[name], seed, new_rows) for seed in range(runs)]).mean() for name in names
    }
    table = pd.DataFrame(means).T
    covers = table["coverage"].between(0.88, 0.93) & table["single view"].between(0.88, 0.93)
    return table.assign(kept=covers & (table["exceeded"] <= 0.1))


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    result = simulate(SCENARIOS, runs)
    print(f"Means of {runs} runs, each judged on 20,000 new rows, at a nominal coverage of 90%")
    print(result.to_string(float_format="{:.1%}".format))
    sys.exit(not result["kept"].all())
