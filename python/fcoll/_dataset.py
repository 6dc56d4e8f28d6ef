"""A run's output in Zarr, netCDF or HDF5."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _native
from ._array import Array
from ._buffers import as_ndarray
from ._calls import count, hint_list
from ._comm import Ranks, as_communicator
from ._dtypes import dtype_of, with_structure_of
from ._part import Index, Part, Shape
from ._reading import Reading, Wanted
from ._resource import Resource
from ._schema import Attributes, Variable, VariableLike, attributes_of, declare, variable_of
from ._writing import Writing

if TYPE_CHECKING:
    from ._native import VariableDescription

# Every thread takes part in every call, so more of them would cost a small call more than they save a large one.
MOST_DEFAULT_THREADS = 16


class Dataset(Resource, Mapping[str, "DatasetArray"]):
    """Named variables over named dimensions, in a Zarr store or a netCDF or HDF5 file. It maps names to arrays.

    The modes are "r" to read, "r+" to write as well, "w" to create or replace, and "a" to resume if the dataset exists
    and otherwise create it. A new one gets `dims`, of which one may have the length None and is then unlimited, and
    `variables`, `attrs` and the attributes of `groups`. A variable named "surface/wind" lies in the group "surface".

    The `format` of a new dataset is by default that of its suffix: .zarr, .nc, .h5, or .cdf for netCDF classic. In
    another program's Zarr store, `unlimited` names the dimension to append along. Without `comm`, this process works
    alone, on `threads` threads or else on one for each core, up to 16.
    """

    path: Path
    format: str
    attrs: Attributes
    """The attributes of the dataset as a whole."""
    groups: Mapping[str, Attributes]
    """The attributes of each group."""
    unlimited: str | None
    """The name of the unlimited dimension."""
    unreadable: Mapping[str, str]
    """The variables of the file that fcoll cannot read, such as those of records, each with the cause."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        path: str | os.PathLike[str],
        mode: Literal["r", "r+", "w", "a"] = "r",
        *,
        comm: Ranks | None = None,
        dims: Mapping[str, int | None] | None = None,
        variables: Mapping[str, VariableLike] | None = None,
        attrs: Attributes | None = None,
        groups: Mapping[str, Attributes] | None = None,
        format: Literal["zarr", "netcdf", "netcdf4", "hdf5"] | None = None,
        unlimited: str | None = None,
        threads: int | None = None,
        hints: Mapping[str, object] | None = None,
    ) -> None:
        if mode in ("r", "r+") and (dims or variables or attrs or groups):
            raise ValueError(f'only modes "w" and "a" declare dimensions, variables and attributes, not {mode!r}')
        if comm is not None and threads is not None:
            raise ValueError("a dataset is open either on the ranks of `comm` or on `threads`")
        schema = declare(dims or {}, variables or {}, attrs or {}, groups or {})
        ranks = None if comm is None else as_communicator(comm)
        workers = ranks._native if ranks else _default_threads() if threads is None else count(threads, "threads")
        options: _native.DatasetOptions = {"format": format, "unlimited": unlimited, "hints": hint_list(hints)}
        self._native = _native.Dataset(workers, path, mode, schema, options)
        self._is_alone = ranks is None or ranks.size == 1
        self.path = Path(path)
        super().__init__(self._native, ranks)

        described = self._native.schema()
        self._lengths = dict(described["dimensions"])
        self._names = {variable["name"]: variable for variable in described["variables"]}
        self.format = self._native.format()
        self.attrs = attributes_of(described["attributes"])
        self.groups = {name: attributes_of(attributes) for name, attributes in described["groups"]}
        self.unlimited = next((name for name, length in self._lengths.items() if length is None), None)
        self.unreadable = dict(described["unreadable"])

    @property
    def steps(self) -> int:
        """The length of the unlimited dimension, or 0 without one."""
        return self._native.steps()

    @property
    def dims(self) -> dict[str, int | None]:
        """The length of each dimension, with None for the unlimited one."""
        return dict(self._lengths)

    @property
    def variables(self) -> dict[str, Variable]:
        """The declaration of each variable, with which to create another dataset like this one."""
        return {name: variable_of(described) for name, described in self._names.items()}

    def append(self, state: Mapping[str, Any], *, background: bool = False) -> None:
        """Adds a step, or several if the arrays have the unlimited dimension too. What is left out holds its fill.

        The values of `state` are as for `Series.save`, and are converted to their variables' types. With `background`,
        the call returns once they are copied, and the next call or `wait` raises any failure.
        """
        writing = self._writing()
        writing.submit(lambda: writing.add_all(state, self), lambda native: self._native.append(native, background))

    def write(self, state: Mapping[str, Any], step: int | None = None) -> None:
        """Writes parts of whole variables, or of `step`. Other elements keep their values.

        Every rank names the same variables, if only with an empty part. The dataset grows if it has no such step yet.
        """
        writing = self._writing()
        position = None

        def gather() -> None:
            nonlocal position
            position = self._position_of(step)
            writing.add_all(state, self)

        writing.submit(gather, lambda native: self._native.write(native, position))

    def read(self, wanted: Wanted | None = None, step: int | None = None) -> dict[str, Any]:
        """Reads whole variables, or their `step`, in one pass, and returns them by name.

        `wanted` is as for `Checkpoint.restore`. Numbers are converted to the types of the arrays that it has.
        """
        names = list(self) if wanted is None else wanted
        return self._read(lambda reading: reading.add_all(names, self), step=step)

    def wait(self) -> None:
        """Waits for the background append, if there is one, and raises its failure."""
        self._native.wait()

    def sync(self) -> None:
        """Makes everything so far survive a power cut, and shows the new steps to readers. `close` does this too."""
        self._native.sync()

    def truncate(self, steps: int) -> None:
        """Cuts the dataset back to its first `steps` steps, as a run does that resumes from a checkpoint."""
        self._native.truncate(count(steps, "the number of steps"))

    def __getitem__(self, name: str) -> "DatasetArray":
        return DatasetArray(self, self._describe(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<fcoll.Dataset {str(self.path)!r}{', closed' * self.closed}>"

    def _check_name(self, name: str) -> None:
        if name in self.unreadable:
            raise NotImplementedError(f"{self.path}: variable {name!r}: {self.unreadable[name]}")
        if name not in self._names:
            raise KeyError(f"{self.path} has no variable {name!r}")

    def _describe(self, name: str) -> "VariableDescription":
        self._check_name(name)
        return self._names[name]

    def _lookup(self, name: str, *, of_one_step: bool) -> tuple[np.dtype[Any], Shape]:
        described = self._describe(name)
        return dtype_of(described["dtype"]), self._shape_of(described, of_one_step=of_one_step)

    def _shape_of(self, described: "VariableDescription", *, of_one_step: bool) -> Shape:
        fixed_shape = tuple(described["fixed_shape"])
        has_steps = len(described["dimensions"]) > len(fixed_shape)
        return (self.steps, *fixed_shape) if has_steps and not of_one_step else fixed_shape

    def _position_of(self, step: int | None) -> int | None:
        """A negative step counts from the end."""
        if step is None:
            return None
        number = operator.index(step)
        if number >= 0:
            return count(number, "the step")
        if number < -self.steps:
            raise IndexError(f"there is no step {number}; the dataset has {self.steps} steps")
        return number + self.steps

    def _writing(self) -> Writing:
        return Writing(is_alone=self._is_alone, lookup=partial(self._lookup, of_one_step=True))

    def _read(self, gather: Callable[[Reading], None], subject: str = "", step: int | None = None) -> dict[str, Any]:
        reading = Reading(partial(self._lookup, of_one_step=step is not None), convert=True, is_checkpoint=False)
        reading.subject = subject
        position = None

        def gather_at_step() -> None:
            nonlocal position
            position = self._position_of(step)
            if self.unlimited is not None and position is not None and position >= self.steps:
                raise IndexError(f"there is no step {position}; the dataset has {self.steps} steps")
            gather(reading)

        reading.submit(gather_at_step, lambda native: self._native.read(native, position))
        return reading.results()


def _default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_DEFAULT_THREADS)


class DatasetArray(Array):
    """A variable of an open dataset. `array[index] = data` writes, with broadcasting. It is collective, like a read."""

    dims: tuple[str, ...]
    """The names of its dimensions."""
    attrs: Attributes
    chunks: Shape | None
    """The shape of its chunks, or None if it has none or they were left to the library."""

    def __init__(self, dataset: Dataset, described: "VariableDescription") -> None:
        super().__init__(described["name"])
        self._dataset = dataset
        self._described = described
        self.dims = tuple(described["dimensions"])
        self.attrs = attributes_of(described["attributes"])
        self.chunks = None if described["chunks"] is None else tuple(described["chunks"])

    @property
    def shape(self) -> Shape:
        """Its present shape."""
        return self._dataset._shape_of(self._described, of_one_step=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return dtype_of(self._described["dtype"])

    @property
    def fill_value(self) -> Any:
        """What its elements hold until they are written."""
        return np.frombuffer(self._described["fill"], self.dtype)[0]

    def __setitem__(self, index: Index | Part, data: Any) -> None:
        writing = self._dataset._writing()
        writing.subject = self.name

        def gather() -> None:
            part = self._part(index)
            is_tensor = hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)
            writing.add(
                self.name, (part, data if is_tensor or part._boxes is not None else self._broadcast(data, part))
            )

        writing.submit(gather, lambda native: self._dataset._native.write(native, None))

    def _read(self, gather: Callable[[Reading], None]) -> dict[str, Any]:
        return self._dataset._read(gather, self.name)

    def _broadcast(self, data: Any, part: Part) -> np.ndarray[Any, Any]:
        array = as_ndarray(data)
        if array.dtype.kind != "c":
            array = with_structure_of(self.dtype, array)
        return array if array.ndim > len(part.memory_shape) else np.broadcast_to(array, part.memory_shape)
