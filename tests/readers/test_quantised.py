import re

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from gramsweep import InputError
from gramsweep.readers import read_rows, read_tensors, refuse_quantised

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
    "torch's packed": {"fc._packed_params.weight": BYTES, "fc.scale": SCALE, "fc.zero_point": SCALE},
    "ModelOpt": {"fc.weight": FLOATS.astype(np.int8), "fc.weight_quantizer._amax": SCALE},
    "camel case": {"fc.weight": FLOATS.astype(np.int8), "fc.weightScale": SCALE},
    "widened codes": {"fc.weight": FLOATS, "fc.weight_scale": SCALE},
}
INNOCENT = {
    "Flax's LayerNorm": {"Dense_0.kernel": FLOATS, "LayerNorm_0.scale": SCALE},
    "whole weights by a LayerNorm": {"Dense_0.kernel": BYTES, "LayerNorm_0.scale": SCALE},
    "a learnt factor": {"fc.weight": FLOATS, "fc.scale": SCALE},
    "standardised inputs": {"X": FLOATS, "X_scale": SCALE},
    "the targets' scale": {"X": BYTES, "y": SCALE, "y_scale": SCALE},
    "a layer's name": {"scale.weight": BYTES, "scale.bias": SCALE, "upscale": SCALE},
    "calibrated floats": {"fc.weight": FLOATS, "fc.weight_quantizer._amax": SCALE},
    "a count": {"norm.num_batches_tracked": np.array(3), "norm.scale": SCALE},
}


def names_them(tensors):
    first, *companions = map(re.escape, tensors)
    return f"'{first}' of .* is quantised" + "".join(f"(?=.*'{name}')" for name in companions)


@pytest.mark.parametrize("scheme", QUANTISED)
def test_quantised_tensors_are_refused_by_name(scheme):
    tensors = QUANTISED[scheme] | {"other.weight": FLOATS}
    cause = names_them(QUANTISED[scheme])
    save_file(tensors, "w.safetensors")
    with pytest.raises(InputError, match=cause):
        refuse_quantised(tensors, "the network")
    with pytest.raises(InputError, match=cause):
        read_tensors("w.safetensors")
    with pytest.raises(InputError, match=cause):
        read_rows("w.safetensors", next(iter(tensors)))
    assert np.array_equal(read_rows("w.safetensors", "other.weight"), FLOATS)


def test_quantised_arrays_of_a_npz_are_refused():
    np.savez("w.npz", **QUANTISED["by hand"])
    for read in read_tensors, lambda path: read_rows(path, "W"):
        with pytest.raises(InputError, match=names_them(QUANTISED["by hand"])):
            read("w.npz")


def test_torchs_quantised_types_are_known():
    torch = pytest.importorskip("torch")
    for kind in torch.int8, torch.float8_e4m3fn:
        tensors = {"fc.weight": torch.ones(2, 3).to(kind), "fc.scale": torch.ones(1)}
        with pytest.raises(InputError, match=names_them(tensors)):
            refuse_quantised(tensors, "the network")


@pytest.mark.parametrize("case", INNOCENT)
def test_other_scales_are_innocent(case):
    save_file(INNOCENT[case], "w.safetensors")
    assert read_tensors("w.safetensors").keys() == INNOCENT[case].keys()


def test_pixels_beside_one_scale_are_read():
    np.savez("x.npz", images=BYTES, labels=SCALE, scale=255)
    assert np.array_equal(read_rows("x.npz", "images"), BYTES)
    save_file({"images": BYTES, "scale": np.array(255)}, "x.safetensors")
    assert np.array_equal(read_rows("x.safetensors", "images"), BYTES)
    for key, others in ("W", {"scale": 0.1}), ("images", {"scale": SCALE}), ("images", {"scale": 2, "zero_point": 9}):
        np.savez("x.npz", **{key: BYTES}, **others)
        with pytest.raises(InputError, match="is quantised"):
            read_rows("x.npz", key)
