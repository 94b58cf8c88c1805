"""Prepare MNIST as Lee et al. (2018) did, for the workflow `nngp-mnist`.

    python examples/prepare_nngp_mnist.py && gramsweep run nngp-mnist

It needs the four .gz files in data/mnist/, from https://github.com/cvdfoundation/mnist. The data is by LeCun, Cortes
and Burges.
"""

import gzip
from pathlib import Path

import numpy as np

SIZES = 1000, 10_000
HELD_OUT = 10_000  # the first rows, which are never trained on


def read(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def balanced(labels: np.ndarray, m: int) -> np.ndarray:
    """The first m/10 rows of each digit. The digits take turns, so that any prefix is balanced too."""
    return np.stack([np.flatnonzero(labels == digit)[: m // 10] for digit in range(10)], axis=1).ravel()


def main(folder: Path, out: Path) -> None:
    images = read(folder / "train-images-idx3-ubyte.gz", 16).reshape(-1, 784)[HELD_OUT:]
    labels = read(folder / "train-labels-idx1-ubyte.gz", 8)[HELD_OUT:]
    tests = read(folder / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    out.mkdir(exist_ok=True)
    for m in SIZES:  # each has its own mean pixel, and so its own files. The sweep scales the rows to unit length
        rows = balanced(labels, m)
        mean = np.float32(images[rows].mean())
        np.save(out / f"train{m}.npy", images[rows] - mean)
        np.save(out / f"labels{m}.npy", labels[rows])
        np.save(out / f"test{m}.npy", tests - mean)
        print(f"{out}: {m:,} training digits, whose mean pixel is {mean:.2f}")


if __name__ == "__main__":
    main(Path("data/mnist"), Path("data/nngp-mnist"))
