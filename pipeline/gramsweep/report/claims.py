"""What each bound, and each statement of the paper, claims about a measured variable."""

from typing import NamedTuple

import xarray as xr

# The paper's statements are no theorems, so the store gives them no target.
_PRINTED = {
    "paper_lemma5": ("singular_min", 2, "lower"),
    "paper_lemma6": ("lambda_min_limit", 1, "lower"),
    "paper_lemma7": ("deviation", 1, "upper"),
    "paper_lemma12": ("l2_discrepancy", 2, "upper"),
    "paper_lemma14": ("test_loss", 1, "upper"),
}


class Claim(NamedTuple):
    name: str
    target: str
    power: int  # of the target
    side: str
    probability: float | None  # None for a statement as printed

    @property
    def words(self) -> str:
        return f"{'≤' if self.side == 'lower' else '≥'} {self.target}{'²' * (self.power == 2)}"

    def measured(self, dataset: xr.Dataset) -> xr.DataArray:
        return dataset[self.target] ** self.power

    def holds(self, dataset: xr.Dataset) -> xr.DataArray:
        bound, measured = dataset[self.name], self.measured(dataset)
        return bound <= measured if self.side == "lower" else bound >= measured

    def vacuous(self, dataset: xr.Dataset) -> xr.DataArray:
        """Where it says nothing, as no target is negative or infinite."""
        return dataset[self.name] <= 0 if self.side == "lower" else dataset[self.name] == float("inf")


def claims(dataset: xr.Dataset) -> list[Claim]:
    """The claims whose two sides a dataset holds: the theorems by target, and then the paper's."""
    proved = [
        Claim(str(name), variable.attrs["target"], 1, variable.attrs["side"], variable.attrs["probability"])
        for name, variable in dataset.data_vars.items()
        if "target" in variable.attrs
    ]
    printed = [Claim(name, *claimed, None) for name, claimed in _PRINTED.items() if name in dataset]
    return [claim for claim in sorted(proved, key=lambda c: (c.target, c.name)) + printed if claim.target in dataset]
