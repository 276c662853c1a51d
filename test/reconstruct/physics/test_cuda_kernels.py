"""The fused kernels against the plain ones: in Numba's simulator, and on a GPU if there is one."""

import re
import sys
from types import SimpleNamespace

import pytest
import torch

from dualbr_ros import Reconstructor, Rig
from dualbr_ros.imaging.forward import Warp
from dualbr_ros.reconstruct.kernels import for_gpu, kernels, plain
from dualbr_ros.reconstruct.kernels.records import Blend

pytest.importorskip("numba_cuda", reason="the `cuda` extra is not installed")

from cuda.bindings import nvjitlink
from numba import cuda, njit
from numba.cuda import dispatcher
from numba.cuda.simulator.kernel import FakeCUDAKernel

from dualbr_ros.reconstruct.kernels import gpu, pixel
from dualbr_ros.reconstruct.kernels.gpu.launch import Kernel, _shared

KERNELS = gpu.sampling.reblur, gpu.sampling.draw, gpu.relaxation.relax, gpu.elimination.eliminate
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def as_arrays(kernel, arguments):
    """A real launch trusts the declared types, so they are checked here."""
    values = [each.numpy() if isinstance(each, torch.Tensor) else each for each in arguments]
    for value, kind in zip(values, kernel.types, strict=True):
        if isinstance(kind, cuda.types.Array):
            assert (value.ndim, str(value.dtype)) == (kind.ndim, str(kind.dtype))
            assert value.flags.c_contiguous or kind.layout == "A"
    return values


def simulate(kernel, blocks, arguments):
    start = FakeCUDAKernel(kernel.function, device=False)[blocks, kernel.block]
    start(*as_arrays(kernel, arguments))


@pytest.fixture(params=["simulator", pytest.param("cuda", marks=needs_cuda)])
def place(request, monkeypatch):
    """A device, and sizes of an image and a field that span several blocks and fill none."""
    torch.manual_seed(0)
    if request.param == "cuda":
        return SimpleNamespace(device="cuda", size=(131, 203), grid=(37, 70))
    monkeypatch.setattr(Kernel, "_start", simulate)
    for kernel in KERNELS:
        monkeypatch.setattr(kernel, "block", (2, 2))  # each is a thread of Python's
    return SimpleNamespace(device="cpu", size=(7, 9), grid=(3, 5))


def moved(value, device):
    if isinstance(value, Warp | Blend):
        return type(value)(*(moved(part, device) for part in vars(value).values()))
    return value.to(device) if isinstance(value, torch.Tensor) else value


def gap(place, kernel, *arguments):
    fused = getattr(gpu, kernel)(*(moved(each, place.device) for each in arguments)).cpu()
    wanted = getattr(plain, kernel)(*arguments)
    assert (fused.shape, fused.dtype) == (wanted.shape, wanted.dtype)
    return (fused.float() - wanted.float()).abs()


@pytest.mark.parametrize(("slopes", "upwards"), [(0, False), (5, True), (10, False), (11, False)])
def test_reblur(place, arguments, slopes, upwards):
    some = arguments(place.size, place.grid, speed=45)
    light, warp, times = some.smooth(size=(12, 10)), some.warp(2, upwards=upwards), some.times(3)
    gaps = gap(place, "reblur", light, warp, place.size, times, torch.randn(3, slopes))
    assert gaps[:, 0].max() < 1e-4
    assert gaps.flatten().quantile(0.995) < 1e-4  # rounding may put a sample in the next pixel


@pytest.mark.parametrize("depth", [2, 3])
def test_relaxation(place, depth):
    slopes = torch.randn(4, depth + 1, *place.grid)
    pooled = (slopes[:, :depth, None] * slopes[:, None]).mean(dim=0)
    field = torch.randn(depth, *place.grid)
    assert gap(place, "relax", field, pooled, 4.0, 2.0, 0.05, 3).max() < 1e-3


def test_elimination(place):
    root = torch.randn(place.grid[0] + 2, 100)
    assert gap(place, "solve", root @ root.T, torch.randn(len(root), 2)).max() < 1e-5


