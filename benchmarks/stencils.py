"""Workloads with views, each as plain NumPy and as the loops that one would write for Numba.

JAX and PyTorch run the NumPy code, except where their own idiom is quicker. The loops' `prange`
becomes Numba's when they are compiled.
"""

import numpy as np

prange = range
STEPS = 20
FLOAT = np.float32
TO_XYZ = np.array([[0.41, 0.36, 0.18], [0.21, 0.72, 0.07], [0.02, 0.12, 0.95]], FLOAT)


def line_inside(u):
    return 0.25 * (u[:-2] + u[2:]) + 0.5 * u[1:-1]


def plane_inside(u):
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def cube_inside(u):
    across = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return 0.125 * (across + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]) + 0.25 * u[1:-1, 1:-1, 1:-1]


def in_time(inside):
    """Steps that replace all but the border."""

    def steps(u):
        u = u.copy()
        for _ in range(STEPS):
            u[(slice(1, -1),) * u.ndim] = inside(u)
        return u

    return steps


def line_loops(u):
    a, b = u.copy(), np.empty_like(u)
    b[0], b[-1] = u[0], u[-1]
    for _ in range(STEPS):
        for i in prange(u.size - 2):
            b[i + 1] = 0.25 * (a[i] + a[i + 2]) + 0.5 * a[i + 1]
        a, b = b, a
    return a


def plane_loops(u):
    a, b = u.copy(), u.copy()
    for _ in range(STEPS):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                b[i + 1, j + 1] = 0.25 * (
                    a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2]
                )
        a, b = b, a
    return a


def cube_loops(u):
    a, b = u.copy(), u.copy()
    for _ in range(STEPS):
        for i in prange(u.shape[0] - 2):
            for j in range(u.shape[1] - 2):
                for k in range(u.shape[2] - 2):
                    across = a[i, j + 1, k + 1] + a[i + 2, j + 1, k + 1]
                    across += a[i + 1, j, k + 1] + a[i + 1, j + 2, k + 1]
                    across += a[i + 1, j + 1, k] + a[i + 1, j + 1, k + 2]
                    b[i + 1, j + 1, k + 1] = 0.125 * across + 0.25 * a[i + 1, j + 1, k + 1]
        a, b = b, a
    return a


def periodic(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def periodic_loops(u):
    out, (n, m) = np.empty_like(u), u.shape
    for i in prange(n):
        above, row, below = u[(i + n - 1) % n], u[i], u[(np.int64(i) + 1) % n]
        for j in range(m - 2):
            out[i, j + 1] = above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * row[j + 1]
        for j in (0, m - 1):
            out[i, j] = above[j] + below[j] + row[j - 1] + row[(j + 1) % m] - 4 * row[j]
    return out


def limiter(u):
    """An advection step with van Leer's slopes."""
    d = u[1:] - u[:-1]
    product = d[:-1] * d[1:]
    flux = u[1:-1] + 0.3 * np.where(product > 0, 2 * product / (d[:-1] + d[1:]), 0.0)
    return u[2:-1] - 0.4 * (flux[1:] - flux[:-1])


def limiter_loops(u):
    out = np.empty(u.size - 3)
    for i in prange(out.size):
        a, b, c = u[i + 1] - u[i], u[i + 2] - u[i + 1], u[i + 3] - u[i + 2]
        left = u[i + 1] + 0.3 * (2 * a * b / (a + b) if a * b > 0 else 0.0)
        right = u[i + 2] + 0.3 * (2 * b * c / (b + c) if b * c > 0 else 0.0)
        out[i] = u[i + 2] - 0.4 * (right - left)
    return out


def staggered(ex, ey, hz):
    """Maxwell's equations on Yee's grid."""
    ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
    for _ in range(STEPS):
        staggered_step(ex, ey, hz)
    return ex, ey, hz


def staggered_step(ex, ey, hz):
    ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
    ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
    hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def staggered_step_jax(ex, ey, hz):
    ey = ey.at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1]))
    ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
    curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
    return ex, ey, hz.at[:-1, :-1].set(hz[:-1, :-1] - 0.7 * curl)


def staggered_loops(ex, ey, hz):
    ex, ey, hz, (n, m) = ex.copy(), ey.copy(), hz.copy(), hz.shape
    for _ in range(STEPS):
        for i in prange(n):
            for j in range(m if i else 0):
                ey[i, j] -= 0.5 * (hz[i, j] - hz[np.int64(i) - 1, j])
            for j in range(m - 1):
                ex[i, j + 1] -= 0.5 * (hz[i, j + 1] - hz[i, j])
        for i in prange(n - 1):
            for j in range(m - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])
    return ex, ey, hz


def luma_chroma(rgb):
    """uint8 RGB to YCbCr."""
    r, g, b = (np.asarray(rgb[..., i], dtype=np.float32) for i in range(3))
    y = 0.299 * r + 0.587 * g + 0.114 * b
    planes = [y, 128 + 0.49 * (b - y), 128 + 0.7 * (r - y)]
    return np.asarray(np.stack(planes, -1), dtype=np.uint8)


