"""Which elements of an array a rank holds, said with NumPy's slices."""

import math
import operator
from collections.abc import Iterable, Sequence
from types import EllipsisType
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._comm import Communicator, Ranks, as_communicator

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
AxisIndex: TypeAlias = SupportsIndex | slice | EllipsisType
Index: TypeAlias = AxisIndex | tuple[AxisIndex, ...]
Ghosts: TypeAlias = int | Sequence[int | tuple[int, int]]


class Part:
    """One rank's part of an array of `shape`: the elements that `array[index]` would give.

    `index` has integers, slices with positive steps and `...`, as `np.s_[8:16, ::2]` writes them. In memory the part is
    surrounded by `ghosts` cells, which are neither written nor changed by a read. That is one width, or for each axis a
    width or a pair `(before, after)`.

    Make a part once, and use it for all the arrays of that decomposition.
    """

    shape: Shape
    """The shape of the whole array."""
    local_shape: Shape
    """The shape of this rank's elements."""
    memory_shape: Shape
    """The shape of an array that holds them, with its ghost cells."""

    def __init__(self, shape: ShapeLike, index: Index = ..., *, ghosts: Ghosts = 0) -> None:
        whole = _shape_of(shape)
        selected = _select(index, whole)
        ranges = [range(axis, axis + 1) if isinstance(axis, int) else axis for axis in selected]
        local_shape = tuple([len(axis) for axis in selected if isinstance(axis, range)])
        widths = _ghost_widths(ghosts, len(local_shape))

        starts, steps = [axis.start for axis in ranges], [axis.step if len(axis) > 1 else 1 for axis in ranges]
        native = _native.Part.slab(whole, starts, steps, list(map(len, ranges)))
        if any(map(any, widths)):
            # The library keeps the axes that an integer takes away.
            unused = iter(widths)
            padded = [(axis, next(unused) if isinstance(it, range) else (0, 0)) for axis, it in zip(ranges, selected)]
            native = native.inside([len(axis) + sum(pair) for axis, pair in padded], [pair[0] for _, pair in padded])
        self._describe(native, whole, local_shape, widths)
        self._ranges: list[range] | None = ranges

    @classmethod
    def balanced(cls, comm: Ranks, shape: ShapeLike, *, grid: ShapeLike | None = None, ghosts: Ghosts = 0) -> Self:
        """This rank's block of an even split along all axes, or over a `grid` with so many ranks along each."""
        whole = _shape_of(shape)
        rank, size = (comm.rank, comm.size) if isinstance(comm, Communicator) else (comm.Get_rank(), comm.Get_size())
        starts, lengths = _native.balanced_block(whole, None if grid is None else _shape_of(grid), rank, size)
        return cls(whole, tuple(slice(start, start + length) for start, length in zip(starts, lengths)), ghosts=ghosts)

    @classmethod
    def in_rank_order(cls, comm: Ranks, local_shape: ShapeLike) -> Self:
        """This rank's rows of an array that has all ranks' rows one after another. Collective."""
        ranks = as_communicator(comm)
        rows, *row_shape = _shape_of(local_shape)
        counts = ranks.allgather(rows)
        start = sum(counts[: ranks.rank])
        return cls((sum(counts), *row_shape), slice(start, start + rows))

    @classmethod
    def blocks(cls, shape: ShapeLike, indices: Iterable[Index], *, ghosts: int = 0) -> Self:
        """Any number of boxes, such as the patches of a refined mesh. Its data is a list with an array for each."""
        whole = _shape_of(shape)
        boxes = [Part(whole, index, ghosts=ghosts) for index in indices]
        bounds = []
        for box in boxes:
            if len(box.local_shape) != len(whole) or any(axis.step != 1 for axis in box.slices):
                raise ValueError("a block is given by slices without steps, and has all the axes of its array")
            bounds.append(([axis.start for axis in box.slices], box.local_shape))
        native = _native.Part.blocks(whole, bounds)
        part = cls.__new__(cls)
        part._describe(native.with_ghosts(ghosts) if ghosts else native, whole, (len(boxes),), [(0, 0)])
        part._boxes = boxes
        part._of_one_array = None
        return part

    @classmethod
    def mapped(cls, shape: ShapeLike, indices: ArrayLike) -> Self:
        """An index map: `indices` gives each element in memory its flat index in the array, in any order.

        An index of -1 skips its element. Of elements with the same index the last is written, and a read fills all.
        """
        whole, flat = _shape_of(shape), np.asarray(indices)
        if flat.size and flat.dtype.kind not in "iu":
            raise TypeError(f"the indices of a map are integers, not {flat.dtype}")
        if flat.size and not -1 <= int(flat.min()) <= int(flat.max()) < math.prod(whole):
            raise IndexError(f"the indices of a map run from {flat.min()} to {flat.max()}, but the shape is {whole}")
        native = _native.Part.mapped(whole, flat.astype(np.int64, copy=False).tobytes())
        part = cls.__new__(cls)
        part._describe(native, whole, flat.shape, [(0, 0)] * flat.ndim)
        return part

    @property
    def interior(self) -> tuple[slice, ...]:
        """Where this rank's elements lie in an array of `memory_shape`."""
        return tuple(slice(before, before + length) for length, (before, _) in zip(self.local_shape, self._widths))

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where the part lies in the whole array, with a slice for each axis. Blocks and maps have none."""
        if self._ranges is None:
            raise AttributeError("a part of several blocks, or an index map, has no slices")
        return tuple(slice(axis.start, axis.stop, axis.step) for axis in self._ranges)

    @property
    def boxes(self) -> "list[Part]":
        """The part of each of several blocks, or else only this one."""
        return [self] if self._boxes is None else list(self._boxes)

    def __deepcopy__(self, memo: object) -> Self:
        # A part never changes, and this lets a state that holds one be copied.
        return self

    def __repr__(self) -> str:
        if self._ranges is not None:
            place = ", ".join(f"{it.start}:{it.stop}" + f":{it.step}" * (it.step != 1) for it in self._ranges)
            return f"<fcoll.Part: [{place}] of {self.shape}, {self.memory_shape} in memory>"
        kind = "mapped elements" if self._boxes is None else "blocks"
        return f"<fcoll.Part: {math.prod(self.local_shape)} {kind} of {self.shape}>"

    def _describe(self, native: _native.Part, shape: Shape, local_shape: Shape, widths: list[tuple[int, int]]) -> None:
        self._native = native
        self._ranges = None
        self._boxes: list[Part] | None = None
        self.shape = shape
        self.local_shape = local_shape
        self.memory_shape = tuple([before + length + after for length, (before, after) in zip(local_shape, widths)])
        self._widths = widths
        # What the native half looks up, in one piece.
        self._of_one_array: tuple[_native.Part, Shape] | None = (native, self.memory_shape)

    def _check_fits(self, shape: Shape) -> None:
        """The library only counts elements, and so would take a transposed array. A flat one is welcome."""
        if [n for n in shape if n != 1] == [n for n in self.memory_shape if n != 1]:
            return
        if math.prod(shape) != math.prod(self.memory_shape) or (len(shape) != 1 and 0 not in shape):
            raise ValueError(f"the array has shape {shape}, but this rank's part has {self.memory_shape} in memory")


def _shape_of(shape: ShapeLike) -> Shape:
    given: Iterable[Any] = shape if isinstance(shape, (tuple, Iterable)) else [shape]
    lengths = tuple(map(operator.index, given))
    if lengths and min(lengths) < 0:
        raise ValueError(f"the shape {lengths} has a negative length")
    return lengths


def _select(index: Index, shape: Shape) -> list[int | range]:
    """For each axis, the position or the range that `index` selects."""
    given = list(index) if isinstance(index, tuple) else [index]
    ellipses = [position for position, axis in enumerate(given) if axis is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis")
    spare_axes = len(shape) - (len(given) - len(ellipses))
    if spare_axes < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    position = ellipses[0] if ellipses else len(given)
    given[position : position + 1] = [slice(None)] * spare_axes
    return list(map(_select_along, given, shape, range(len(shape))))


def _select_along(index: Any, length: int, axis: int) -> int | range:
    if isinstance(index, slice):
        selected = range(length)[index]
        if selected.step < 0:
            raise ValueError("a slice must have a positive step; reverse the array in memory instead")
        return selected or range(selected.start, selected.start)
    if isinstance(index, bool) or getattr(index, "ndim", 0) > 0 or not hasattr(index, "__index__"):
        raise TypeError(f"an index has integers, slices and `...`, not {type(index).__name__}; see `Part.mapped`")
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


def _ghost_widths(ghosts: Ghosts, axes: int) -> list[tuple[int, int]]:
    """The cells before and after the part, along each axis."""
    if isinstance(ghosts, int) and ghosts >= 0:
        return [(ghosts, ghosts)] * axes
    by_axis: list[Any] = list(ghosts) if isinstance(ghosts, Iterable) else [ghosts] * axes
    pairs = [_shape_of(tuple(width) if isinstance(width, Iterable) else (width, width)) for width in by_axis]
    if len(pairs) != axes or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"ghosts is one width, or a width or a pair for each of the {axes} axes, not {ghosts!r}")
    return [(before, after) for before, after in pairs]
