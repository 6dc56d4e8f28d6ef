"""The variables and attributes of a dataset, on their way to the library and back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._calls import count, to_json
from ._dtypes import dtype_of, element_of, with_structure_of

if TYPE_CHECKING:
    from ._native import _AttributeDescription, VariableDescription

Attributes: TypeAlias = Mapping[str, Any]
FILL_VALUE = "_FillValue"


@dataclass(frozen=True, eq=False)
class Variable:
    """Declares a variable of a dataset. The tuple `(dims, dtype)` or `(dims, dtype, attrs)` may stand for one."""

    dims: str | Sequence[str]
    """The names of its dimensions. If it has the unlimited one, that is the first."""
    dtype: DTypeLike
    """Integers, floats, complex numbers, booleans, or "S1" for the characters that netCDF calls `char`."""
    attrs: Attributes = field(default_factory=dict)
    _: KW_ONLY
    fill: Any = None
    """What unwritten elements hold, marked as missing with `_FillValue`. By default NaN, or 0 in integers."""
    compression: bool | Literal["zstd", "deflate", "blosc"] | None = None
    """True is the fastest codec that all of the format's readers have. netCDF classic has none."""
    level: int = 1
    """The level of a codec that is named."""
    chunks: Sequence[int] | None = None
    """The shape of the boxes that are compressed and checked as one. By default up to 1 MiB of one step."""
    shards: Sequence[int] | None = None
    """In Zarr, the shape of the boxes of chunks that share a file."""
    checksum: bool = True
    """Whether each chunk has one."""


VariableLike: TypeAlias = (
    Variable | tuple[str | Sequence[str], DTypeLike] | tuple[str | Sequence[str], DTypeLike, Attributes]
)


def declare(
    dims: Mapping[str, int | None],
    variables: Mapping[str, VariableLike],
    attrs: Attributes,
    groups: Mapping[str, Attributes],
) -> _native.Schema:
    schema = _native.Schema()
    _declare_attributes(schema, attrs)
    for name, length in dims.items():
        schema.dimension(name, None if length is None else count(length, f"the length of {name!r}"))
    for name, group_attrs in groups.items():
        schema.group(name)
        _declare_attributes(schema, group_attrs)
    for name, variable in variables.items():
        try:
            _declare_variable(schema, name, variable if isinstance(variable, Variable) else Variable(*variable))
        except Exception as error:
            error.add_note(f"in variable {name!r}")
            raise
    return schema


def _declare_variable(schema: _native.Schema, name: str, variable: Variable) -> None:
    dims = [variable.dims] if isinstance(variable.dims, str) else list(variable.dims)
    dtype = np.dtype(variable.dtype)
    if dtype == "S1":
        schema.text_variable(name, dims)
    else:
        schema.variable(name, element_of(dtype.newbyteorder("=")), dims)
    schema.checksum(variable.checksum)
    if variable.compression:
        schema.compression("default" if variable.compression is True else variable.compression, variable.level)
    if variable.chunks is not None:
        schema.chunks([count(length, "the length of a chunk") for length in variable.chunks])
    if variable.shards is not None:
        schema.shards([count(length, "the length of a shard") for length in variable.shards])
    _declare_attributes(schema, variable.attrs)
    if variable.fill is not None:
        fill = ord(variable.fill or b"\0") if isinstance(variable.fill, bytes) else variable.fill
        _declare_attributes(schema, {FILL_VALUE: with_structure_of(dtype, fill)})


def _declare_attributes(schema: _native.Schema, attrs: Attributes) -> None:
    for name, value in attrs.items():
        items = list(value) if isinstance(value, list | tuple) else [value]
        if isinstance(value, str):
            schema.text(name, value)
        elif items and all(isinstance(item, str) for item in items):
            schema.texts(name, items)
        elif (numbers := _as_numbers(value, items)) is not None:
            schema.numbers(name, element_of(numbers.dtype), numbers.tobytes())
        else:
            schema.json(name, to_json(value))


def _as_numbers(value: Any, items: list[Any]) -> np.ndarray[Any, Any] | None:
    """`value` as an array, if it is a number or a flat list of them that an array holds exactly."""
    if not isinstance(value, np.ndarray) and not all(
        isinstance(it, int | float | complex | np.generic) for it in items
    ):
        return None
    numbers = np.asarray(value)
    if numbers.ndim > 1 or numbers.size == 0 or numbers.dtype.kind in "OSU":
        return None
    if any(isinstance(item, int) and item != stored for item, stored in zip(items, numbers.ravel().tolist())):
        return None
    return numbers.astype(numbers.dtype.newbyteorder("="))


def attributes_of(described: "list[_AttributeDescription]") -> Attributes:
    """They cannot be changed, since that would not reach the file."""
    attrs = {}
    for name, kind, value in described:
        if kind == "numbers":
            numbers = np.frombuffer(value[1], dtype_of(value[0]))
            attrs[name] = numbers[0] if numbers.size == 1 else numbers
        else:
            attrs[name] = json.loads(value) if kind == "json" else value
    return MappingProxyType(attrs)


def variable_of(described: "VariableDescription") -> Variable:
    codec, level = described["compression"] or (None, 1)
    attrs, chunks, shards = attributes_of(described["attributes"]), described["chunks"], described["shards"]
    return Variable(
        tuple(described["dimensions"]),
        dtype_of(described["dtype"]),
        attrs,
        fill=attrs.get(FILL_VALUE),
        compression=True if codec == "default" else codec,
        level=level,
        chunks=None if chunks is None else tuple(chunks),
        shards=None if shards is None else tuple(shards),
    )
