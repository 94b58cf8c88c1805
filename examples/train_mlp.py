"""Train an MLP on Fashion-MNIST, and save what the workflow `drift` reads. It needs the extra `torch`.

    python examples/train_mlp.py FOLDER_OF_THE_IDX_FILES && gramsweep run drift

Debian's package dataset-fashion-mnist has the files. The data is by Xiao, Rasul and Vollgraf (2017).
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

EPOCHS, BATCH = 10, 128


def read(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def main(folder: Path, out: Path) -> None:
    X = torch.tensor(read(folder / "train-images-idx3-ubyte.gz", 16).reshape(-1, 784)) / 255
    y = torch.tensor(read(folder / "train-labels-idx1-ubyte.gz", 8)).long()
    out.mkdir(exist_ok=True)
    np.save(out / "inputs.npy", X[:10_000])  # exactly as the network sees them

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    optimiser = torch.optim.SGD(network.parameters(), lr=0.02, momentum=0.9)
    save_file(network.state_dict(), out / "epoch0.safetensors")
    for epoch in range(1, EPOCHS + 1):
        for rows in torch.randperm(len(X)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(X[rows]), y[rows]).backward()
            optimiser.step()
        save_file(network.state_dict(), out / f"epoch{epoch}.safetensors")
        print(f"epoch {epoch}: {(network(X).argmax(1) != y).float().mean():.1%} of the training set wrong")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path("drift"))
