"""The lists of names are complete, and every spelling of a call is honoured or refused."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same
from sampan.runtime.members import TensorAttributes
from sampan.runtime.operators import TensorOperators
from sampan.runtime.protocols import TensorProtocols
from sampan.tensor.members import TensorConveniences
from sampan.tensor.methods import TensorMethods

# The public attributes of Paddle 3.3.1's Tensor.
PADDLE_METHODS = set(Path(__file__).with_name("paddle_methods.txt").read_text().split())


def own_names(members):
    return {name for name in vars(members) if not name.startswith("_")}


def test_every_function_that_paddle_has_as_a_method_is_one():
    # `shape` is a property, `tolist` is the runtime's, and `create_tensor` takes no tensor.
    expected = (PADDLE_METHODS & {*paddle.tensor.__all__}) - {"shape", "tolist", "create_tensor"}
    assert own_names(TensorMethods) == expected
    for name in expected:
        assert getattr(paddle.Tensor, name) is getattr(paddle.tensor, name)


def test_no_member_is_defined_twice():
    classes = (
        TensorAttributes,
        TensorOperators,
        TensorProtocols,
        TensorConveniences,
        TensorMethods,
    )
    names = [name for members in classes for name in own_names(members)]
    assert len(names) == len(set(names))


def test_every_function_has_a_docstring_and_a_signature():
    for name in paddle.tensor.__all__:
        assert getattr(paddle.tensor, name).__doc__, name
        assert inspect.signature(getattr(paddle.tensor, name)).parameters, name
    assert list(inspect.signature(paddle.tensor.add_).parameters) == ["x", "y", "name", "alpha"]


def test_out_is_written_and_returned():
    base, x = paddle.zeros([2, 2]), paddle.to_tensor([3.0, 1.0])
    row = base[1]
    assert paddle.add(x, x, out=row) is row
    assert base.tolist() == [[0, 0], [6, 2]]
    values, places = paddle.empty([0]), paddle.empty([0], "int64")
    paddle.topk(x, 1, out=(values, places))
    assert (values.tolist(), places.tolist()) == ([3], [0])


def test_gradients_pass_through_out():
    x, out = paddle.ones([2], requires_grad=True), paddle.empty([2])
    paddle.multiply(x, x, out=out)
    out.sum().backward()
    assert x.grad.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: paddle.sum(x, 0, dim=1), ValueError, "paddle.sum: .*'axis' was given twice"),
        (lambda x: paddle.max(x, dim=1), TypeError, "dim"),
        (lambda x: paddle.split(x, 2, dim=1), TypeError, "dim"),
        (lambda x: paddle.zeros([1], device="gpu"), ValueError, "'gpu' is not available"),
        (lambda x: paddle.zeros([1], pin_memory=True), RuntimeError, "pinned memory is not"),
        (lambda x: x.to("cuda:0"), ValueError, "'cuda:0' is not available"),
        (lambda x: x.cuda(), ValueError, "not available"),
        (lambda x: x.pin_memory(), ValueError, "not available"),
        (lambda x: x.reshape(4, 2), ValueError, r"paddle.reshape: .*\[2, 3\].*\[4, 2\]"),
        (lambda x: x.mean(axis=2), ValueError, "paddle.mean: axis 2 is out of range"),
        (lambda x: x.gather(paddle.to_tensor([2])), IndexError, r"paddle.gather: .*\[2, 3\]"),
        (lambda x: x.add_(paddle.ones([5])), ValueError, r"paddle.add_: .*\[2, 3\] and \[5\]"),
        (lambda x: x.split(2, 1), ValueError, r"paddle.split: axis 1 of the shape \[2, 3\]"),
        (lambda x: x.cast("float31"), TypeError, "paddle.cast: 'float31' is not a tensor dtype"),
        (lambda x: x.masked_scatter(x > 0, x[0]), ValueError, "more elements than value has"),
        (lambda x: paddle.check_shape([1.5], "op"), TypeError, "op: a shape holds integers"),
    ],
)
def test_errors_say_what_and_where(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.ones([2, 3]))


VIEWS = [
    "x.reshape([-1])",
    "x.flatten()",
    "x.unsqueeze(0)",
    "x.squeeze()",
    "x.t()",
    "x.unbind()[0]",
    "x.slice([0], [0], [1])",
    "x.narrow(0, 0, 1)",
    "x.view([3, 2])",
    "x.astype('float32')",
    "paddle.einsum('ij', x)",
]
COPIES = [
    "x.split(1)[0]",
    "x.expand([2, 3])",
    "x.tile([1])",
    "x.cast('float32')",
    "x.clone()",
    "paddle.to_tensor(x)",
    "paddle.concat([x])",
    "paddle.stack([x])",
    "x.flip([])",
    "x.roll(0)",
    "x.clip()",
    "paddle.einsum('ij->ji', x)",
    "paddle.add_n([x])",
    "x.real()",
    "x.scale()",
]


@pytest.mark.parametrize("expression", VIEWS + COPIES)
def test_what_shares_memory(expression):
    x = paddle.ones([2, 3])
    eval(expression).zero_()
    assert (x[0, 0].item() == 0) == (expression in VIEWS)


def test_in_place_forms_that_may_change_type_write_through_views_when_they_do_not():
    x = paddle.ones([2, 3])
    x[0].cumsum_(0)
    assert x.tolist() == [[1, 2, 3], [1, 1, 1]]
    assert x.equal_(paddle.ones([3])) is x and x.dtype is paddle.bool


def test_older_ways_to_set_a_parameter_keep_it_trainable():
    weight = paddle.ones([2], requires_grad=True)
    paddle.assign(np.array([2, 3], "float32"), weight)
    assert weight.tolist() == [2, 3]
    weight.value().get_tensor().set(np.zeros(3, "float32"), paddle.CPUPlace())
    assert weight.get_tensor().shape() == [3] and not np.array(weight.get_tensor()).any()
    assert weight.is_leaf and not weight.stop_gradient
    assert_same(paddle.assign(weight, paddle.tensor.create_tensor("float32")), weight)


def test_from_numpy_shares_and_the_address_stays():
    array = np.zeros(2, "float32")
    x = paddle.from_numpy(array)
    x.add_(paddle.ones([2]))
    assert array.tolist() == [1, 1] and x.data_ptr() == array.ctypes.data
