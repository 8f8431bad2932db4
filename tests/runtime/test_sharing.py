"""Tensors that take the memory of others. The values are Paddle 3.3.1's."""

import weakref

import pytest

import sampan
from sampan import nn
from sampan.jit import to_static
from sampan.utils import dlpack


def test_data_shares_the_new_memory_and_leaves_the_old():
    a, b = sampan.zeros([2, 2]), sampan.ones([2, 2])
    old, element = a.data, a[0][1:]
    a.data = b.T
    b[0, 1], a[1, 1], element[0], old[1] = 5, 7, 3, 4
    assert (a.tolist(), b.tolist()) == ([[1, 1], [5, 7]], [[1, 5], [1, 7]])
    assert (old.tolist(), element.tolist()) == ([[0, 3], [4, 4]], [3])


def test_data_keeps_the_history():
    x = sampan.to_tensor([1.0, 2.0], stop_gradient=False)
    hidden = x * 3
    hidden.data = sampan.ones([2])
    (hidden * hidden).sum().backward()
    assert x.grad.tolist() == [6, 6]


def test_data_lets_go_of_the_old_memory():
    x = sampan.zeros([2])
    first = weakref.ref(x._storage.data)
    x.data += 1
    assert first() is None


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_compiled_layer_follows_swapped_weights(full_graph):
    layer, x = nn.Linear(2, 1, nn.initializer.Constant(1.0)), sampan.ones([1, 2])
    to_static(layer, full_graph=full_graph)
    kept, found = layer.weight.data, []
    with sampan.no_grad():
        for weights in (kept, kept * 2, kept * 3, kept):
            layer.weight.data = weights
            found += [layer(x).item() for _ in range(3)][-1:]
    assert found == [2, 4, 6, 2]


@pytest.mark.parametrize("wrap", [lambda step: step, to_static])
def test_training_reaches_the_buffer_behind_a_parameter(wrap):
    layer, flat = nn.Linear(2, 1), sampan.zeros([3])
    layer.weight.data, layer.bias.data = flat[:2].reshape([2, 1]), flat[2:]
    optimizer = sampan.optimizer.SGD(1.0, parameters=layer.parameters())

    @wrap
    def step(x):
        layer(x).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in range(3):
        step(sampan.to_tensor([[2.0, 3.0]]))
    assert flat.tolist() == [-6, -9, -3]


@pytest.mark.filterwarnings("ignore:.*shares memory")
@pytest.mark.parametrize("full_graph", [False, True])
def test_compiled_code_that_assigns_data_shares_too(full_graph):
    def swapped(a, b):
        old = a.data
        a.data = b
        y = a * 2
        a.data = old
        return y

    a, b = sampan.ones([1]), sampan.full([1], 5.0)
    compiled = to_static(swapped, full_graph=full_graph)
    assert [compiled(a, b).item() for _ in range(2)] == [10, 10]
    assert (a.item(), b.item()) == (1, 5)


def test_loading_a_state_copies_it():
    first, second = nn.Linear(1, 1), nn.Linear(1, 1)
    second.load_state_dict(first.state_dict())
    first.bias.set_value(sampan.ones([1]))
    assert second.bias.item() == 0


def test_a_parameter_shares_the_tensor_that_it_is_made_of():
    x = sampan.zeros([2])
    parameter = nn.Parameter(x)
    x[0] = 1
    assert parameter.tolist() == [1, 0] and x.stop_gradient and not parameter.stop_gradient


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[:, 1], lambda x: x.T])
def test_a_capsule_shares_memory(part):
    x = sampan.zeros([2, 2])
    y = dlpack.from_dlpack(dlpack.to_dlpack(part(x)))
    y[...] = 1
    x.scale_(2.0)
    assert (part(x) == 2).all() and (y == 2).all()


SHARES = {
    "x.to('float32')": False,
    "x.to('cpu', 'float32')": False,
    "x.to(dtype='float32', copy=False)": False,
    "x.to(x.dtype)": True,
    "x.to('cpu', x.dtype)": True,
    "x.to('cpu', copy=True)": False,
    "x.to(x * 2)": True,
    "x.astype('float32')": True,
    "x.cast('float32')": False,
    "x.cpu()": True,
    "x.float()": True,
    "x.contiguous()": True,
    "sampan.asarray(x)": False,
    "sampan.einsum('ij->ij', x)": True,
    "sampan.einsum('ij->ji', x)": False,
    "sampan.cartesian_prod([x[0]])": True,
    "nn.functional.dropout(x, training=False)": False,
    "nn.functional.dropout2d(x[None, None], training=False)": True,
}


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: to_static(f, backend="numpy")])
@pytest.mark.parametrize(("expression", "shares"), SHARES.items())
def test_a_call_that_changes_nothing_copies_where_paddle_does(expression, shares, wrap):
    y = wrap(eval(f"lambda x: {expression}"))(x := sampan.zeros([2, 3]))
    x[...] = 1
    assert bool(y.all()) is shares
