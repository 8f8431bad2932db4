"""The expected values are those of Paddle 3.3.1."""

import math

import pytest

import sampan as paddle

HEADS = "num_heads=4, num_key_value_groups=2"
GROUPED = [0, 1, 2, 3, 100, 101, 200, 201, 4, 5, 6, 7, 102, 103, 202, 203]


def converted(statements, shapes, reverse=False):
    """Each weight counts up from 100 times its position."""
    layer = paddle.nn.Layer()
    for index, (name, shape) in enumerate(shapes.items()):
        layer.register_buffer(name, paddle.arange(math.prod(shape)).reshape(shape) + 100 * index)
    config = {"aoa_statements": statements, "aoa_config_reverse": reverse}
    return {name: value.tolist() for name, value in layer.full(config)}


@pytest.mark.parametrize(
    ("statements", "shapes", "expected"),
    [
        (["a^T -> x"], {"a": [1, 2], "b": [1]}, {"b": [100], "x": [[0], [1]]}),
        (["a -> x", "a -> y", "b -> _"], {"a": [1], "b": [1]}, {"x": [0], "y": [0]}),
        (["a -> x", "x^T -> x", "x -> y"], {"a": [1, 2]}, {"y": [[0], [1]]}),
        (["a, b -> x, axis=1"], {"a": [1, 1], "b": [1, 1]}, {"x": [[0, 100]]}),
        (["a, b -> x, fused_ffn"], {"a": [1, 2], "b": [1, 2]}, {"x": [[0, 1, 100, 101]]}),
        (["a -> x, permute='[1,0,2]'"], {"a": [1, 2, 1]}, {"x": [[[0]], [[1]]]}),
        (["e_* -> x, axis=0"], {"e_1": [1], "e_10": [1], "e_2": [1]}, {"x": [0, 200, 100]}),
        (["e_$LAYER_ID -> x$LAYER_ID"], {"e_1": [1], "e_7": [1]}, {"x1": [0], "x7": [100]}),
        (
            [f"q, k, v -> x, fused_qkv, {HEADS}, axis=0"],
            {"q": [8], "k": [4], "v": [4]},
            {"x": GROUPED},
        ),
        (
            [f"x -> q, k, v, fused_qkv, {HEADS}"],
            {"x": [1, 16]},
            {"q": [[0, 1, 2, 3, 8, 9, 10, 11]], "k": [[4, 5, 12, 13]], "v": [[6, 7, 14, 15]]},
        ),
    ],
)
def test_statements(statements, shapes, expected):
    assert converted(statements, shapes) == expected


def test_reversed_statements():
    statements = ["x^T, y^T -> both, axis=1", "both -> a"]
    assert converted(statements, {"a": [1, 4]}, True) == {"x": [[0], [1]], "y": [[2], [3]]}


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("z -> x", "no such weight"),
        ("a -> x, y", "needs an axis"),
        ("a -> x, y, axis=0", "evenly"),
        ("a -> x, colour=1", "unknown option colour"),
        ("a[0] -> x", "not of the form"),
    ],
)
def test_bad_statements(statement, problem):
    with pytest.raises(ValueError, match=problem):
        converted([statement], {"a": [3]})
