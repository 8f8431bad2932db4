import math

import numpy as np
import pytest

import sampan as paddle
from sampan import nn


def test_weight_norm_comes_and_goes_without_changing_the_output():
    layer, x = nn.Conv1D(2, 3, 2), paddle.rand([1, 2, 4])
    expected = layer(x).numpy()
    for change in (nn.utils.weight_norm, nn.utils.remove_weight_norm):
        np.testing.assert_allclose(change(layer)(x).numpy(), expected, 1e-4, 1e-6)
    with pytest.raises(ValueError, match="no weight norm"):
        nn.utils.remove_weight_norm(layer)


def test_spectral_norm_converges_in_training_only():
    weight = nn.initializer.Assign([[3.0, 0, 0], [0, 1, 0]])
    layer, x = nn.utils.spectral_norm(nn.Linear(2, 3, weight)), paddle.ones([1, 2])
    before = layer.weight_u.tolist()
    layer.eval()(x)
    assert layer.weight_u.tolist() == before
    sum(layer.train()(x) for _ in range(20)).sum().backward()
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, 1e-4)
    assert layer.weight_orig.grad.any()


def test_parameters_as_a_vector():
    source, target = nn.Linear(2, 3), nn.Linear(2, 3)
    vector = nn.utils.parameters_to_vector(source.parameters())
    nn.utils.vector_to_parameters(vector, target.parameters())
    assert target.weight.tolist() == source.weight.tolist()
    with pytest.raises(ValueError, match=r"\[9\].*\[8\]"):
        nn.utils.vector_to_parameters(vector[1:], target.parameters())


def with_gradients(*gradients):
    parameters = [paddle.create_parameter([1], "float32") for _ in gradients]
    for parameter, gradient in zip(parameters, gradients):
        parameter.grad = paddle.to_tensor([gradient])
    return parameters


@pytest.mark.parametrize(("order", "norm"), [(1, 7), (2, 5), (math.inf, 4)])
def test_clipping_by_norm(order, norm):
    parameters = with_gradients(3.0, -4.0)
    assert float(nn.utils.clip_grad_norm_(parameters, 10, order)) == pytest.approx(norm)
    nn.utils.clip_grad_norm_(parameters, 1, order)
    assert [p.grad.item() for p in parameters] == pytest.approx([3 / norm, -4 / norm], 1e-5)


def test_clipping_by_value_and_refusing_infinity():
    parameters = with_gradients(0.5, -math.inf)
    with pytest.raises(RuntimeError, match="inf"):
        nn.utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
    nn.utils.clip_grad_value_(parameters, 1)
    assert [p.grad.item() for p in parameters] == [0.5, -1]


def test_a_parameter_is_made_from_a_shape_and_a_dtype():
    named = paddle.nn.Parameter(shape=[2, 3], dtype="float64", name="w", trainable=False)
    assert (named.shape, named.dtype, named.trainable) == ([2, 3], paddle.float64, False)
    placed = paddle.nn.Parameter([2, 3], paddle.float32, optimize_attr={"learning_rate": 2})
    assert (placed.shape, placed.optimize_attr) == ([2, 3], {"learning_rate": 2})
    with pytest.raises(ValueError, match="needs a dtype"):
        paddle.nn.Parameter(shape=[2])


def test_a_parameter_keeps_its_choice_about_model_averages():
    layer = paddle.nn.Linear(1, 1, paddle.ParamAttr(do_model_average=False))
    assert (layer.weight.do_model_average, layer.bias.do_model_average) == (False, True)
