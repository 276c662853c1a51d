"""Files of weights. Ours are safetensors, with the configuration in the header."""

import os
import zlib
from pathlib import Path
from typing import Literal

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dualbr_ros.errors import InputError
from dualbr_ros.files import Settings
from dualbr_ros.output import written_whole
from dualbr_ros.reconstruct.network import authors
from dualbr_ros.reconstruct.network.config import NetworkConfig
from dualbr_ros.reconstruct.network.model import Network

SHIPPED = Path(__file__).with_name("tiny.safetensors")
HEADER_KEY = "dualbr_ros"
CHECKSUM_KEY = "crc32"  # of the header and the tensors; the first release wrote none
MAX_WEIGHT = 1e6  # far above what training gives, and far below what a flipped exponent does
PYTORCH_SIGNATURES = (b"PK\x03\x04", b"\x80\x02")  # a zip archive, or a pickle before PyTorch 1.6


class Header(Settings):
    """What a file says of its tensors."""

    version: Literal[1] = 1
    network: NetworkConfig
    origin: str  # how the weights came about, for a log


def save_weights(network: Network, path: str | Path, origin: str) -> None:
    """Write a network's weights, in place of any file at `path`."""
    write_tensors(path, network.state_dict(), Header(network=network.config, origin=origin))


def write_tensors(path: str | Path, tensors: dict[str, Tensor], header: Settings) -> None:
    """Write a safetensors file that is whole, or still the old one, even after a power cut."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    text = header.model_dump_json()
    with written_whole(path, overwrite=True) as draft, open(draft, "wb") as file:
        file.write(save(tensors, {HEADER_KEY: text, CHECKSUM_KEY: _checksum(text, tensors)}))
        file.flush()
        os.fsync(file)


def read_tensors(path: Path) -> tuple[str, dict[str, Tensor]]:
    """The header, empty if we did not write it, and the tensors. Damage is a `SafetensorError`."""
    with safe_open(path, "pt") as file:
        about, names = file.metadata() or {}, file.keys()
        text, tensors = about.get(HEADER_KEY, ""), {name: file.get_tensor(name) for name in names}
    if CHECKSUM_KEY in about and about[CHECKSUM_KEY] != _checksum(text, tensors):
        raise SafetensorError("the checksum is wrong")
    return text, tensors


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(tensors):
        values = tensors[name].detach().reshape(-1).view(torch.uint8).numpy()
        checksum = zlib.crc32(values.data, checksum)
    return f"{checksum:08x}"


def save_untrained(path: str | Path, variant: str = "full") -> None:
    """Write weights that cost what trained ones do, to measure time and memory."""
    network = Network(NetworkConfig.model_validate({"variant": variant, "teacher": False}))
    save_weights(network, path, f"{variant}, untrained")


def load_weights(path: str | Path, *, teacher: bool = False) -> tuple[Network, str]:
    """The network in our file or the authors', and its origin. A teacher is kept only if asked."""
    header, tensors = _read(Path(path))
    config = header.network
    if not teacher:
        config = config.model_copy(update={"teacher": False})
        tensors = {name: t for name, t in tensors.items() if not name.startswith("teacher.")}
    with torch.device("meta"):
        network = Network(config)
    if problem := _mismatch(tensors, network.state_dict()):
        raise InputError(f"{path} does not fit the network: {problem}")
    network.load_state_dict({name: t.float() for name, t in tensors.items()}, assign=True)
    return network.eval(), header.origin


def _read(path: Path) -> tuple[Header, dict[str, Tensor]]:
    try:
        with open(path, "rb") as file:
            start = file.read(9)
        if start[8:] == b"{":
            header, tensors = read_tensors(path)
            if not header:
                raise InputError(f"{path} holds another model: dualbr train did not write it")
            return Header.model_validate_json(header), tensors
        if start.startswith(PYTORCH_SIGNATURES):
            config, tensors = authors.read(path)
            keys = {"network": config, "origin": "a checkpoint in the paper's layout"}
            return Header.model_validate(keys), tensors
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except SafetensorError:
        raise InputError(f"{path} is cut off or damaged: fetch it again") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(f"{path} is not for this version of dualbr_ros ({problem})") from None
    raise InputError(
        f"{path} is neither a safetensors nor a PyTorch file: it starts with {start!r}"
    )


def _mismatch(found: dict[str, Tensor], wanted: dict[str, Tensor]) -> str | None:
    for names, fault in ((wanted.keys() - found, "missing"), (found.keys() - wanted, "unknown")):
        if names:
            return f"{min(names)} is {fault}" + (f", with {len(names) - 1} more" * (len(names) > 1))
    for name, tensor in found.items():
        if tensor.shape != wanted[name].shape:
            return f"{name} has the shape {[*tensor.shape]}, not {[*wanted[name].shape]}"
        if not tensor.isfinite().all():
            return f"{name} holds values that are not finite"
        if tensor.is_floating_point() and tensor.abs().max() > MAX_WEIGHT:
            return f"{name} is damaged, as it holds values over {MAX_WEIGHT:g}"
    return None
