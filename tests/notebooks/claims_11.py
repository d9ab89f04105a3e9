"""What the prose of the notebook on a competition claims. notebooks/conftest.py runs this after its last cell."""
# ruff: noqa: F821

folds = pool.scores("rmsle")

# The log target helps, and the folds differ more than the boosters.
assert np.allclose([rmsle(y, raw.clip(0)), folds["lgb"]], [0.53, 0.40], atol=0.005)
assert np.ptp(pool.scores("rmsle", by="fold").loc["lgb"]) > 5 * np.ptp(folds[list(boosters)])
assert 0 < folds["net"] - folds[list(boosters)].max() < 0.02

# The mean of the seeds beats each, and tuning changes little more than a seed does.
assert by_seed.loc["mean", "score"] < folds[list(seeds)].min()
assert round(np.ptp(folds[list(seeds)]), 3) == 0.007
assert 1 < np.ptp(folds[list(trials)]) / np.ptp(folds[list(seeds)]) < 2

# The winner's score flatters. Whether `auto` beats the mean is unclear, and not narrowly so.
assert folds.idxmin() == "cat"
assert np.allclose(table.loc[["cat", "best"], "score"], [0.393, 0.408], atol=0.0005)
assert table.loc["mean", "verdict"] == "better"
low, high = decision.loc["auto", ["gain_low", "gain_high"]]
assert min(-low, high) > 0.1 * (high - low)

# The submission wins the leaderboard, where every member scores lower than in the folds.
assert board.idxmin() == "our submission"
assert board[folds.index].idxmin() != "cat"
assert (board[folds.index] < folds).all()
assert answer.loc["five", "gain"] > 0
assert answer.loc["five", "verdict"] == "unclear"
