"""The exam's cases on both routes, against eager code."""

import pytest

from compiler.capture.exam import CASES
from compiler.capture.observing import check_forced_breaks, graphs_run, kinds, observe
from sampan.jit import CaptureError

# On the bytecode route: the graphs that run, recompiled ones included, and the breaks.
COUNTS = {
    "if_elif_else": (5, 2),
    "nested_early_return": (7, 3),
    "ternary_and_or_not": (5, 2),
    "short_circuit_protects_index": (4, 1),
    "defined_in_one_branch": (4, 2),
    "unbound_after_branch": (2, 2),
    "while_with_python_counter": (5, 1),
    "for_break_continue": (6, 2),
    "list_grown_in_tensor_loop": (6, 1),
    "return_inside_loop": (3, 1),
    "history_kept_in_dict": (2, 0),
    "greedy_decode": (3, 1),
    "global_number_changes": (2, 0),
    "closure_function_changes": (3, 0),
    "layer_attribute_changes": (2, 0),
    "equal_arguments_of_other_type": (3, 0),
    "list_argument_edited": (3, 0),
    "captured_array_edited": (1, 0),
    "append_to_outer_list": (2, 0),
    "nonlocal_counter": (2, 0),
    "cache_kept_on_layer": (4, 0),
    "print_on_every_call": (2, 4),
    "effects_before_raise": (2, 2),
    "generator_and_comprehensions": (2, 0),
    "walrus_in_conditions": (3, 1),
    "match_statement": (5, 0),
    "try_except_finally": (3, 0),
    "star_args_lambda_partial": (4, 0),
    "recursion_over_tree": (3, 0),
    "dataclass_in_and_out": (2, 0),
    "namedtuple_result": (1, 0),
    "enum_argument": (2, 0),
    "super_and_property": (1, 0),
    "item_in_python_math": (2, 1),
    "numpy_in_the_middle": (2, 1),
    "tensor_indexes_python_list": (2, 2),
    "tolist_gives_split_sizes": (4, 1),
    "setitem_on_argument": (1, 0),
    "inplace_method_on_local": (1, 0),
    "view_sees_write_to_base": (1, 0),
    "same_tensor_passed_twice": (2, 0),
    "results_do_not_share_memory": (1, 0),
    "size_shape_and_transpose": (2, 0),
    "to_tensor_inside": (1, 0),
    "scalar_type_promotion": (4, 0),
    "numpy_operands": (1, 0),
    "dropout_follows_train_and_eval": (2, 0),
    "batch_norm_statistics": (2, 0),
    "buffer_updated_in_forward": (1, 0),
    "hook_added_and_removed": (2, 0),
    "backward_through_while": (5, 1),
    "two_forwards_one_backward": (1, 0),
    "no_grad_inside_and_outside": (2, 0),
    "py_layer_straight_through": (1, 0),
    "second_derivative_outside": (1, 0),
    "python_random": (2, 2),
    "clock_keeps_running": (1, 1),
    "tensor_random_is_not_folded": (1, 0),
    "many_lengths": (3, 0),
    "branch_on_open_dimension": (2, 0),
    "mask_may_select_nothing": (4, 1),
    "rank_and_dtype_change": (3, 0),
}
# What the source route refuses. None of these is marked as whole.
REFUSED = {
    "tolist_gives_split_sizes",
    "clock_keeps_running",
    "numpy_in_the_middle",
    "python_random",
}

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


@each_case
def test_source_route(case):
    if case.__name__ in REFUSED and not case.whole:
        with pytest.raises(CaptureError):
            observe(case, full_graph=True)
        return
    steps, reports = observe(case, full_graph=True)
    assert steps == observe(case)[0]
    assert graphs_run(reports) and not kinds(reports, "fallbacks")


@each_case
def test_bytecode_route(case):
    steps, reports = observe(case, full_graph=False)
    assert steps == observe(case)[0]
    assert (graphs_run(reports), len(kinds(reports, "breaks"))) == COUNTS[case.__name__]
    assert not kinds(reports, "fallbacks")


@each_case
def test_forced_breaks_change_nothing(case):
    check_forced_breaks(case, (2, 11))
