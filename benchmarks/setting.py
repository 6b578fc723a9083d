"""The thread count and instruction set that every contender of a run is held to."""

import os
from dataclasses import dataclass

ALL_THREADS = os.cpu_count() or 1

THREAD_VARIABLES = (
    "LANEWISE_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PJRT_NPROC",
)

HOLD_TO_AVX2 = {
    "LANEWISE_TARGET": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
}

# Page faults would otherwise decide many cases, against the peers. So glibc recycles temporaries
# of up to 32 MB, as in a long-running program, and asks for huge pages for all, as NumPy does.
RECYCLED_BYTES = 2**25
WARM_HEAP = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"
    f":glibc.malloc.mmap_threshold={RECYCLED_BYTES}:glibc.malloc.trim_threshold={2**30}"
}


@dataclass(frozen=True)
class Setting:
    """Libraries read these as they load, so each setting is run in a process of its own."""

    threads: int = 1
    avx2: bool = False

    def __str__(self):
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{threads}, AVX2" if self.avx2 else threads

    def environment(self):
        threads = dict.fromkeys(THREAD_VARIABLES, str(self.threads))
        return WARM_HEAP | threads | (HOLD_TO_AVX2 if self.avx2 else {})


def current_threads():
    """The thread count of the setting that this process runs."""
    return int(os.environ["LANEWISE_NUM_THREADS"])
