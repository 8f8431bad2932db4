"""Whatever imports on Paddle imports here, and probes lead to a path that works."""

import abc
import importlib
import keyword
import pickle
import subprocess
import sys

import pytest

import sampan as paddle
from sampan.api_tracer.parsing import parse_line
from sampan.api_tracer.support import what_is_missing
from sampan.compat import inventory
from sampan.compat.private_paths import PRIVATE_NAMES

SHARDING = "sampan.distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer"
KERNEL = "from sampan.incubate.nn.functional import moe_combine"


def run(source):
    names = {"paddle": paddle}
    exec(source, names)
    return names


def test_a_private_place_gives_the_object_that_sampan_has_in_public():
    from sampan.distributed.fleet.layers.mpu.mp_layers import F
    from sampan.distributed.fleet.layers.mpu.mp_ops import Layer
    from sampan.hapi.model_summary import summary

    assert (F, Layer, summary) == (paddle.nn.functional, paddle.nn.Layer, paddle.summary)


def test_a_class_can_be_subclassed_patched_and_tested_against():
    from sampan.distributed.fleet.meta_parallel.parallel_layers.pp_layers import PipelineLayerChunk

    class Model(paddle.nn.Layer, metaclass=abc.ABCMeta):
        pass

    class Piped(PipelineLayerChunk, Model):
        inherited = PipelineLayerChunk.get_run_function

    assert issubclass(PipelineLayerChunk, paddle.nn.Layer)
    assert not isinstance(Model(), PipelineLayerChunk | None)
    assert not hasattr(PipelineLayerChunk, "absent")
    with pytest.raises(NotImplementedError, match=r"^paddle\.\S+\.PipelineLayerChunk is not avail"):
        Piped()


def test_a_placeholder_is_one_object_in_all_its_places():
    deep = run(f"from {SHARDING} import DygraphShardingOptimizer")["DygraphShardingOptimizer"]
    package = importlib.import_module(SHARDING.rpartition(".")[0])
    assert deep is package.DygraphShardingOptimizer
    assert pickle.loads(f"c{SHARDING}\nDygraphShardingOptimizer\n.".encode()) is deep


def test_an_error_class_can_stand_in_an_except_clause():
    from sampan.jit.sot.utils.exceptions import FallbackError

    assert issubclass(FallbackError, Exception)


def test_constants_and_loggers_work_and_other_values_refuse():
    from sampan.distributed.fleet.utils.log_util import logger
    from sampan.static.quantization.quant_config import SUPPORT_WEIGHT_QUANTIZATION_OP_DICT as table

    assert paddle.distributed.fleet.layers.mpu.random.MODEL_PARALLEL_RNG == "model_parallel_rng"
    assert logger.name.startswith("paddle.")
    assert not table
    with pytest.raises(NotImplementedError, match="OP_DICT is not available"):
        list(table)


def test_a_missing_decorator_raises_when_its_target_is_called():
    from sampan.distributed.passes.pass_base import register_pass

    @register_pass
    def decorated():
        return 1

    for call in (decorated, lambda: register_pass(len)):
        with pytest.raises(NotImplementedError, match="register_pass is not available"):
            call()


def test_a_function_is_not_replaced_by_the_module_that_defines_it():
    importlib.import_module("sampan.incubate.nn.functional.moe_combine")
    with pytest.raises(NotImplementedError, match="functional.moe_combine is not available"):
        run(KERNEL)["moe_combine"](1)


@pytest.mark.parametrize(
    "statement",
    [
        "import sampan.fluid",
        "import sampan.distributed.fleet.absent",
        "from sampan.distributed.fleet.layers.mpu import absent",
    ],
)
def test_what_paddle_lacks_does_not_import(statement):
    with pytest.raises(ImportError, match="is not available"):
        run(statement)


def test_hasattr_and_getattr_with_a_default_see_no_placeholder():
    functional = paddle.incubate.nn.functional
    assert functional.moe_combine.is_placeholder
    found = (
        hasattr(functional, "moe_combine"),
        getattr(functional, "moe_combine", None),
    )
    assert found == (False, None)
    assert hasattr(functional, "fused_linear")
    assert "moe_combine" not in dir(functional) and "fused_linear" in dir(functional)
    name = "moe_combine"
    assert getattr(functional, name).is_placeholder


