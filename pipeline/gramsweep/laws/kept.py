"""The names of the arrays that a store keeps, because they cannot be drawn again from the seed alone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..grid import FILE_TARGETS
from .law import Parameters, Saved, Size


class KeptKey(NamedTuple):
    """Whatever the array does not depend on is 0, or empty."""

    name: str  # a distribution's, or an array's checksum. Sampled inputs have none
    d: int = 0
    trial: int = 0
    m: int = 0
    n: int = 0
    degree: int = 0
    inputs: str = ""
    parameters: Parameters = ()

    @staticmethod
    def of_weights(
        distribution: str, axes: Sequence[str], inputs: str, is_sampled: bool, trial: int, size: Size
    ) -> KeptKey:
        """For a W that is made whole, and depends on these axes and parameters.

        Two tasks need not make the same one, so cells that do not share their X do not share it either.
        """
        axes = [*axes, "m"] if is_sampled else axes
        m, n, degree = (getattr(size, axis) if axis in axes else 0 for axis in ("m", "n", "degree"))
        parameters = tuple((key, value) for key, value in size.parameters if key in axes)
        if "target" in axes and size.target != FILE_TARGETS:
            parameters += (("target", size.target),)
        return KeptKey(distribution, size.d, trial, m, n, degree, inputs, parameters)

    @staticmethod
    def of_inputs(inputs: str, d: int, trial: int, m: int) -> KeptKey:
        """For the X that a user's sampler gave."""
        return KeptKey("", d, trial, m, inputs=inputs)

    @staticmethod
    def of_targets(target: str, part: str, inputs: str, d: int, trial: int, m: int) -> KeptKey:
        """For the "training" or "test" targets that a user's function gave."""
        return KeptKey("", d, trial, m, inputs=inputs, parameters=(("target", target), ("part", part)))

    @staticmethod
    def of_checkpoint(distribution: str, saved: Saved, parameters: Parameters) -> KeptKey:
        """For a user's network, which the driver reads from its files and not from the store."""
        return KeptKey(distribution, parameters=tuple(pair for pair in parameters if pair[0] in saved.parameters))

    def filed(self, first_inputs: str) -> list[Any]:
        """As a store writes it. Its first inputs go unnamed, so that no key changes when it gains others."""
        later = dict(self.parameters) | ({} if self.inputs in ("", first_inputs) else {"inputs": self.inputs})
        return [*self[:6], later] if later else [*self[:6]]


Kept = dict[KeptKey, Any]  # arrays, and users' networks
