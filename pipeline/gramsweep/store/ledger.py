"""Which values a store holds, and which it owes."""

import base64
import json
import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from .chunks import compress, decompress
from .layout import DONE, Layout

Masks = dict[str, np.ndarray]  # by variable


@dataclass
class Ledger:
    """A value is owed if the store once had it and must compute it again, whatever grid a run asks for.

    Either it is gone, or it is still there but in doubt. Its cell is pending in both cases.
    """

    layout: Layout
    present: Masks  # where the chunks have values; of length 1 along the axes that a variable is not stored over
    owed: Masks = field(default_factory=dict)  # over the whole grid; a variable that owes none may be left out
    # Which entries of each vector along `ridge` are there: as `present`, with one more axis.
    entries: Masks = field(default_factory=dict)

    def trusted(self, name: str) -> np.ndarray:
        """Where a variable has a value, or part of one, that is in no doubt."""
        if name not in self.owed:
            return self.present[name]
        return self.present[name] & ~self.layout.grid.anywhere(self.owed[name], self.layout.variables[name].axes)

    def held(self, name: str, ridge: float | None = None) -> np.ndarray:
        """Where that value is whole, or has its entry at this ridge."""
        if name not in self.entries:
            return self.trusted(name)
        wanted = np.array([ridge in (None, label) for label in self.layout.ridges])
        return self.trusted(name) & self.entries[name][..., wanted].all(axis=-1) & wanted.any()

    def done(self) -> np.ndarray:
        """Each cell's status, if none had failed."""
        status = np.full(self.layout.shape, DONE, np.int8)
        for name in self.layout.active_variables:
            status *= self.held(name)
        return status

    def owing(self) -> np.ndarray:
        """The cells that are owed some value."""
        masks = [mask for name, mask in self.owed.items() if name not in self.layout.left_alone]
        return reduce(np.logical_or, masks, np.zeros(self.layout.shape, bool))

    def owe(self, name: str, cells: np.ndarray) -> None:
        if cells.any():
            self.owed[name] = np.broadcast_to(cells, self.layout.shape) | self.owed.get(name, False)

    def holds(self, name: str, cell: tuple[Any, ...]) -> bool:
        """`held`, at one position of the grid."""
        present = self.present[name]
        at = tuple(i % size for i, size in zip(cell, present.shape, strict=True))
        is_owed = name in self.owed and self.owed[name][cell]
        return not is_owed and bool(present[at]) and (name not in self.entries or bool(self.entries[name][at].all()))

    def record(self, name: str, places: tuple[np.ndarray, ...], entries: np.ndarray) -> None:
        """Note values that were just written or confirmed, by their positions on the variable's own axes."""
        own = dict(zip(self.layout.variables[name].axes, places, strict=True))
        at = tuple(own.get(axis, slice(None)) for axis in self.layout.grid.axes)
        self.present[name][at] = True
        if name in self.owed:
            self.owed[name][at] = False
        if name in self.entries:
            self.entries[name][tuple(own.get(axis, 0) for axis in self.layout.grid.axes)] = entries

    def grown(self, layout: Layout) -> Ledger:
        grown = Ledger.empty(layout)
        for name, mask in self.present.items():
            grown.present[name] = self.layout.grid.mask_in(layout.grid, mask, layout.variables[name].axes)
        for name, entries in self.entries.items():
            for old, new in enumerate(layout.ridge_positions(self.layout.ridges)):
                moved = self.layout.grid.mask_in(layout.grid, entries[..., old], layout.variables[name].axes)
                grown.entries[name][..., new] = moved
        grown.owed = {name: self.layout.grid.mask_in(layout.grid, mask) for name, mask in self.owed.items()}
        return grown

    @staticmethod
    def empty(layout: Layout) -> Ledger:
        nowhere, variables = np.zeros(layout.shape, bool), layout.variables
        present = {name: layout.grid.anywhere(nowhere, variables[name].axes) for name in variables}
        with_ridges = [name for name, variable in variables.items() if variable.has_ridges]
        entries = {name: np.zeros((*present[name].shape, len(layout.ridges)), bool) for name in with_ridges}
        return Ledger(layout, present, entries=entries)


def encode_masks(masks: Masks) -> str:
    packed = {name: compress(np.packbits(mask).tobytes()) for name, mask in masks.items() if mask.any()}
    return json.dumps({name: base64.b64encode(data).decode() for name, data in sorted(packed.items())})


def decode_masks(text: str, shape: tuple[int, ...]) -> Masks:
    masks = {}
    for name, packed in json.loads(text).items():
        bits = np.frombuffer(decompress(base64.b64decode(packed)), np.uint8)
        masks[name] = np.unpackbits(bits, count=math.prod(shape)).astype(bool).reshape(shape)
    return masks
