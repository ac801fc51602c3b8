"""The rules that hold for the arrays of every function."""

import pickle

import numpy as np
import pytest

import reference
import zono
from on_lattice import bilateral, gaussian_filter, gaussian_filter_backward
from reference import Reference, assert_close
from zono.compat.mxnet import Permutohedral
from zono.lattice import Lattice


@pytest.fixture
def cloud(rng):
    return rng.random((50, 2), np.float32), rng.normal(size=(50, 3)).astype(np.float32)


@pytest.mark.parametrize("compute_on", [None, "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kind_that_goes_in_comes_out(library, cloud, compute_on):
    values, positions = map(library.array, cloud)
    expected = Reference(cloud[1])
    result = gaussian_filter(values, positions, device=compute_on)
    assert_close(library.numpy(result), expected.filter(cloud[0]))
    lattice = Lattice(positions, device=compute_on)
    assert_close(library.numpy(lattice.filter(values)), expected.filter(cloud[0]))
    twice = lattice.filter(values, queries=library.array(np.stack([cloud[1]] * 2)))
    assert_close(library.numpy(twice)[1], expected.filter(cloud[0]))
    gradients = gaussian_filter_backward(values, values, positions, device=compute_on)
    assert_close(library.numpy(gradients[1]), expected.backward(cloud[0], cloud[0])[1])
    np.testing.assert_array_equal(library.numpy(values), cloud[0])
    np.testing.assert_array_equal(library.numpy(positions), cloud[1])


def test_numpy_and_lists_may_stand_beside_any_kind(library, cloud):
    values, positions = cloud
    result = gaussian_filter(library.array(values), positions, queries=positions.tolist())
    assert library.numpy(result).dtype == np.float32
    assert_close(library.numpy(result), Reference(positions).filter(values))


def test_sigmas_may_be_arrays(library, rng):
    image = rng.random((6, 7, 2), np.float32)
    result = bilateral(library.array(image), library.array([2, 3]), library.array(0.5))
    assert_close(library.numpy(result), reference.bilateral(image, [2, 3], 0.5))


def test_strided_and_empty_arrays_of_any_kind(library, cloud):
    values, positions = cloud
    result = gaussian_filter(library.array(values.T.copy()).T[::2], library.array(positions)[1::2])
    assert_close(library.numpy(result), Reference(positions[1::2]).filter(values[::2]))
    if library.name != "torch":  # It has no negative strides.
        result = gaussian_filter(library.array(values)[::-1], library.array(positions))
        assert_close(library.numpy(result), Reference(positions).filter(values[::-1]))
    result = gaussian_filter(library.array(values)[:0], library.array(positions)[:0])
    assert library.numpy(result).shape == (0, 2)


@pytest.mark.parametrize(
    ("given", "computed"),
    [
        *[(name, "float32") for name in ("bool", "uint8", "int8", "uint16", "int16", "float16")],
        *[(name, "float64") for name in ("int32", "int64", "float64")],
    ],
)
def test_types_convert_by_value(library, rng, given, computed):
    image = rng.integers(0, 100, (6, 7, 1)).astype(given)
    result = library.numpy(bilateral(library.array(image), 2, 30))
    assert result.dtype == ("float32" if library.name == "jax" else computed)
    assert_close(result, reference.bilateral(image, 2, 30))


def test_jax_keeps_float64_in_its_x64_mode(device, cloud):
    jax = pytest.importorskip("jax")
    values, positions = (array.astype(np.float64) for array in cloud)
    with jax.enable_x64(True):
        result = gaussian_filter(
            jax.numpy.asarray(values), jax.numpy.asarray(positions), device=device
        )
    assert result.dtype == np.float64
    assert_close(np.asarray(result), Reference(positions).filter(values))


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("number", array.dtype)])
    records["number"] = array
    return records["number"]


each_way_to_store = pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
        lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
        np.ma.masked_array,
        misaligned,
        field_of_records,
    ],
)


@each_way_to_store
def test_however_numpy_stores_it(device, cloud, store):
    result = gaussian_filter(*map(store, cloud), device=device)
    assert type(result) is np.ndarray
    assert result.dtype == np.float32
    assert_close(result, Reference(cloud[1]).filter(cloud[0]))


@each_way_to_store
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_however_numpy_stores_a_few_items(store, dtype):
    turns = np.array([[0, 0, 0, 1], [np.sin(0.25), 0, 0, np.cos(0.25)]], dtype)
    angles = zono.so3.cdist(store(turns), store(turns))
    assert type(angles) is np.ndarray
    assert angles.dtype == dtype
    np.testing.assert_allclose(angles, [[0, 0.5], [0.5, 0]], atol=1e-6)

    matrix = np.array([[2, 1, -1], [1, 3, 2], [-1, 2, 5]], dtype)
    weights, offsets = zono.voronoi.decompose(store(matrix))
    assert (weights.dtype, offsets.dtype) == (dtype, np.int32)
    np.testing.assert_allclose(offsets.T * weights @ offsets, matrix, atol=1e-5)


