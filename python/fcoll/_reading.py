"""From a dict that says what is wanted to what the library reads."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._buffers import lend
from ._calls import Arguments, Catalog, Lookup, lend_blocks, lend_to
from ._dtypes import element_if_native
from ._part import Part, Shape
from ._values import PerRank, RankLocal, distributed, flattened, nested_like
from ._writing import all_of

Wanted: TypeAlias = Mapping[str, Any] | Iterable[str]


class Reading(Arguments[_native.Request]):
    """One rank's wishes for one call."""

    def __init__(self, lookup: Lookup, *, convert: bool, is_checkpoint: bool) -> None:
        super().__init__(_native.Request(convert))
        self._lookup = lookup
        self._is_checkpoint = is_checkpoint
        self._wanted: Mapping[str, Any] | None = None
        self._results: dict[str, Any] = {}
        self._lists: dict[str, PerRank] = {}
        self._scalars: list[str] = []

    def add_all(self, wanted: Wanted, catalog: Catalog) -> None:
        if not isinstance(wanted, Mapping):
            wanted = dict.fromkeys([wanted] if isinstance(wanted, str) else wanted, ...)
        rest = self.native.pairs(dict(wanted), catalog._names, element_if_native, self._results)
        # Without a rest, the results have the form and the order of the request already.
        self._wanted = wanted if rest else None
        for self.subject, target in flattened(rest):
            catalog._check_name(self.subject)
            self.add(self.subject, target)

    def add(self, name: str, target: Any) -> None:
        if (pair := distributed(target)) is not None:
            self._fill(name, *pair)
        elif target is ...:
            dtype, shape = self._lookup(name)
            self.allocate(name, all_of(shape), dtype)
        elif isinstance(target, Part):
            self.allocate(name, target, self._lookup(name)[0])
        elif isinstance(target, PerRank):
            self._add_list(name, target)
        else:
            buffer = lend(target, to_fill=True)
            self.native.array(name, all_of(buffer.shape)._native, buffer)
            self._results[name] = target

    def results(self) -> dict[str, Any]:
        """What was read, by name, once the call has succeeded."""
        for name, holder in self._lists.items():
            holder.data = self._results[name]
        for name in self._scalars:
            self._results[name] = self._results[name][()]
        return self._results if self._wanted is None else nested_like(self._wanted, self._results)

    def _fill(self, name: str, part: Part, data: Any) -> None:
        if part._boxes is None:
            self.native.array(name, part._native, lend_to(part, data, to_fill=True))
        elif buffers := lend_blocks(part, data, to_fill=True):
            self.native.blocks(name, part._native, buffers[0].element, buffers)
        self._results[name] = data

    def allocate(self, name: str, part: Part, dtype: np.dtype[Any]) -> None:
        """Asks for `part` in new memory."""
        arrays, buffers = [], []
        for box in part.boxes:
            arrays.append(np.zeros(box.memory_shape, dtype))
            buffer = lend(arrays[-1])
            # A dtype that is itself an array has added axes.
            buffers.append(buffer.folded(len(box.memory_shape)) if dtype.ndim else buffer)
        if buffers:
            self.native.blocks(name, part._native, buffers[0].element, buffers)
        self._results[name] = arrays[0] if part._boxes is None else arrays
        if not part.memory_shape:
            self._scalars.append(name)

    def _add_list(self, name: str, holder: PerRank) -> None:
        dtype, row_shape = self._row_of(name, holder.data)
        is_single = isinstance(holder.data, int | float) or getattr(holder.data, "shape", None) == ()
        # The request holds the functions below. If they held `self`, the collector could not see the cycle.
        results, is_checkpoint = self._results, self._is_checkpoint
        # A checkpoint counts rows, and a dataset the numbers in them.
        elements_per_row = 1 if is_checkpoint else max(math.prod(row_shape), 1)

        def lend_rows(rows: np.ndarray[Any, Any]) -> _native.Buffer:
            buffer = lend(rows, to_fill=True)
            return buffer.folded(1) if is_checkpoint else buffer

        def make_room(elements: int) -> _native.Buffer:
            rows = np.zeros((elements // elements_per_row, *row_shape), dtype)
            results[name] = rows.reshape(()) if is_single and rows.size == 1 else rows
            return lend_rows(rows)

        element = lend_rows(np.zeros((0, *row_shape), dtype)).element
        self.native.per_rank(name, isinstance(holder, RankLocal), element, make_room)
        self._lists[name] = holder

    def _row_of(self, name: str, template: Any) -> tuple[np.dtype[Any], Shape]:
        """The type and the shape of a row of a list. A checkpoint stores a row flat, so its template knows better."""
        has_template = isinstance(template, np.ndarray | np.generic)
        if has_template and self._is_checkpoint:
            return template.dtype, template.shape[1:]
        dtype, shape = self._lookup(name)
        if not shape:
            raise ValueError("it has no axis to split between the ranks")
        return template.dtype if has_template else dtype, shape[1:]