def luma_chroma_loops(rgb):
    out = np.empty_like(rgb)
    source, result = rgb.ravel(), out.ravel()
    for i in prange(source.size // 3):
        r, g, b = FLOAT(source[3 * i]), FLOAT(source[3 * i + 1]), FLOAT(source[3 * i + 2])
        y = FLOAT(0.299) * r + FLOAT(0.587) * g + FLOAT(0.114) * b
        result[3 * i] = np.int32(y)
        result[3 * i + 1] = np.int32(FLOAT(128) + FLOAT(0.49) * (b - y))
        result[3 * i + 2] = np.int32(FLOAT(128) + FLOAT(0.7) * (r - y))
    return out


def colour_matrix(rgb, matrix):
    return np.sqrt((rgb * rgb) @ matrix.T)


def colour_matrix_loops(rgb, matrix):
    out = np.empty_like(rgb)
    source, result = rgb.ravel(), out.ravel()
    (a, b, c), (d, e, f), (g, h, k) = matrix[0], matrix[1], matrix[2]
    for i in prange(source.size // 3):
        x, y, z = source[3 * i] ** 2, source[3 * i + 1] ** 2, source[3 * i + 2] ** 2
        result[3 * i] = np.sqrt(a * x + b * y + c * z)
        result[3 * i + 1] = np.sqrt(d * x + e * y + f * z)
        result[3 * i + 2] = np.sqrt(g * x + h * y + k * z)
    return out


def rotary_halves(x, cos, sin):
    return x * cos + np.concatenate([-x[..., 32:], x[..., :32]], -1) * sin


def rotary_halves_loops(x, cos, sin):
    out = np.empty_like(x)
    for h in prange(x.shape[0]):
        for t in range(x.shape[1]):
            for j in range(32):
                a, b = x[h, t, j], x[h, t, j + 32]
                out[h, t, j] = a * cos[t, j] - b * sin[t, j]
                out[h, t, j + 32] = b * cos[t, j + 32] + a * sin[t, j + 32]
    return out


def rotary_pairs(x, cos, sin):
    a, b = x[..., 0::2], x[..., 1::2]
    return np.stack([a * cos - b * sin, a * sin + b * cos], -1).reshape(x.shape)


def rotary_pairs_loops(x, cos, sin):
    out, c, s = np.empty_like(x), cos.ravel(), sin.ravel()
    for h in prange(x.shape[0]):
        source, result = x[h].ravel(), out[h].ravel()
        for j in range(c.size):
            a, b = source[2 * j], source[2 * j + 1]
            result[2 * j], result[2 * j + 1] = a * c[j] - b * s[j], a * s[j] + b * c[j]
    return out


def gated(x):
    half = x.shape[-1] // 2
    gate, value = x[:, :half], x[:, half:]
    return gate / (1 + np.exp(-gate)) * value


def gated_loops(x):
    half = x.shape[-1] // 2
    out = np.empty((x.shape[0], half), x.dtype)
    for i in prange(x.shape[0]):
        for j in range(half):
            out[i, j] = x[i, j] / (FLOAT(1) + np.exp(-x[i, j])) * x[i, half + j]
    return out


def overlaps(a, b):
    """Intersection over union of each pair of boxes."""
    areas = [(x[:, 2] - x[:, 0]) * (x[:, 3] - x[:, 1]) for x in (a, b)]
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    sides = np.clip(high - low, 0, None)
    shared = sides[..., 0] * sides[..., 1]
    return shared / (areas[0][:, None] + areas[1] - shared)


def overlaps_loops(a, b):
    out, c = np.empty((len(a), len(b)), a.dtype), b.T.copy()
    areas = (c[2] - c[0]) * (c[3] - c[1])
    for i in prange(len(a)):
        left, top, right, bottom = a[i, 0], a[i, 1], a[i, 2], a[i, 3]
        area = (right - left) * (bottom - top)
        for j in range(len(b)):
            width = max(min(right, c[2, j]) - max(left, c[0, j]), FLOAT(0))
            shared = width * max(min(bottom, c[3, j]) - max(top, c[1, j]), FLOAT(0))
            out[i, j] = shared / (area + areas[j] - shared)
    return out


def interp(x, xp, fp):
    return np.interp(x, xp, fp)


def interp_torch(x, xp, fp):
    piece = np.searchsorted(xp[1:-1].contiguous(), x, right=True)
    slopes = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
    return slopes[piece] * (np.clip(x, xp[0], xp[-1]) - xp[piece]) + fp[piece]


def interp_loops(x, xp, fp):
    out, slopes = np.empty_like(x), (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
    for i in prange(x.size):
        point, low, length = min(max(x[i], xp[0]), xp[-1]), 0, slopes.size
        while length > 1:
            half = length // 2
            low, length = low + half * (xp[low + half] <= point), length - half
        out[i] = slopes[low] * (point - xp[low]) + fp[low]
    return out


def look_up(codes, table):
    return table[codes]


def look_up_loops(codes, table):
    out = np.empty(codes.size, table.dtype)
    for i in prange(codes.size):
        out[i] = table[codes[i]]
    return out
