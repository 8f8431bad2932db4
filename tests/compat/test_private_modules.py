import importlib

import pytest

import sampan as paddle
from oracles import assert_same
from sampan import nn
from sampan.compat.private_paths import PRIVATE_NAMES


@pytest.mark.parametrize("path", PRIVATE_NAMES)
def test_private_names_resolve(path):
    module, _, name = path.rpartition(".")
    assert callable(getattr(importlib.import_module(f"sampan.{module}"), name))


def test_classes_are_found_in_the_modules_where_paddle_has_them():
    from sampan.nn.layer.common import Dropout
    from sampan.nn.layer.norm import BatchNorm2D, _BatchNormBase

    assert Dropout is nn.Dropout and issubclass(BatchNorm2D, _BatchNormBase)
    assert nn.loss.TripletMarginLoss is nn.TripletMarginLoss


def test_what_needs_several_devices_imports_and_refuses():
    from sampan.distributed.fleet.meta_parallel import ColumnParallelLinear

    with pytest.raises(NotImplementedError, match="ColumnParallelLinear is not available"):
        ColumnParallelLinear(2, 2)


def test_recompute_passes_gradients():
    layer, x = nn.Linear(2, 1), paddle.ones([2])
    paddle.distributed.fleet.utils.recompute(layer, x, use_reentrant=False).backward()
    assert layer.weight.grad.tolist() == [[1], [1]]


def test_a_named_random_stream_leaves_the_global_one_alone():
    tracker = paddle.distributed.fleet.layers.mpu.random.RNGStatesTracker()
    paddle.seed(1)
    first = paddle.rand([2])
    paddle.seed(1)
    tracker.add("other", 1)
    with tracker.rng_state("other"):
        assert paddle.rand([2]).tolist() == first.tolist()
    assert paddle.rand([2]).tolist() == first.tolist()


def test_fused_layers_agree_with_plain_ones():
    incubate, x, F = paddle.incubate, paddle.rand([1, 1, 3, 3]), nn.functional
    linear = incubate.nn.FusedLinear(3, 2, transpose_weight=True)
    assert_same(linear(x), F.linear(x, linear.weight.T, linear.bias))
    assert_same(incubate.nn.FusedDropoutAdd().eval()(x, x), x * 2)
    mask = paddle.full([3, 3], -1e9).triu(1)
    assert_same(incubate.softmax_mask_fuse_upper_triangle(x), incubate.softmax_mask_fuse(x, mask))


def test_old_names_of_dtypes_and_tensors():
    assert paddle.base.core.VarDesc.VarType.FP32 is paddle.float32
    assert not isinstance("float32", paddle.base.core.VarDesc.VarType)
    assert paddle.base.core.eager.Tensor is paddle.Tensor
    assert paddle.common_ops_import.convert_dtype(paddle.bfloat16) == "uint16"
    assert isinstance(paddle.base.dygraph.to_variable([1]), paddle.common_ops_import.Variable)


def test_paddles_own_decorators_work():
    from sampan.base.wrapped_decorator import signature_safe_contextmanager, wrap_decorator

    from sampan.framework import dygraph_only

    @signature_safe_contextmanager
    def one():
        yield 1

    @dygraph_only
    @wrap_decorator(lambda function: lambda x: function(x) * 2)
    def doubled(x):
        return x

    with one() as x:
        assert (doubled(x), doubled.__name__) == (2, "doubled")
    with pytest.raises(AssertionError, match="doubled works only in static mode"):
        paddle.base.framework.static_only(doubled)(1)


def test_a_layer_helper_tells_the_dtype_of_its_input():
    x = paddle.ones([1], "float64")
    helper = paddle.base.layer_helper.LayerHelper("prior_box", input=x, pair=[x, x.astype("int32")])
    assert helper.input_dtype() == paddle.float64
    with pytest.raises(ValueError, match="pair must have a single dtype"):
        helper.input_dtype("pair")
