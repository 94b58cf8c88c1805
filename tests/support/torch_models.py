"""Modules as people write them, and their kernels from explicit Jacobians. They share no code with gramsweep."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune


def explicit_ntk(X, module, X2=None, outputs="trace", counts=lambda name: True):
    """One input and one output at a time."""
    module = copy.deepcopy(module).double().eval()
    parameters = [p for name, p in module.named_parameters() if p.requires_grad and counts(name)]

    def jacobian(x):
        values = module(torch.tensor(x)[None]).reshape(-1)
        values = values if outputs == "trace" else values.sum()[None] if outputs == "sum" else values[[outputs]]
        parts = [torch.autograd.grad(v, parameters, retain_graph=True, materialize_grads=True) for v in values]
        return np.concatenate([gradient.numpy().ravel() for part in parts for gradient in part])

    J = np.array([jacobian(x) for x in X])
    return J @ (J if X2 is None else np.array([jacobian(x) for x in X2])).T


class Custom(nn.Module):
    """Its layers are declared out of order, one is never used, and it works in place."""

    def __init__(self):
        super().__init__()
        self.head, self.spare, self.stem = nn.Linear(7, 3), nn.Linear(2, 2), nn.Linear(6, 7)
        self.W = nn.Parameter(torch.randn(7, 7) / 3)
        self.drop, self.act = nn.Dropout(0.5), nn.ReLU(inplace=True)

    def forward(self, x):
        x -= 0.1
        h = self.drop(self.act(self.stem(x)))
        return 2 * self.head(torch.tanh(functional.linear(h, weight=self.W)))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm, self.up, self.down = nn.Linear(6, 8), nn.LayerNorm(8), nn.Linear(8, 12), nn.Linear(12, 8)
        self.head = nn.Linear(8, 2, bias=False)

    def forward(self, x):
        h = self.stem(x)
        return self.head(h + self.down(functional.gelu(self.up(self.norm(h)))))


def cnn():
    module = nn.Sequential(
        *(nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(3, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16, 3)),
    )
    module(torch.randn(9, 2, 6, 6) + 1)  # so that its running statistics are not the identity
    return module


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(3, 8), nn.Linear(8, 2)
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)

    def forward(self, x):
        return self.head(self.layer(self.embed(x)).mean(1))


class Tied(nn.Module):
    """One matrix serves two layers, one layer is called twice, and another's matrix is also read directly."""

    def __init__(self):
        super().__init__()
        self.encode, self.twice, self.a, self.b = nn.Linear(6, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.b.weight = self.a.weight

    def forward(self, x):
        h = self.twice(torch.sin(self.twice(torch.sin(self.encode(x)))))
        return self.b(torch.sin(self.a(h))) @ self.encode.weight


def partly_frozen():
    module = nn.Sequential(
        nn.Linear(6, 5), nn.SiLU(), nn.Linear(5, 5), nn.SiLU(), nn.Linear(5, 4), nn.SiLU(), nn.Linear(4, 1)
    )
    for parameter in *module[0].parameters(), module[2].weight, module[4].bias:
        parameter.requires_grad = False
    return module


class Shuffling(nn.Module):
    """A layer's rows are not the inputs in their order, and another's only happen to be as many."""

    def __init__(self):
        super().__init__()
        self.flipped, self.of_table = nn.Linear(6, 4), nn.Linear(2, 4)
        self.register_buffer("table", torch.randn(7, 2))

    def forward(self, x):
        return (torch.tanh(self.flipped(x.flip(0))).flip(0) * self.of_table(self.table).sum(0)).sum(1)


class Routing(nn.Module):
    """Only inputs far out go to the second expert, and vmap cannot follow that."""

    def __init__(self):
        super().__init__()
        self.near, self.far, self.factor = nn.Linear(6, 2), nn.Linear(6, 2), nn.Parameter(torch.ones(2))

    def forward(self, x):
        out, is_far = x.new_zeros(len(x), 2), x[:, 0] > 50
        for expert, rows in (self.near, ~is_far), (self.far, is_far):
            if rows.any():
                out[rows] = expert(x[rows]).sin()
        return out * self.factor


def weight_normed():
    return nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(6, 5)), nn.Tanh(), nn.Linear(5, 2))


def mlp():
    return nn.Sequential(
        nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 9), nn.ReLU(), nn.Linear(9, 9), nn.ReLU(), nn.Linear(9, 3)
    )


class Sorting(nn.Module):
    """It sorts its batch, which leaves inputs that are in order where they were."""

    def __init__(self):
        super().__init__()
        self.shared, self.head = nn.Linear(6, 4), nn.Linear(4, 1)

    def forward(self, x):
        order = x[:, 0].argsort()
        return self.head(torch.tanh(self.shared(x[order]))[order.argsort()])


class Slope(nn.Module):
    """Its output is a derivative, so each weight counts twice. It is flat at ±1."""

    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(1, 5), nn.Tanh(), nn.Linear(5, 1))

    def forward(self, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(((1 - x**2) ** 2 * self.inner(x)).sum(), x, create_graph=True)[0]


class Bare(nn.Module):
    def __init__(self):
        super().__init__()
        self.W, self.a = nn.Parameter(torch.randn(5, 6)), nn.Parameter(torch.randn(5))

    def forward(self, x):
        return functional.linear(torch.relu(x @ self.W.T), self.a)


class Fourier(nn.Module):
    """It holds and makes float32 besides its parameters, and its features are not in its state_dict."""

    def __init__(self):
        super().__init__()
        self.features, self.head = torch.randn(6, 5), nn.Linear(5, 1)

    def forward(self, x):
        return self.head(torch.sin(x.float() @ self.features) + torch.ones(5)).float()


def pruned():
    module = mlp()
    prune.l1_unstructured(module[0], "weight", 0.5)
    return module
