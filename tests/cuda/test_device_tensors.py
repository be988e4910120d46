"""io_binding and DLPack keep tensors on the device."""

import gc

import numpy as np
import pytest

import tindra
from tindra import OrtValue, errors


class Foreign:
    """Another library's tensor on a GPU, as far as DLPack shows it."""

    def __init__(self, value):
        self.value, self.streams = value, []

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.value.__dlpack__()

    def __dlpack_device__(self):
        return self.value.__dlpack_device__()


def expected(network, feed):
    return tindra.InferenceSession(network).run(None, feed)[0]


@pytest.mark.parametrize("max_batch", [0, 2])
def test_bound_tensors_never_touch_the_host(gpu, network, images, max_batch):
    session = tindra.InferenceSession(network, tindra.SessionOptions(backend="cuda", max_batch=max_batch))
    feed = images(3)
    x = OrtValue.ortvalue_from_numpy(images(3)["x"], "cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", "cuda")
    for _ in range(3):
        session.run_with_iobinding(binding)
    x.update_inplace(feed["x"])
    names = ["uploaded", "downloaded", "cuMemAlloc_v2"]
    before = [gpu.count(name) for name in names]
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert [gpu.count(name) for name in names] == before
    (y,) = binding.get_outputs()
    assert (y.device_name(), y.shape(), y.data_type(), y.tensor_size_in_bytes()) == (
        "cuda",
        [3, 5],
        "tensor(float)",
        60,
    )
    del session, binding
    gc.collect()
    np.testing.assert_allclose(y.numpy(), expected(network, feed), atol=1e-5)


@pytest.mark.parametrize(("backend", "device_id"), [("cuda", 0), ("cuda", 1), ("cpu", 0)])
def test_addresses_on_any_device_are_read_and_written(network, images, backend, device_id):
    session = tindra.InferenceSession(network, tindra.SessionOptions(backend=backend))
    feed = images(2)
    x = OrtValue.ortvalue_from_numpy(feed["x"], "cuda", device_id)
    y = OrtValue.ortvalue_from_shape_and_type([2, 5], np.float32, "cuda", device_id)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", device_id, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", "cuda", device_id, np.float32, y.shape(), y.data_ptr())
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y.numpy(), expected(network, feed), atol=1e-5)
    for place in ("cpu", 0), ("cuda", device_id):
        binding.bind_output("y", *place)
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].device_name() == place[0]
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], y.numpy())


def test_dlpack_shares_and_keeps_alive(gpu, network, images):
    feed = images(2)
    foreign = Foreign(OrtValue.ortvalue_from_numpy(feed["x"], "cuda"))
    assert foreign.__dlpack_device__() == (2, 0)
    session = tindra.InferenceSession(network, providers=["CUDAExecutionProvider"])
    session.run(None, feed)
    uploaded = gpu.count("uploaded")
    np.testing.assert_allclose(session.run(None, {"x": foreign})[0], expected(network, feed), atol=1e-5)
    assert gpu.count("uploaded") == uploaded and foreign.streams == [1]

    shared = [OrtValue.from_dlpack(foreign), OrtValue.from_dlpack(foreign.__dlpack__())]
    assert {value.data_ptr() for value in shared} == {foreign.value.data_ptr()}
    del foreign
    gc.collect()
    OrtValue.ortvalue_from_shape_and_type([2, 4, 8, 8], np.float32, "cuda")  # Would take the memory if it were free.
    np.testing.assert_array_equal(shared[1].numpy(), feed["x"])


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.float16, np.float64, np.complex64])
def test_dlpack_types(dtype):
    for array in np.arange(6).astype(dtype).reshape(2, 3), np.zeros((0, 2), dtype), np.ones((), dtype):
        value = OrtValue.from_dlpack(Foreign(OrtValue.ortvalue_from_numpy(array, "cuda")))
        np.testing.assert_array_equal(value.numpy(), array, strict=True)


def test_wrong_tensors_are_refused(network, images):
    session = tindra.InferenceSession(network, providers=["CUDAExecutionProvider"])
    binding, host = session.io_binding(), images(2)["x"]
    x = OrtValue.ortvalue_from_numpy(host, "cuda")
    for address, batch, device_id in (host.ctypes.data, 2, 0), (x.data_ptr(), 3, 0), (x.data_ptr(), 2, 1):
        with pytest.raises(errors.InvalidArgumentError, match=f"are not in the memory of GPU {device_id}"):
            binding.bind_input("x", "cuda", device_id, np.float32, [batch, 4, 8, 8], address)
    with pytest.raises(errors.InvalidArgumentError, match="not aligned"):
        binding.bind_input("x", "cuda", 0, np.float32, [1, 4, 8, 8], x.data_ptr() + 1)
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", x)
    with pytest.raises(errors.InvalidArgumentError, match=r"output 'y' is float32 \[2, 5\], but its place is"):
        session.run_with_iobinding(binding)
    with pytest.raises(errors.InvalidArgumentError, match="cannot lie on a device"):
        OrtValue.ortvalue_from_numpy(np.array(["text"]), "cuda")
    with pytest.raises(BufferError, match="only shared where it lies"):
        x.__dlpack__(copy=True)
