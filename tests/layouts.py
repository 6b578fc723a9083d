"""Views of any array library's arrays, for testing that a layout never changes a result."""

import numpy as np

# Each takes a C-ordered array of shape (24, 40, 66).
VIEWS = {
    "dense": lambda a: a,
    "one element": lambda a: a[0, 0, :1],
    "0-d": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
    "misaligned with a tail": lambda a: a.reshape(-1)[3:50_000],
    "every other": lambda a: a[:, :, ::2],
    "every third": lambda a: a.reshape(-1)[::3],
    "padded rows": lambda a: a[:, :, :64],
    "odd rows": lambda a: a[:, 1:, 1:],
    "inner axis of 3": lambda a: a[:, :, :3],
    "transposed": lambda a: a.swapaxes(0, 2),
    "transposed and sliced": lambda a: a.swapaxes(1, 2)[::2, 5:],
}

# Pairs that broadcast.
PAIRS = {
    **{name: (view, view) for name, view in VIEWS.items()},
    "row": (lambda a: a, lambda a: a[0, 0]),
    "column": (lambda a: a, lambda a: a[:, :, :1]),
    "outer": (lambda a: a[:, :1, :1], lambda a: a[0]),
    "scalar": (lambda a: a, lambda a: a[0, 0, 0, ...]),
    "crossed": (lambda a: a[:, :, :40], lambda a: a[:, :, :40].swapaxes(1, 2)),
}


def base(dtype, seed):
    return (np.random.default_rng(seed).standard_normal((24, 40, 66)) * 20).astype(dtype)


def assert_same_bits(got, expected):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    bits = f"u{got.itemsize}"
    differs = (got.view(bits) != expected.view(bits)) & ~((got != got) & (expected != expected))
    assert not differs.any(), f"first at {np.argwhere(differs)[0]}, {differs.sum()} in all"
