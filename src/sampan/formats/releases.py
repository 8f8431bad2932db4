"""Ops whose meaning has changed between releases of Paddle. A file means what its writer did."""

from sampan.formats.description import Description

Release = tuple[int, ...]
# The release that Sampan follows, and so the one whose meaning its own files have.
FOLLOWED = (3, 3)
# The first release with 0-D tensors.
WITH_SCALARS = (2, 5)

_RESIZES = "nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp"
# Each row has the first release without a habit, the ops that had it, and the keyword by which
# their functions are told.
_HABITS = [
    ((2, 0), "remainder", "truncates"),
    ((2, 0), "leaky_relu", "takes_larger"),
    ((2, 0), "pool2d pool3d", "counts_overhang"),
    ((2, 0), "strided_slice", "steps_from_end"),
    (WITH_SCALARS, "dot", "keeps_axis"),
    ((2, 6, 2), "floor_divide", "truncates"),
    ((3, 0), "strided_slice set_value_with_tensor", "past_first"),
    ((3, 0), "matrix_rank", "in_int32"),
    ((3, 0), "legacy_matmul", "turns_vectors"),
    ((3, 0), "sigmoid_cross_entropy_with_logits", "weighs_by_size"),
    ((3, 1), "round", "halves_away"),
    ((3, 2), "grid_sample", "halves_away"),
    ((3, 2), "hardshrink", "drops_threshold"),
    ((3, 3), _RESIZES, "in_float32"),
    ((3, 3), _RESIZES, "shrinks_to_first"),
]


def mark_habits(description: Description, release: Release) -> None:
    """Tell each op how the release that wrote it differs from the one that Sampan follows."""
    habits: dict[str, dict[str, bool]] = {}
    for first_without, kinds, keyword in _HABITS:
        for kind in kinds.split() if release < first_without else ():
            habits.setdefault(kind, {})[keyword] = True
    for operation in description.body.walk():
        operation.attrs.update(habits.get(operation.kind, ()))
        if operation.kind == "sum" and release < (2, 6) and not operation.attrs["dtype"]:
            # At first a sum of int32 was int32.
            declared = description.types.get(operation.results[0])
            operation.attrs["dtype"] = declared and declared.dtype
