"""One card, unless CUDA_VISIBLE_DEVICES hides it."""

import ctypes
import os
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np


class DevicePointer:
    def __init__(self, array):
        self._array = array

    def matrix(self, rows, columns, stride):
        """The column-major matrix that a library would find here. It must lie within the array's allocation."""
        owner, size = self._array if self._array.base is None else self._array.base, self._array.itemsize
        length = size * (stride * (columns - 1) + rows)
        assert stride >= rows
        assert self._array.ctypes.data + length <= owner.ctypes.data + owner.nbytes
        memory = (ctypes.c_char * length).from_address(self._array.ctypes.data)
        return np.ndarray((rows, columns), self._array.dtype, memory, strides=(size, size * stride))


Device = nullcontext
device = SimpleNamespace(get_cublas_handle=lambda: 0, get_cusolver_handle=lambda: 0)
runtime = SimpleNamespace(
    getDeviceCount=lambda: int(os.environ.get("CUDA_VISIBLE_DEVICES") != ""),
    getDeviceProperties=lambda card: {"totalGlobalMem": 16e9},
)


def Stream(non_blocking):
    return nullcontext()
