"""The protobuf messages of the legacy format, as far as Sampan reads and writes them."""

import functools
from typing import Any

from sampan.formats.description import Declared, ModelError
from sampan.runtime import dtypes

# Each field is `name:number:type`, with `*` for a repeated one. Enumerations are plain integers.
_MESSAGES = {
    "Program": "blocks:1:Block* version:4:Version op_versions:5:bytes",
    "Version": "version:1:int64",
    "Block": "index:1:int32 parent:2:int32 variables:3:Variable* ops:4:Op*",
    "Variable": "name:1:string type:2:Type persistable:3:bool check_feed:4:bool "
    "is_parameter:5:bool stop_gradient:6:bool",
    "Type": "kind:1:int32 dense:3:Dense",
    "Dense": "tensor:1:Tensor levels:2:int32",
    "Tensor": "dtype:1:int32 dims:2:int64*",
    "Op": "inputs:1:Slot* outputs:2:Slot* type:3:string attributes:4:Attribute*",
    "Slot": "name:1:string variables:2:string*",
    "Attribute": "name:1:string type:2:int32 int:3:int32 float:4:float string:5:string "
    "ints:6:int32* floats:7:float* strings:8:bytes* bool:10:bool bools:11:bool* block:12:int32 "
    "long:13:int64 blocks:14:int32* longs:15:int64* doubles:16:double* variable:17:string "
    "variables:18:string* double:19:double scalar:20:Scalar scalars:21:Scalar*",
    "Scalar": "type:1:int32 bool:2:bool long:3:int64 double:4:double",
}

# The field that holds an attribute's value, in the order of the numbers of the types.
ATTRIBUTE_FIELDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long"),
    *("blocks", "longs", "doubles", "variable", "variables", "double", "scalar", "scalars"),
)
# The version in the files that Sampan writes: that of Paddle 2.6.2.
WRITTEN_VERSION = 2_006_002
DENSE, FEED, FETCH, SCOPES = 7, 9, 10, 11

_LABELS = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"}
_LABELS |= {20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128"}
_LABELS |= {32: "float8_e4m3fn", 33: "float8_e5m2", 37: "uint32", 38: "uint64"}
DTYPES = {number: dtypes.DTYPES[label] for number, label in _LABELS.items()}
DTYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


@functools.cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sampan.proto", syntax="proto2")
    for title, fields in _MESSAGES.items():
        described = file.message_type.add(name=title)
        for name, number, type in (entry.split(":") for entry in fields.split()):
            label = field.LABEL_REPEATED if type.endswith("*") else field.LABEL_OPTIONAL
            added = described.field.add(name=name, number=int(number), label=label)
            type = type.removesuffix("*")
            if type in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, type
            else:
                added.type = getattr(field, f"TYPE_{type.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def new(message: str, **fields: Any) -> Any:
    """Make a message."""
    return _classes()[message](**fields)


def parse(message: str, data: bytes) -> Any:
    """Decode a message."""
    from google.protobuf.message import DecodeError

    try:
        return _classes()[message].FromString(data)
    except DecodeError:
        raise ModelError("it is cut short or damaged, or it is no Paddle model file") from None


def declared(tensor: Any) -> Declared:
    """Return the type that a Tensor message states."""
    if tensor.dtype not in DTYPES:
        raise ModelError(f"a tensor has the unknown element type {tensor.dtype}")
    return Declared(DTYPES[tensor.dtype], tuple(tensor.dims))


def tensor_message(type: Declared) -> Any:
    """Return the Tensor message that states a type."""
    return new("Tensor", dtype=DTYPE_NUMBERS[type.dtype], dims=type.shape)
