"""Run pytest with the mock driver as the GPU. CPU tensors stand for CUDA's, with no streams."""

import sys

import cupy
import mockcuda
import pytest
import torch

from lanewise.interop.torch.tensors import Tensors
from lanewise.runtime.cuda import cuda_device


def assign(array, index, value):
    array.a[index] = getattr(value, "a", value)


mockcuda.allow([(4096, 2**63)])
cupy.ndarray.__setitem__ = assign  # The mock's CuPy lacks it.
Tensors.device = cuda_device(0)
torch.Tensor.cuda = lambda tensor: tensor
torch.Tensor.is_cuda = True
torch._C._cuda_getCurrentRawStream = lambda index: 0
mockcuda.leave(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *sys.argv[1:]]))