@pytest.mark.parametrize(
    "statement, clause, takes_fallback",
    [
        (KERNEL, "except ImportError: fallback = 1", True),
        (KERNEL, "except (OSError, ImportError) as error: fallback = 1", True),
        (KERNEL, "except: fallback = 1", True),
        (
            "paddle.incubate.nn.functional.moe_combine",
            "except AttributeError: fallback = 1",
            True,
        ),
        ("from sampan.incubate.autograd.primops import fill_const", "except: fallback = 1", True),
        (KERNEL, "except KeyError: pass\nexcept ImportError: fallback = 1", True),
        (KERNEL, "except KeyError: fallback = 1", False),
        (KERNEL, "except ImportError: raise RuntimeError('upgrade Paddle')", False),
        (KERNEL, "finally: pass", False),
        ("from sampan.incubate.nn.functional import fused_linear", "except: fallback = 1", False),
        (f"from {SHARDING} import DygraphShardingOptimizer", "except: fallback = 1", False),
        ("from sampan.base.framework import IrGraph", "except: import sampan.fluid", False),
    ],
)
def test_a_guarded_import_of_a_kernel_takes_its_fallback(statement, clause, takes_fallback):
    assert ("fallback" in run(f"try: {statement}\n{clause}")) == takes_fallback


def asks(x):
    functional = paddle.incubate.nn.functional
    return functional.moe_combine(x) if hasattr(functional, "moe_combine") else x + 1


def imports(x):
    try:
        from sampan.incubate.nn.functional import moe_combine
    except ImportError:
        return x + 1
    return moe_combine(x)


def reaches(x):
    try:
        kernel = paddle.incubate.nn.functional.moe_combine
    except AttributeError:
        return x + 1
    return kernel(x)


def needs(x):
    return x if isinstance(x, paddle.distributed.fleet.meta_parallel.PipelineLayer) else x + 1


@pytest.mark.parametrize("full_graph", [True, False])
@pytest.mark.parametrize("function", [asks, imports, reaches, needs])
def test_compiled_code_takes_the_path_of_eager_code(function, full_graph):
    compiled = paddle.jit.to_static(function, full_graph=full_graph, backend="numpy")
    assert compiled(paddle.ones([1])).item() == function(paddle.ones([1])).item() == 2
    report = paddle.jit.report(compiled)
    assert [graph.backend for graph in report.graphs] == ["numpy"] and not report.breaks


def test_a_with_block_is_no_guard():
    assert run(f"import contextlib\nwith contextlib.nullcontext(): {KERNEL}")["moe_combine"]


def test_a_star_import_and_a_path_of_paddle_2():
    assert "moe_combine" in run("from sampan.incubate.nn.functional import *")
    assert run("from sampan.incubate.autograd.primops import fill_const")["fill_const"]


def test_the_tracer_counts_a_placeholder_as_missing():
    call = parse_line("paddle.incubate.nn.functional.moe_combine()")
    assert what_is_missing(call) == "Sampan has no such API"


def test_a_real_name_wins_in_every_place(monkeypatch):
    monkeypatch.setitem(PRIVATE_NAMES, "distributed.passes.new_pass", "math:sqrt")
    monkeypatch.setitem(paddle.compat.names.PRIVATE_PATHS, "distributed.passes", "math")
    try:
        assert paddle.distributed.passes.pass_base.new_pass(4) == 2
    finally:
        del paddle.distributed.passes.pass_base.new_pass, paddle.distributed.passes.new_pass


@pytest.mark.slow
def test_ordinary_programs_do_not_read_the_inventory():
    program = """
import sampan
sampan.install()
import paddle, paddle.nn.functional, paddle.inference, paddle.vision, paddle.io
paddle.optimizer.SGD(parameters=paddle.nn.Linear(1, 1).parameters())
print(sampan.compat.inventory._sections.cache_info().currsize)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"


@pytest.mark.slow
def test_every_recorded_module_and_name_imports():
    for path in inventory.modules():
        module = f"sampan.{path}".rstrip(".")
        names = [name for name in inventory.names(path) if not keyword.iskeyword(name)]
        run(f"from {module} import *")
        assert run(f"from {module} import {', '.join([*names, '__name__'])}").keys() >= {*names}
