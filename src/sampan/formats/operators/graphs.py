"""Ops that pool segments of rows, and that pass messages along the edges of a graph."""

from typing import Any

from sampan.formats.operators.table import add_rows, integers, late
from sampan.runtime.tensor import Tensor


def _receiving(name: str) -> Any:
    def compute(*operands: Any, **ways: str) -> Any:
        *given, size = operands
        ways = {key: way.lower() for key, way in ways.items()}
        return late(f"geometric.{name}")(*given, out_size=integers(size)[0], **ways)

    return compute


def _segments(x: Tensor, ids: Tensor, pooltype: str) -> Any:
    return late(f"geometric.segment_{pooltype.lower()}")(x, ids)


_EDGES = "Src_index Dst_index out_size<Out_size;"
add_rows(
    {
        "segment_pool(X SegmentIds; pooltype) -> Out SummedIds": _segments,
        f"send_u_recv=graph_send_recv(X {_EDGES} reduce_op) -> Out": _receiving("send_u_recv"),
        f"send_ue_recv=graph_send_ue_recv(X Y {_EDGES} message_op reduce_op) -> Out": (
            _receiving("send_ue_recv")
        ),
        "send_uv=graph_send_uv(x y src_index dst_index; message_op) -> out": (
            lambda *operands, message_op: late("geometric.send_uv")(*operands, message_op.lower())
        ),
    }
)
