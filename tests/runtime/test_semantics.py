"""Where Paddle's tensors differ from NumPy's: dtypes, operators, shapes and conversions."""

import copy
import operator
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan import to_tensor as T


def ones(dtype, shape=(2,)):
    return paddle.ones(shape, dtype)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("T([1.0])", "float32"),
        ("T([1])", "int64"),
        ("T(np.ones(1))", "float64"),
        ("T(np.ones(1, 'int16'))", "int16"),
        ("ones('int64') / ones('int64')", "float32"),
        ("ones('int32') / 2", "float32"),
        ("ones('int32') + 1", "int32"),
        ("ones('int64') * 1.5", "float32"),
        ("ones('int64') + np.float32(1.5)", "float32"),
        ("ones('bool') + 1", "int64"),
        ("ones('int64').mean()", "int64"),
        ("ones('float16') * 2.0", "float16"),
        ("ones('bfloat16') * 2.0", "bfloat16"),
        ("ones('bfloat16') @ ones('bfloat16')", "bfloat16"),
        ("ones('float16') + ones('float64')", "float64"),
        ("ones('float16') + ones('bfloat16')", "float32"),
        ("ones('float32') + ones('float64', ())", "float32"),
        ("ones('float32', ()) + ones('float64', ())", "float64"),
        ("ones('int64') + ones('float16')", "float16"),
        ("ones('int64') + ones('float64', ())", "float64"),
        ("ones('int32') + ones('int64')", "int64"),
        ("ones('uint8') + ones('int8')", "int16"),
        ("ones('float64') * 1j", "complex128"),
        ("ones('float64') + ones('complex64')", "complex128"),
        ("abs(ones('complex64'))", "float32"),
        ("paddle.where(ones('bool'), 1.0, 0.0)", "float32"),
    ],
)
def test_dtype(expression, dtype):
    assert eval(expression).dtype is getattr(paddle, dtype)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS + BITWISE)
@pytest.mark.parametrize("form", [T, np.array, list, lambda v: v[0], lambda v: np.int64(v[0])])
def test_operators_on_either_side(name, form):
    function, other = getattr(operator, name), form([3, 2])
    values = np.array([5, 2] if name in ("pow", "lshift", "rshift") else [-7, 2])
    if name == "matmul" and not np.ndim(other):
        with pytest.raises(ValueError):
            function(T(values), other)
        return
    for order in (1, -1):
        result = function(*[T(values), other][::order])
        assert isinstance(result, paddle.Tensor)
        expected = function(*[values, np.asarray(other)][::order])
        np.testing.assert_allclose(result.numpy(), expected, 1e-6)


def test_unary_operators_and_old_names():
    x = T([-3, 2])
    assert [y.tolist() for y in (-x, +x, abs(x), ~x)] == [[3, -2], [-3, 2], [3, 2], [2, -3]]
    assert (x.__div__(2).tolist(), x.__rdiv__(6).tolist()) == ([-1.5, 1], [-2, 3])
    assert x[0].__long__() == -3 and 2 in x and 7 not in x
    assert (x == None) is False and (x != "text") is True  # noqa: E711
    with pytest.raises(TypeError):
        x + "text"


def test_edges_of_arithmetic():
    assert T([0.5, 1.5, 2.5]).round().tolist() == [0, 2, 2]
    assert (T([2, 1, -1]) ** -1).tolist() == [0, 1, -1]
    assert (T([1.0]) / 0).item() == np.inf
    with pytest.raises(ZeroDivisionError):
        T([1]) // 0


def test_scalars():
    x = T([1.5, 2.5])
    assert x.sum().shape == [] and x[0].shape == [] and len(x) == 2
    with pytest.raises(TypeError, match="0-D"):
        len(x[0])
    for one in (T(2), T([2]), T([[2]])):
        assert (float(one), int(one), bool(one), "abc"[one], one.item()) == (2, 2, True, "c", 2)
    with pytest.raises(ValueError, match=r"one element.*\[2\]"):
        bool(x)
    assert f"{x[0]:.2f} {x[1]}" == "1.50 2.5" and x.item(1) == 2.5


