"""Finding GPUs."""

from ..errors import InputError


def memories() -> list[int]:
    """The bytes of memory on each GPU that this process can use. Having none is an error."""
    try:
        from cupy.cuda import runtime
    except ImportError as error:
        raise InputError(
            f"device 'gpu' needs CuPy, which cannot be imported ({error}). Install gramsweep's `gpu` extra,"
            " or use device 'cpu'."
        ) from None
    try:
        found = [runtime.getDeviceProperties(card)["totalGlobalMem"] for card in range(runtime.getDeviceCount())]
        cause = "none is visible"
    except RuntimeError as error:
        found, cause = [], str(error)
    if not found:
        raise InputError(f"device 'gpu' found no GPU: {cause}. Run on a machine with one, or use device 'cpu'.")
    return found
