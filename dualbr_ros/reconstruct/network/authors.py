"""The checkpoints that the paper's authors publish, and the map from their names to ours."""

import pickle
import re
import warnings
from pathlib import Path

import torch
from torch import Tensor

from dualbr_ros.errors import InputError

SAFE_TORCH = "2.6"  # where `weights_only` holds (CVE-2025-32434); a Jetson may have 2.5
# Applied in order, to each tensor's name.
RENAMES = (
    (r"^module\.", ""),
    (r"^block_tea\.", "teacher."),
    (r"^block(\d)\.", r"blocks.\1."),
    (r"(?<=_)br?(?=[._])", "0"),  # the GS view, or the direction from it to the RS view
    (r"(?<=_)rb?(?=[._])", "1"),
    (r"\.conv0_(\d)\.", r".streams.\1.stem."),
    (r"\.convblock_(\d)\.", r".streams.\1.body."),
    (r"\.lastconv_(\d)\.", r".flow_heads.\1."),
    (r"\.out\.", ".mask_head."),
    (r"\.main\.0\.main\.0\.", ".0."),
    (r"\.main\.1\.main\.0\.", ".2."),
    (r"\.encoder1\.", ".alignment.fine_encoder."),
    (r"\.encoder2\.", ".alignment.coarse_encoder."),
    (r"\.stn_(\d)_1\.", r".alignment.fine_transformers.\1."),
    (r"\.stn_(\d)_2\.", r".alignment.coarse_transformers.\1."),
    (r"\.refine1\.", ".alignment.fine_decoder."),
    (r"\.refine2\.", ".alignment.coarse_decoder."),
    (r"\.conv_e\.", ".alignment.aggregate."),
    (r"^contextnet\.", "refinement.context."),
    (r"^pgm\.", "refinement.prompt."),
    (r"^unet\.(down|up)(\d)\.", r"refinement.\1.\2."),
    (r"^unet\.conv\.", "refinement.head."),
    (r"conv([1-4])(?=\.(conv)?\d)", lambda stage: str(int(stage[1]) - 1)),
)


class _Ignored:
    """Stands in for the NumPy scalars beside the weights, so that NumPy never unpickles a byte."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


_NUMPY_NAMES = ("numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar")


def our_name(name: str) -> str:
    """What we call the tensor that the authors call `name`."""
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def read(path: Path) -> tuple[dict[str, object], dict[str, Tensor]]:
    """The configuration that a file's names and shapes imply, and its tensors under our names."""
    tensors = {our_name(name): tensor for name, tensor in _state_dict(path).items()}
    heads = [tensors.get(f"blocks.{block}.mask_head.weight") for block in range(3)]
    shapes = [head.shape for head in heads if head is not None and head.ndim == 4]
    if len(shapes) < len(heads):
        raise InputError(f"{path} holds another model: it lacks the three motion blocks")
    parts = {"teacher": "teacher.", "refinement": "refinement.", "prompt": "refinement.prompt."}
    present = {part: any(name.startswith(key) for name in tensors) for part, key in parts.items()}
    return {"frames": shapes[0][0], "widths": [shape[1] for shape in shapes], **present}, tensors


def _state_dict(path: Path) -> dict[str, Tensor]:
    if torch.__version__ < SAFE_TORCH:
        raise InputError(
            f"{path} is a pickle, from which torch before {SAFE_TORCH} may run code: use a newer "
            "torch, or weights that `dualbr train` wrote"
        )
    stand_ins = [(_Ignored, name) for name in _NUMPY_NAMES]
    try:
        with torch.serialization.safe_globals([*stand_ins]), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about pickle protocols, which a user cannot act on
            content = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        code = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        if code:
            raise InputError(f"{path} needs to run {code[1]}, and weights may not") from None
        raise InputError(f"{path} is cut off or damaged: fetch it again") from None
    state = content.get("model", content) if isinstance(content, dict) else None
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in state.items()
    ):
        raise InputError(f"{path} is a PyTorch file, but has no weights under the key 'model'")
    return state