def test_size_and_shape():
    x = paddle.ones([2, 3, 4])
    assert x.size == 24 and isinstance(x.size, int) and x.size() == [2, 3, 4] and x.size(-1) == 4
    assert x.shape == [2, 3, 4] and x.shape == (2, 3, 4) and x.shape != [2, 3]
    assert x.shape[:1] + [5] == [2, 5] and [5] + x.shape[2:] == [5, 4]
    shape = x.shape
    shape[0] = 7
    assert x.shape[0] == 2 and x.T.shape == [4, 3, 2] and x.ndim == x.dim() == x.ndimension() == 3
    assert x.reshape([0, -1]).shape == x.reshape(2, 12).shape


def test_numpy_protocol():
    array = np.ones(2, "float32")
    x = T(array)
    array[0] = x.numpy()[1] = 5
    assert np.asarray(x).tolist() == [1, 1] and np.asarray(x, "int32").dtype == "int32"
    with pytest.raises(TypeError):
        np.exp(x)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x, copy=False)[0] = 1
    narrow = T([1.5], "bfloat16")
    assert narrow.numpy().dtype == "uint16" and T(narrow.numpy()).tolist() == [1.5]


def test_dlpack_shares_in_both_directions():
    x = paddle.zeros([2])
    array = np.from_dlpack(x)
    x.add_(paddle.ones([2]))
    x.set_value(x * 2)
    assert array.tolist() == [2, 2]
    array[0] = 7
    assert x.tolist() == paddle.from_dlpack(array).tolist() == [7, 2]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_duplicates_own_their_elements(duplicate, dtype):
    x = paddle.ones([2, 3], dtype, requires_grad=True)
    x.note = "kept"
    twin = duplicate(x)
    assert (twin.dtype, twin.stop_gradient, twin.is_leaf, twin.note) == (
        x.dtype,
        False,
        True,
        "kept",
    )
    twin.detach().zero_()
    assert x.all() and duplicate(x.detach().T).shape == [3, 2]


def test_augmented_assignment_rebinds():
    x = same = paddle.ones([1])
    x += 1
    assert (x.item(), same.item()) == (2, 1) and same.stop_gradient


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("x + paddle.ones([4])", ValueError, r"paddle.Tensor.__add__: .*\[2, 3\] and \[4\]"),
        ("x @ x", ValueError, r"paddle.Tensor.__matmul__: .*\[2, 3\] and \[2, 3\]"),
        ("x & x", TypeError, "paddle.Tensor.__and__: .*float32"),
        ("x[2]", IndexError, r"paddle.Tensor.__getitem__: .*\[2\].*\[2, 3\]"),
        ("x[0, 0, 0]", IndexError, r"too many .*\[2, 3\]"),
        ("x[::0]", ValueError, "step"),
        ("x[1.5]", ValueError, "got float"),
        ("x[T([True])]", IndexError, "a mask of shape"),
        ("x.__setitem__(0, [1, 2])", ValueError, r"paddle.Tensor.__setitem__: .*\[2\].*\[3\]"),
        ("x.set_value(np.ones(2))", ValueError, r"paddle.Tensor.set_value: got float64\[2\]"),
        ("x.astype('text')", TypeError, "paddle.Tensor.astype: 'text'"),
        ("T([[1], []])", ValueError, "paddle.to_tensor: the data is not rectangular"),
    ],
)
def test_errors_name_the_api_and_the_values(expression, error, message):
    with pytest.raises(error, match=message):
        eval(expression, {**globals(), "x": paddle.ones([2, 3])})


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "complex64"])
def test_a_large_array_is_copied_to_where_xla_reads_it_in_place(dtype):
    array = (np.arange(3 << 20) % 7).astype(dtype).reshape(1024, -1).T[::2]
    elements = np.from_dlpack(paddle.to_tensor(array))
    assert elements.ctypes.data % 64 == 0 and elements.flags.c_contiguous
    assert np.array_equal(elements, array) and not np.shares_memory(elements, array)