@pytest.mark.parametrize(("channels", "finer"), [(1, False), (3, False), (3, True)])
def test_drawing(place, arguments, channels, finer):
    """The coarse frames of a blend may have fewer pixels than the fields have cells."""
    size, grid = (place.grid, place.size) if finer else (place.size, place.grid)
    blend = arguments(size, grid, speed=45).blend(channels)
    gaps = gap(place, "draw", blend, torch.tensor([-0.014, 0.002]))
    assert gaps.max() <= 1
    assert gaps.mean() < 0.02


def test_no_times_give_no_frames(place, arguments):
    blend = moved(arguments(place.size, place.grid).blend(3), place.device)
    assert gpu.draw(blend, torch.empty(0, device=place.device)).shape == (0, *place.size, 3)


def test_loading_starts_every_kernel(place, monkeypatch):
    started, start = set(), Kernel._start
    monkeypatch.setattr(Kernel, "_start", lambda *given: (started.add(given[0]), start(*given)))
    assert for_gpu.__wrapped__(torch.device(place.device)) == (gpu, "")
    assert started == set(KERNELS)


def test_the_solver_gives_each_kernel_the_types_that_it_declares(arguments, monkeypatch):
    started = set()

    def start(kernel, blocks, arguments):
        as_arrays(kernel, arguments)[-1].fill(0)
        started.add(kernel)

    monkeypatch.setattr(Kernel, "_start", start)
    monkeypatch.setattr(sys.modules[kernels.__module__], "cpu", gpu)
    image = arguments((48, 64), None).picture(3).numpy()
    reconstruct = Reconstructor(Rig.load("sim"), preset="realtime", device="cpu", fallback=False)
    assert reconstruct(image, image).frames.shape == (9, 48, 64, 3)
    assert started == set(KERNELS)


def test_numba_gets_a_tensors_own_memory():
    with torch.inference_mode():
        tensor = torch.zeros(3, 5, 4)[:, 1:3]
    view = _shared(tensor)
    assert (view.ptr, view.shape, view.strides) == (tensor.data_ptr(), (3, 2, 4), (20, 4, 1))


def test_the_other_kernels_are_the_plain_ones():
    assert (gpu.linearise, gpu.shade) == (plain.linearise, plain.shade)


def test_without_the_extra_plain_torch_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, gpu.__name__, None)
    module, trouble = for_gpu.__wrapped__(torch.device("cuda:0"))
    assert module is plain
    assert trouble.startswith("ModuleNotFoundError")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU's own tests compile them")
@pytest.mark.parametrize("capability", [(8, 7), (9, 0)], ids=["sm_87", "sm_90"])
def test_they_compile_to_machine_code_in_registers_and_float32(capability, monkeypatch):
    """A Jetson is many times slower at float64, which one Python float would bring in."""
    device = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    target = "sm_{}{}".format(*capability)
    for kernel in KERNELS:
        options = {"device": False, "abi": "numba", "cc": capability, **kernel.options}
        ptx, _ = cuda.compile(kernel.function, kernel.types, **options)
        assert f".target {target}" in ptx
        assert not re.findall(r"\.f64|\.local|\bcall\b", ptx), kernel.function
        linker = nvjitlink.create(1, [f"-arch={target}"])
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), target)
        nvjitlink.complete(linker)
        assert nvjitlink.get_linked_cubin_size(linker) > 0
        nvjitlink.destroy(linker)
    on_cpu = njit(lambda x: pixel.clamp(x, pixel.ZERO, pixel.ONE))
    assert on_cpu(pixel.WHITE) == 1, "the CPU's Numba still has the shared maths"


@needs_cuda
def test_a_kernel_runs_on_torchs_stream_and_does_not_wait():
    field = torch.zeros(2, 8, 8, device="cuda")
    arguments = field.new_zeros(2, 3, 8, 8), 1.0, 1.0, 1.0, 1
    assert kernels(field) is gpu
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        gpu.relax(field.fill_(1), *arguments)  # so that nothing below has to be loaded
        stream.synchronize()
        torch.cuda._sleep(1 << 30)
        result = gpu.relax(field.fill_(3), *arguments)
        assert not stream.query()
        assert result.cpu().allclose(torch.tensor(3.0), atol=1e-3)
