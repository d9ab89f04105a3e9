"""The error that names a plugin."""


class PluginError(ValueError):
    """A combiner or sampler failed, or returned something that it must not.

    The message names the plugin. If the plugin raised an error of its own, that one is chained as the cause.

    Parameters
    ----------
    message : str
        What went wrong, and the way out.
    fault : str, optional
        The check of `check_combiner` or `check_sampler` that this fails, such as ``"shape"``.

    See Also
    --------
    check_combiner : Find a combiner's faults before you use it.
    MemberError : The error of a base learner.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [1.5, 2.5, 3.5], "b": [2.5, 3.5, 4.5]})
    >>> def wrong_axis(predictions):
    ...     return predictions.mean(axis=1)
    >>> try:
    ...     ek.blend(pool, wrong_axis).predict()
    ... except ek.PluginError as error:
    ...     print(error)
    The combiner 'wrong_axis' gave shape (2,) in place of (3,). Members are on axis 0.
    """

    def __init__(self, message: str, fault: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault
