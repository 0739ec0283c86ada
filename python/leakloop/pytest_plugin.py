"""The marker `no_leaks` and the option `--leakloop-ops`. pytest finds this module through the package's entry point."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from leakloop import fake_gpu
from leakloop.inside import watching
from leakloop.reporting import gate, text
from leakloop.reporting.fake_gpu import rows
from leakloop.reporting.record import Refusal
from leakloop.testing import assert_steady
from leakloop.watch.facts.series import MIN_SAMPLES


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakloop")
    group.addoption(
        "--leakloop-ops",
        action="store_true",
        help="fuzz the op of each gradcheck, gradgradcheck and opcheck call, and fail its test on a leak or a fault",
    )
    group.addoption("--leakloop-seconds", type=float, metavar="SECONDS", help="fuzz each example for this long")
    group.addoption("--leakloop-export", type=Path, metavar="DIR", help="also write each example as a target file")
    group.addoption("--leakloop-fake-gpu", metavar="SIZE", help="run the tests on a GPU that computes nothing")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The fake must be there before a conftest.py imports PyTorch."""
    size = early_config.known_args_namespace.leakloop_fake_gpu
    try:
        fake_gpu.use_if_wanted() if size is None else fake_gpu.use_fake_gpu(size)
    except Refusal as refusal:
        raise pytest.UsageError(str(refusal)) from None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if fake := fake_gpu.loaded():
        for label, words in rows(fake.to_json(), lambda file, line: f"{file}:{line}"):
            terminalreporter.line(f"{label:<9} {words}", yellow=True)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("leakloop_ops") or config.getoption("leakloop_export"):
        from leakloop.ops.harvest import Harvest

        config.pluginmanager.register(Harvest(config))
    config.addinivalue_line(
        "markers",
        "no_leaks(allow=(), host=False, iterations=30, max_peak=None): fail unless the memory of the test's loop is "
        "steady, and its peak within that size; a test without a loop is called that many more times",
    )


def _check(
    name: str,
    test: Callable[[], object],
    allow: Iterable[str] = (),
    host: bool = False,
    iterations: int = 30,
    max_peak: int | str | None = None,
) -> None:
    __tracebackhide__ = True
    limit = None if max_peak is None else gate.size_of(max_peak)
    with watching(allow, host, name=name) as report:
        test()
    record = gate.judged(report.to_dict(), limit)
    if not gate.is_over(record) and report.verdict == "undecided" and report.iterations < MIN_SAMPLES:
        vars(test)["__name__"] = name
        assert_steady(test, iterations, allow, host, limit)
    elif gate.exit_code(record) != 0:
        pytest.fail(text.to_text(record), pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Only the test function is watched, and not its fixtures."""
    marker = item.get_closest_marker("no_leaks")
    if marker is None or not isinstance(item, pytest.Function):
        yield
        return
    test = item.obj

    @functools.wraps(test)
    def checked(*arguments: Any, **fixtures: Any) -> None:
        __tracebackhide__ = True
        if inspect.iscoroutinefunction(test):
            pytest.fail("no_leaks cannot run an async test; use `with leakloop.watching()` in it", pytrace=False)
        _check(item.name, functools.partial(test, *arguments, **fixtures), *marker.args, **marker.kwargs)

    item.obj = checked
    yield
    item.obj = test
