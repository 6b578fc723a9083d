"""Prints a digest of many reductions' bits: `python -m tests.reductions.digest`."""

import hashlib
import itertools

import lanewise as lw
from tests.reductions.shapes import layouts

CASES = [("sum", "float64"), ("softmax", "float32"), ("logcumsumexp", "float64")]


def digests():
    found = {}
    for name, dtype in CASES:
        hashed = hashlib.sha256()
        for x, axis in itertools.islice(layouts(dtype, scans="cum" in name), 0, None, 3):
            hashed.update(getattr(lw, name)(x, axis).tobytes())
        found[name] = hashed.hexdigest()[:16]
    return found


if __name__ == "__main__":
    print(digests())
