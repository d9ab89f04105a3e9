"""`Pretrained`: a fitted model that the user declares to be new to the pool's rows."""

from sklearn.frozen import FrozenEstimator


class Pretrained(FrozenEstimator):
    """A fitted model, frozen, that you declare was trained on none of the pool's rows.

    A member in scikit-learn's `FrozenEstimator` is tested for having seen the rows, by fitting copies of it. Use this
    in its place if that test refuses new rows, or would take too long.

    Parameters
    ----------
    estimator : estimator
        The fitted model. It is never fitted again.

    See Also
    --------
    cross_fit : Takes it as a member.
    Pool.from_ensemble : Open a fitted ensemble into its members.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> old = ek.Pretrained(GaussianNB().fit(X[::2], y[::2]))
    >>> ek.cross_fit({"old": old}, X[1::2], y[1::2]).scores("accuracy").round(2).to_dict()
    {'old': 0.96}
    """