def test_one_item_follows_the_rules_for_types_and_devices(monkeypatch):
    turn = np.array([0, 0, 0, 1], np.float32)
    assert zono.so3.distance(turn, turn.astype(np.float64)).dtype == np.float64
    assert zono.so3.distance(turn.astype(np.int8), turn.astype(np.int8)).dtype == np.float32
    with pytest.raises(zono.DeviceError):
        zono.so3.distance(turn, turn, device="cuda:63")
    monkeypatch.setenv("ZONO_DEVICE", "cuda:63")
    with pytest.raises(zono.DeviceError):
        zono.so3.distance(turn, turn)


def test_lists_give_float64_and_so_does_a_mix(cloud):
    values, positions = cloud
    expected = Reference(positions).filter(values)
    for result in (
        gaussian_filter(values.tolist(), positions.tolist()),
        gaussian_filter(values, positions.astype(np.float64)),
        gaussian_filter(values.astype(np.longdouble), positions),
    ):
        assert type(result) is np.ndarray
        assert result.dtype == np.float64
        assert_close(result, expected)


@pytest.mark.parametrize("values", [np.ones((50, 2), complex), [["a"]] * 50, [[1j]] * 50, None])
def test_what_is_not_real_is_a_type_error(cloud, values):
    with pytest.raises(TypeError, match="values must hold real numbers"):
        gaussian_filter(values, cloud[1])


def test_masked_elements_are_refused(cloud):
    with pytest.raises(ValueError, match="values has masked elements"):
        gaussian_filter(np.ma.masked_greater(cloud[0], 0.5), cloud[1])


def test_libraries_do_not_mix(cloud):
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    with pytest.raises(TypeError, match="positions is from JAX"):
        gaussian_filter(torch.tensor(cloud[0]), jnp.asarray(cloud[1]))


def test_an_absent_device_is_an_error(cloud, monkeypatch):
    with pytest.raises(zono.DeviceError, match="cuda:63 is not available"):
        gaussian_filter(*cloud, device="cuda:63")
    for name in ("gpu", "cuda:", "cuda:-1", "cuda:0x", ""):
        with pytest.raises(ValueError, match="device must be"):
            gaussian_filter(*cloud, device=name)
    with pytest.raises(TypeError, match="device must be"):
        gaussian_filter(*cloud, device=0)
    monkeypatch.setenv("ZONO_DEVICE", "cuda:63")
    with pytest.raises(zono.DeviceError):
        gaussian_filter(*cloud)
    assert Lattice(cloud[1], device="cpu").filter(cloud[0]).shape == (50, 2)


def test_zono_device_is_the_default_for_host_arrays(device, cloud, monkeypatch):
    monkeypatch.setenv("ZONO_DEVICE", device)
    assert Lattice(cloud[1]).device.startswith(device)


@pytest.mark.parametrize("normalize", [False, True])
def test_mxnet_layout_and_scale(library, rng, normalize):
    data, pos = rng.random((2, 3, 4, 5), np.float32), rng.random((2, 2, 4, 5), np.float32)
    result = library.numpy(Permutohedral(library.array(data), library.array(pos), normalize))
    for item in range(2):
        lattice, values = Reference(pos[item].reshape(2, -1).T), data[item].reshape(3, -1).T
        expected = lattice.filter(values) if normalize else lattice.apply(values) / (1 + 2**-3)
        assert_close(result[item], expected.T.reshape(3, 4, 5))
    with pytest.raises(ValueError, match="pos must have the batch and spatial axes"):
        Permutohedral(data, pos.swapaxes(2, 3))


def test_errors_have_their_bases_and_pickle():
    assert issubclass(zono.DeviceError, RuntimeError)
    assert issubclass(zono.ConvergenceError, np.linalg.LinAlgError)
    assert issubclass(zono.CompileError, ValueError)
    error = pickle.loads(pickle.dumps(zono.NotPositiveDefiniteError("row 3", index=3)))
    assert isinstance(error, np.linalg.LinAlgError)
    assert (str(error), error.index) == ("row 3", 3)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_jax_result_is_committed_only_if_an_argument_is(is_committed, device):
    jax = pytest.importorskip("jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU support")
    home = jax.devices(device)[0]
    with jax.default_device(home):
        p, q = jax.numpy.eye(4).reshape(2, 2, 4)
    q = jax.device_put(q, home) if is_committed else q
    for where in (None, "cpu"):
        result = zono.so3.distance(p, q, device=where)
        assert (result.committed, result.device) == (is_committed, home)
        np.testing.assert_allclose(result + 1, np.pi + 1, rtol=1e-6)
