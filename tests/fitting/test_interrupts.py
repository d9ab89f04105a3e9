"""The stop button of a real kernel."""

import signal
import sys
import time
from contextlib import suppress

import pytest
from jupyter_client import KernelManager

from ensemblekit._utils.interrupts import stoppable

SETUP = """
import pathlib
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
import ensemblekit as ek

X, y = make_regression(100, 3, random_state=0)

class Endless(MLPRegressor):  # it catches KeyboardInterrupt, warns and returns
    def _backprop(self, *arguments):
        (pathlib.Path(f"started{self.alpha}")).touch()
        return super()._backprop(*arguments)
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager()
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(300)
        assert reply_to(client, client.execute(SETUP))["status"] == "ok"
        yield manager, client, folder
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def reply_to(client, request):
    while (message := client.get_shell_msg(timeout=300))["parent_header"]["msg_id"] != request:
        pass
    return message["content"]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_stop_button_keeps_every_finished_fit_and_no_other(kernel, n_jobs):
    manager, client, folder = kernel
    cell = (
        "members = {f'quick{alpha}': Ridge(alpha) for alpha in range(1, 22)}\n"
        f"members['net'] = Endless(alpha={n_jobs}, max_iter=10**9, n_iter_no_change=10**9)\n"
        f"ek.cross_fit(members, X, y, cv=3, n_jobs={n_jobs}, cache='fits{n_jobs}')"
    )
    request = client.execute(cell, stop_on_error=False)
    deadline = time.monotonic() + 120
    while not (folder / f"started{n_jobs}").exists() or len(list(folder.glob(f"fits{n_jobs}/[!.]*"))) < 63:
        assert time.monotonic() < deadline, "finished fits are held back"
        time.sleep(0.1)
    manager.interrupt_kernel()
    assert reply_to(client, request)["ename"] == "KeyboardInterrupt"
    check = f"assert (len(ek.recover().names), len(ek.Cache('fits{n_jobs}'))) == (21, 63)"
    assert reply_to(client, client.execute(check))["status"] == "ok"


def test_code_that_swallows_everything_is_stopped_when_it_ends():
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    try:
        with pytest.raises(KeyboardInterrupt), stoppable(), suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, inherited)
