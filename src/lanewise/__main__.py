"""`python -m lanewise`: versions, target and threads."""

import platform
from importlib.metadata import version

import lanewise
from lanewise.runtime.jit import available_targets, host_target, llvm

print(f"lanewise {lanewise.__version__}")
print(f"python {platform.python_version()}")
for package in ("numpy", "ml_dtypes", "llvmlite"):
    print(package, version(package))
print("LLVM", ".".join(map(str, llvm().llvm_version_info)))
print(f"target {host_target().name} (available: {', '.join(available_targets())})")
print(f"threads {lanewise.get_num_threads()}")
