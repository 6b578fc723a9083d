"""`make bench-gpu`: kernels on 2^26 elements, beside a copy, PyTorch eager and torch.compile.

Contenders take turns, each timed with CUDA events around a few calls that allocate their results.
The table goes to standard output as Markdown.
"""

import argparse
import statistics
import time

import torch

import lanewise as lw

SIZE = 2**26
ROUNDS, CALLS = 9, 10
TYPES = (torch.float32, torch.bfloat16, torch.float16)


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))


ROWS, LONG_ROWS = (2**14, 2**12), (2**6, 2**20)
# Each has a name, the shapes of its inputs, and its code.
FUNCTIONS = [
    ("add", [(SIZE,)] * 2, lambda a, b: a + b),
    ("exp", [(SIZE,)], lambda x: torch.exp(x)),
    ("log", [(SIZE,)], lambda x: torch.log(x)),
    ("tanh", [(SIZE,)], lambda x: torch.tanh(x)),
    ("sin", [(SIZE,)], lambda x: torch.sin(x)),
    ("sigmoid", [(SIZE,)], lambda x: torch.sigmoid(x)),
]
FUSED = [
    ("weight merge", [(SIZE,)] * 3, lambda w, a, b: w + 0.6 * (a - w) + 0.4 * (b - w)),
    ("scale, bias, ReLU", [ROWS, ROWS[1:], ROWS[1:]], lambda x, w, b: torch.relu(x * w + b)),
    ("SwiGLU", [(SIZE,)] * 2, lambda gate, x: gate * torch.sigmoid(gate) * x),
    ("tanh-GELU", [(SIZE,)], gelu),
    ("mish", [(SIZE,)], lambda x: x * torch.tanh(torch.log1p(torch.exp(x)))),
]
REDUCTIONS = [
    ("sum", [(SIZE,)], lambda x: x.sum()),
    ("sum of columns", [ROWS], lambda x: x.sum(0)),
    ("mean squared error", [(SIZE,)] * 2, lambda a, b: ((a - b) ** 2).mean()),
    ("logsumexp of rows", [ROWS], lambda x: torch.logsumexp(x, -1)),
    ("softmax of rows", [ROWS], lambda x: torch.softmax(x, -1)),
    ("cumsum of rows", [LONG_ROWS], lambda x: torch.cumsum(x, -1)),
]
TABLES = {"functions": FUNCTIONS, "fused": FUSED, "reductions": REDUCTIONS}


def microseconds(contenders):
    """The median time of a call, for each contender."""
    times = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for call, samples in zip(contenders, times, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            call()
            start.record()
            for _ in range(CALLS):
                call()
            end.record()
            end.synchronize()
            samples.append(start.elapsed_time(end) * 1000 / CALLS)
    return [statistics.median(samples) for samples in times]


def row(name, shapes, function, dtype):
    low = 0.01 if name == "log" else -5
    inputs = [torch.empty(shape, dtype=dtype, device="cuda").uniform_(low, 5) for shape in shapes]
    torch.compiler.reset()
    kernel, compiled = lw.kernel(function), torch.compile(function, dynamic=False)
    result = kernel(*inputs)
    exact = function(*(x.double() for x in inputs))
    tolerance = 16 * torch.finfo(dtype).eps
    torch.testing.assert_close(result.double(), exact, rtol=tolerance, atol=tolerance)
    source, target = inputs[0], torch.empty_like(inputs[0])
    calls = [lambda f=f: f(*inputs) for f in (kernel, function, compiled)]
    ours, eager, inductor, copy = microseconds([*calls, lambda: target.copy_(source)])
    moved = sum(x.nbytes for x in (*inputs, result))
    of_copy = (moved / ours) / (2 * source.nbytes / copy)
    figures = f"{ours:.0f} | {of_copy:.0%} | {eager / ours:.2f} | {inductor / ours:.2f}"
    return f"| {name} | {str(dtype).removeprefix('torch.')} | {figures} |"


def host_microseconds(function, x):
    function(x)
    start = time.perf_counter()
    for _ in range(2000):
        function(x)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 2000 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    tables = parser.parse_args().tables
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Kernel | Type | µs | Of a copy's bandwidth | vs eager | vs torch.compile |")
    print("|---|---|--:|--:|--:|--:|")
    for table in tables:
        for case in TABLES[table]:
            for dtype in TYPES[:2] if table == "reductions" else TYPES:
                print(row(*case, dtype), flush=True)
    small = torch.ones(64, device="cuda")
    ours, eager = (host_microseconds(f, small) for f in (lw.exp, torch.exp))
    print(f"\nA call of exp on 64 elements takes {ours:.1f} µs; PyTorch's takes {eager:.1f} µs.")


if __name__ == "__main__":
    main()
