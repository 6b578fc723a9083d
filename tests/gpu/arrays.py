"""Moving NumPy arrays of any element type to a GPU and back, bit for bit."""

import numpy as np


class Torch:
    @staticmethod
    def put(array):
        import torch

        raw = torch.from_numpy(np.array(array).view(f"i{array.itemsize}"))
        return raw.cuda().view(getattr(torch, array.dtype.name))

    @staticmethod
    def get(tensor):
        import torch

        assert tensor.is_cuda
        raw = tensor.detach().view(getattr(torch, f"int{8 * tensor.itemsize}"))
        return raw.cpu().numpy().view(str(tensor.dtype).removeprefix("torch."))


class CuPy:
    @staticmethod
    def put(array):
        import cupy

        return cupy.asarray(array)

    @staticmethod
    def get(array):
        return array.get()
