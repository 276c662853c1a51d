"""LPIPS, from the `lpips` package. It is an optional extra, and downloads AlexNet's weights."""

from collections.abc import Callable

import cv2
import numpy as np
import torch

from dualbr_ros.errors import InputError

Distance = Callable[[np.ndarray, np.ndarray], float]


def load_lpips(device: torch.device) -> Distance:
    """The LPIPS distance between two uint8 images, or an `InputError` that says what is missing."""
    try:
        import lpips

        network = lpips.LPIPS(net="alex", verbose=False).to(device)
    except ModuleNotFoundError:
        raise InputError("install the extra with pip install 'dualbr_ros[lpips]'") from None
    except Exception as error:  # no network, or a torchvision that does not fit this torch
        reason = str(error).partition("\n")[0]
        raise InputError(f"its network cannot be loaded: {reason}") from None

    def upload(image: np.ndarray) -> torch.Tensor:
        rgb = cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.ndim == 3 else cv2.COLOR_GRAY2RGB)
        return torch.from_numpy(rgb).to(device).permute(2, 0, 1)[None] / 255

    @torch.inference_mode()
    def distance(a: np.ndarray, b: np.ndarray) -> float:
        return float(network(upload(a), upload(b), normalize=True))

    return distance
