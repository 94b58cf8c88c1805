"""A strict stand-in for CuPy, on NumPy. As in CuPy, host and device arrays mix only through `asarray` and `asnumpy`.

It checks the logic that the GPU shares with the CPU, and the arguments that go to cuBLAS. The card's own kernels are
replaced by plain NumPy in cupyx, so only a card tests those.
"""

from types import SimpleNamespace

import numpy as np

from . import cuda

__all__ = ["asarray", "asnumpy", "cuda", "int64", "linalg", "ndarray"]
int64 = np.int64


def _unwrap(value):
    if isinstance(value, ndarray):
        return value.host
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("a host array was given where a device array is needed")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value


def _wrap(value):
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function):
    def call(*arguments, **options):
        with np.errstate(all="ignore"):  # a card raises no floating-point errors
            return _wrap(function(*_unwrap(arguments), **{key: _unwrap(value) for key, value in options.items()}))

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, host):
        self.host = host

    def __array__(self, *_, **__):
        raise TypeError("a device array was given where a host array is needed")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return _on_device(getattr(ufunc, method))(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__") or name in ("ctypes", "flat"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return _on_device(value) if callable(value) else _wrap(value)

    def __getitem__(self, key):
        return _wrap(self.host[_unwrap(key)])

    def __setitem__(self, key, value):
        self.host[_unwrap(key)] = _unwrap(value)

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self.host)

    def __float__(self):
        return float(self.host)

    @property
    def data(self):
        return SimpleNamespace(ptr=cuda.DevicePointer(self.host))

    def get(self):
        return self.host.copy()


def asarray(value):
    return value if isinstance(value, ndarray) else ndarray(np.array(value))


def asnumpy(value):
    return value.get() if isinstance(value, ndarray) else np.asarray(value)


linalg = SimpleNamespace(eigvalsh=_on_device(np.linalg.eigvalsh))


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _on_device(getattr(np, name))
