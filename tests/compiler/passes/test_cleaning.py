"""Folding, merging and dead code, in blocks too."""

import textwrap

import numpy as np
import pytest

from optimizing import capture, names, normal, optimized
from oracles import assert_same, check_gradients, tensors
from sampan.compiler.ir import branch, loop, replay, verify
from sampan.compiler.passes import optimize, simplify
from sampan.runtime import dtypes, generator, ops, symbolic
from sampan.runtime.custom_gradient import attach_gradient

X = normal(2, 3)


def printed(text):
    return textwrap.dedent(text).strip()


def counter():
    return ops.scalar(0, dtypes.int64)


def test_baked_inputs_fold_and_repeats_merge():
    def function(x, w):
        return ops.exp(ops.copy(x) * 1) * (w + w) + ops.exp(x)

    assert str(optimized(function, X, np.float32([1, 2, 3]), baked=[1])) == printed("""
        program(%0: float32[2, 3]):
          %1: float32[2, 3] = exp(%0)
          %2: float32[3] = constant(value=[2. 4. 6.])
          %3: float32[2, 3] = multiply(%1, %2)
          %4: float32[2, 3] = add(%3, %1)
          return %4
    """)


def test_a_baked_input_goes_on_binding_its_sizes():
    program = capture(lambda w, x: ops.iota(w.dims[0]) + x, X, 1, open_axes=[0])
    result = optimize(program, {0: X})
    verify(result)
    assert replay(result, tensors([1]))[0].tolist() == [1, 2]


def test_large_results_are_not_folded():
    result = optimize(capture(lambda x: ops.full((1000, 1000), 2, x.dtype), X))
    assert names(result) == "broadcast_to"


def test_equal_looking_numbers_stay_apart():
    def function(x):
        return [1 / ops.pad(x, [(1, 0), (0, 0)], zero) for zero in (0.0, -0.0)]

    assert names(optimized(function, X)) == "pad divide pad divide"


def test_random_draws_stay_apart():
    def function(state):
        attrs = {"distribution": "normal", "shape": (3,), "dtype": dtypes.float32}
        first, state = ops.creation.apply(generator.RANDOM, state, **attrs)
        return first, ops.creation.apply(generator.RANDOM, state, **attrs)[0]

    assert names(optimized(function, [7, 0])) == "random random"


def test_an_error_in_a_branch_waits_for_the_run_that_takes_it():
    def function(x, w):
        beyond = ops.as_tensor([5])
        return branch(x > 0, lambda: [ops.gather(w, [beyond])], lambda: [w[:1]])

    result = optimized(function, -1.0, normal(3), baked=[1])
    with pytest.raises(IndexError):
        replay(result, tensors([1.0]))


def test_checks_stay_in_a_branch_whose_results_are_unused():
    def function(x):
        def checked():
            symbolic.require(ops.item(x) < 5, ValueError("too large"))
            return [ops.exp(x)]

        branch(x > 0, checked, lambda: [x])
        return x

    result = optimized(function, 1.0)
    assert "exp" not in names(result)
    with pytest.raises(ValueError, match="too large"):
        replay(result, tensors([6.0]))


def test_a_value_stays_for_the_symbol_that_it_binds():
    result = optimized(lambda x: ops.iota(ops.nonzero(x > 0).dims[0]), X)
    assert names(result) == "greater nonzero iota"


def test_a_reshape_that_may_fail_still_does():
    def function(x):
        return ops.reshape(ops.reshape(x, (x.dims[0] // 2, 2)), x.dims)

    with pytest.raises(ValueError):
        replay(optimized(function, normal(4), open_axes=[0]), tensors([normal(5)]))


@pytest.mark.parametrize(("test", "left"), [(True, "exp"), (False, "sin")])
def test_a_baked_condition_picks_its_branch(test, left):
    def function(x, test):
        return branch(test, lambda: [ops.exp(x)], lambda: [ops.sin(x)])

    assert names(optimized(function, X, test, baked=[1], open_axes=[0])) == left


def test_a_loop_that_never_starts_is_removed():
    def function(x, test):
        return loop(test, [x], lambda y: [ops.reduce_sum(y) < 0, y * 2])

    assert names(optimized(function, X, False, baked=[1])) == ""


def nested(x, w):
    def body(turn, y, same, unused):
        y, same, unused = branch(
            turn < 1, lambda: [y * (w + w), same, unused + 1], lambda: [y + same, same, unused * y]
        )
        return [turn < 2, turn + 1, y, same, unused]

    return loop(ops.reduce_sum(x) < 99, [counter(), x, ops.sin(x), ops.cos(x)], body)[1:3]


def test_blocks_take_constants_in_and_carry_only_what_changes_and_is_used():
    assert str(optimized(nested, X, np.float32(2), baked=[1], open_axes=[0])) == printed("""
        program(%0: float32[s0, 3]):
          %1: float32[] = sum(%0, axes=[0, 1], keepdim=False)
          %2: float32[] = constant(value=99.0)
          %3: bool[] = less(%1, %2)
          %4: int64[] = constant(value=0)
          %5: float32[s0, 3] = sin(%0)
          %6: int64[], %7: float32[s0, 3] = while(%3, %4, %0, %5, count=2)
            body(%8: int64[], %9: float32[s0, 3], %10: float32[s0, 3]):
              %11: int64[] = constant(value=1)
              %12: bool[] = less(%8, %11)
              %13: float32[s0, 3] = if(%12, %9, %9, %10, split=1)
                then(%14: float32[s0, 3]):
                  %15: float32[] = constant(value=4.0)
                  %16: float32[s0, 3] = multiply(%14, %15)
                  return %16
                otherwise(%17: float32[s0, 3], %18: float32[s0, 3]):
                  %19: float32[s0, 3] = add(%17, %18)
                  return %19
              %20: int64[] = constant(value=2)
              %21: bool[] = less(%8, %20)
              %22: int64[] = add(%8, %11)
              return %21, %22, %13
          return %7, %5
    """)


def test_a_growing_value_stays_while_its_size_is_read():
    def function(x):
        def body(total, grown):
            return [total < 20, total + grown.dims[0], ops.concat([grown, grown])]

        return loop(ops.reduce_sum(x) < 99, [counter(), x], body)[0]

    assert "concat" in names(optimized(function, X))


def steered(x):
    (doubled,) = attach_gradient([ops.exp(x).detach()], [x], lambda grads: [grads[0] * 2])
    return ops.copy(x).detach() * x + doubled


def test_optimize_drops_what_only_steers_gradients():
    result = optimize(capture(steered, X, tracked=True))
    verify(result)
    assert names(result) == "exp multiply add"


def test_simplify_keeps_gradients():
    program, found = capture(steered, X, tracked=True), []
    for version in (program, simplify(program)):
        verify(version)
        (x,) = tensors([X], grad=True)
        ops.reduce_sum(replay(version, [x])[0]).backward()
        found.append(x.grad)
    assert_same(*found)
    wide = [X.astype("f8"), np.float64(2)]
    simple = simplify(capture(nested, *wide, tracked=True))
    assert "cos" not in names(simple)
    check_gradients(lambda *inputs: replay(simple, inputs), *wide)
