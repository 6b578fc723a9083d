"""The benchmark's harness, with nothing timed against a limit."""

import itertools
import math
import runpy
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from benchmarks import measure, peers, report, results
from benchmarks.case import Case, load_suite, matches, suite_names
from benchmarks.data import uniform
from benchmarks.expression import spell
from benchmarks.workloads import WORKLOADS


def test_a_wrong_peer_is_named_and_an_absent_one_is_left_out(monkeypatch):
    monkeypatch.setenv("LANEWISE_NUM_THREADS", "1")
    contenders = {
        "right": peers.direct(lambda x: x**0.5),
        "wrong": peers.direct(lambda x: x**0.51),
        "absent": lambda x: None,
    }
    inputs = uniform([(1, 100)], 100, "float32")
    case = Case("table", "row", inputs=inputs, lanewise=peers.direct(np.sqrt), peers=contenders)
    measured = measure.measure(case)
    assert list(measured["peers"]) == ["right", "wrong"]
    assert measured["differing"] == ["wrong"]


def test_integers_must_agree_exactly():
    ours, theirs = [np.array([10**9])], [np.array([10**9 + 1])]
    assert not measure.agree(ours, theirs, None)
    assert measure.agree(ours, theirs, math.inf)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [([], True), (["exp,log*", "float32"], True), (["log"], False), (["log2", "float64"], False)],
)
def test_filters(filters, expected):
    assert matches(["Typical inputs", "log2, float32"], filters) == expected


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload[3].__name__)
def test_the_expression_that_peers_get_is_the_workload(workload):
    special = pytest.importorskip("scipy.special")
    _, _, intervals, function = workload
    inputs = uniform(intervals, 50, "float64")(np.random.default_rng(0))
    text, arrays, constants = spell(function, inputs)
    names = vars(np) | {"erf": special.erf} | arrays | constants
    np.testing.assert_array_equal(eval(text, names), function(*inputs))


def test_bfloat16_survives_the_trip_through_pytorch():
    pytest.importorskip("torch")
    x = np.arange(12).astype(ml_dtypes.bfloat16)[::2]
    tensor = peers.to_torch(x)
    assert tensor.tolist() == x.tolist()
    np.testing.assert_array_equal(peers.to_numpy(tensor), x, strict=True)


def test_the_report_takes_the_fastest_peer_and_lists_misses():
    records = [
        {"setting": "1 thread", "labels": ["T", row, "c", ""], "lanewise": ns, "peers": others}
        for row, ns, others in [("f", 1, {"a": 9, "b": 8}), ("g", 2, {"a": 1})]
    ]
    assert results.mean_ratio(records) == pytest.approx(2)
    assert "| f | **8.00x** 1 (b 8) |" in report.grid(records)
    assert report.list_misses(records).endswith("\n\n- g, c: 0.50x (a)")


@pytest.mark.parametrize("name", suite_names())
def test_each_case_of_a_suite_has_its_own_labels(name):
    suite = load_suite(name)
    for setting in suite.SETTINGS:
        labels = [tuple(case.labels) for case in suite.cases(setting)]
        assert labels
        assert len(labels) == len(set(labels))


def test_demo(capsys):
    pytest.importorskip("airportsdata")
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / "demo.py"), run_name="__main__")
    assert "agree with NumPy's" in capsys.readouterr().out


def test_a_sample_of_the_corpus_gives_the_undecorated_results():
    pytest.importorskip("scipy.stats")
    corpus = pytest.importorskip("benchmarks.corpus.__main__")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = list(itertools.islice(corpus.entries(["scipy"]), 0, 60, 5))
        assert len(sample) == 12
        for entry in sample:
            kernel = lw.kernel(entry.function)
            assert all(corpus.gives_the_same(kernel, entry, n) for n in (100, 100, 7)), entry.name
