"""A pytest plugin that skips a test if a peer that it imports is not on this platform."""

import pytest

_PEERS = {"dask", "distributed", "jax", "numba", "pandas", "pyarrow", "torch", "xarray"}


def _skip_if_absent(report, call) -> None:
    error = call.excinfo and call.excinfo.value
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    if error and error.name in _PEERS:
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"needs {error.name}")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _skip_if_absent(report, report.call)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    _skip_if_absent(report, call)
    return report
