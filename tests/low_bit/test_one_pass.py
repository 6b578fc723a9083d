"""A block's scale and its codes are made a few rows at a time, whatever shapes the loops have."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import cpu
from tests.views.against_numpy import check, numbers


def scaled(x):
    return (x - x.max(axis=1, keepdims=True)).astype(np.int32)


def packed_in_rows(x):
    q = scaled(x)
    return np.concatenate([x.min(axis=1, keepdims=True).astype(q.dtype), q[:, :16] ^ q[:, 16:]], 1)


def packed_flat(x):
    q = scaled(x).reshape(-1)
    return q[::2] + 3 * q[1::2]


def by_the_signed_peak(x):
    return x * np.take_along_axis(x, abs(x).argmax(axis=1, keepdims=True), axis=1)


def across_rows(x):
    q = scaled(x).reshape(-1)
    return q[::-2] + q[::2]


def into_the_next_row(x):
    q = scaled(x).reshape(-1)
    return q[: len(q) // 2] + q[1 : len(q) // 2 + 1]


def looked_up_anywhere(x):
    q = scaled(x)
    return q.reshape(-1)[(np.uint8(7) * q.astype(np.uint8))[:, :2]] + q[:, :2]


def in_place(x):
    x[:, :16] = x[:, 16:] + x[::-1].max(axis=1, keepdims=True)
    x.reshape(-1)[::2] *= 2


ONE_PASS = [packed_in_rows, packed_flat, by_the_signed_peak]


@pytest.mark.parametrize(
    "function", [*ONE_PASS, across_rows, into_the_next_row, looked_up_anywhere, in_place]
)
def test_blocks_of_rows_change_nothing(function):
    x = numbers((2501, 32), "float32")
    check(function, x)
    check(function, np.asfortranarray(x))


@pytest.mark.parametrize("function", ONE_PASS)
def test_all_loops_share_one_pass(function, monkeypatch):
    parts, table = [], cpu.block_table
    monkeypatch.setattr(
        cpu, "block_table", lambda part, *rest: parts.append(part) or table(part, *rest)
    )
    kernel, x = lw.kernel(function), numbers((4096, 32), "float32")
    kernel(x)
    assert [len(part.stages) for part in parts] == [kernel.explain(x).loops]


@pytest.mark.parametrize("rows", [1, 70, 128])
def test_unpacking_stores_nothing_on_the_way(rows):
    def unpacked(data, scale):
        codes = (data[:, None, :] >> np.uint8([[0], [4]])).reshape(-1, 32) & 15
        return scale * codes + np.arange(32, dtype=np.float32)

    arguments = numbers((rows, 16), "uint8"), numbers((rows, 1), "float32")
    assert check(unpacked, *arguments).explain(*arguments).loops == 1
