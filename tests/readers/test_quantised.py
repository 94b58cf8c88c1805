import re

import ml_dtypes
import numpy as np
import pytest

from gramsweep import InputError
from gramsweep.readers import refuse_quantised

FLOATS = np.arange(6, dtype=np.float32).reshape(2, 3)
BYTES, FP8, SCALE = FLOATS.astype(np.uint8), FLOATS.astype(ml_dtypes.float8_e4m3fn), np.ones(2, np.float32)

# The first of each is the quantised tensor, and the rest are its companions.
QUANTISED = {
    "block scales": {"fc.weight": FP8, "fc.weight_scale_inv": SCALE},
    "zero point": {"fc.weight": BYTES, "fc.weight_scale": SCALE, "fc.weight_zero_point": BYTES[0]},
    "bare scale": {"fc.weight": FP8, "fc.scale": SCALE},
    "GPTQ": {"fc.qweight": FLOATS.astype(np.int32), "fc.qzeros": BYTES[0], "fc.scales": SCALE},
    "bitsandbytes, 8 bits": {"fc.weight": FLOATS.astype(np.int8), "fc.SCB": SCALE},
    "bitsandbytes, 4 bits": {"fc.weight": BYTES, "fc.weight.absmax": SCALE},
    "a tree of scales": {"fc/kernel": BYTES, "scales/fc/kernel": SCALE},
    "by hand": {"W": BYTES, "scale": SCALE},
    "widened codes": {"fc.weight": FLOATS, "fc.weight_scale": SCALE},
}
INNOCENT = {
    "Flax's LayerNorm": {"Dense_0.kernel": FLOATS, "LayerNorm_0.scale": SCALE},
    "whole weights by a LayerNorm": {"Dense_0.kernel": BYTES, "LayerNorm_0.scale": SCALE},
    "a learnt factor": {"fc.weight": FLOATS, "fc.scale": SCALE},
    "standardised inputs": {"X": FLOATS, "X_scale": SCALE},
    "the targets' scale": {"X": BYTES, "y": SCALE, "y_scale": SCALE},
    "a layer's name": {"scale.weight": BYTES, "scale.bias": SCALE, "upscale": SCALE},
    "a count": {"norm.num_batches_tracked": np.array(3), "norm.scale": SCALE},
}


def names_them(tensors):
    first, *companions = map(re.escape, tensors)
    return f"'{first}' of .* is quantised" + "".join(f"(?=.*'{name}')" for name in companions)


@pytest.mark.parametrize("scheme", QUANTISED)
def test_quantised_tensors_are_refused_by_name(scheme):
    with pytest.raises(InputError, match=names_them(QUANTISED[scheme])):
        refuse_quantised(QUANTISED[scheme], "the network")


@pytest.mark.parametrize("case", INNOCENT)
def test_other_scales_are_innocent(case):
    refuse_quantised(INNOCENT[case], "the network")
