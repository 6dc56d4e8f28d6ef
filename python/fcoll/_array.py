"""A stored array that is read with NumPy's slices."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._part import Index, Part, Shape
from ._reading import Reading


class Array(ABC):
    """An array of a checkpoint or a dataset. `array[index]` reads into a new NumPy array.

    That is collective, but each rank gives an index of its own, or a `Part`. A rank that wants nothing gives `0:0`.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The shape of the whole array."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""

    @property
    def ndim(self) -> int:
        """Its number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """Its number of elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Index | Part) -> Any:
        return self._read(lambda reading: reading.allocate(self.name, self._part(index), self.dtype))[self.name]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def read_direct(self, out: Any, index: Index | Part = ...) -> None:
        """Like `out[...] = array[index]`, without the new array in between."""
        self._read(lambda reading: reading.add(self.name, (self._part(index), out)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a stored array cannot be viewed without a copy")
        return np.asarray(self[...], dtype)

    def __repr__(self) -> str:
        return f"<fcoll.{type(self).__name__} {self.name!r}: shape {self.shape}, {self.dtype}>"

    def _part(self, index: Index | Part) -> Part:
        return index if isinstance(index, Part) else Part(self.shape, index)

    @abstractmethod
    def _read(self, gather: Callable[[Reading], None]) -> dict[str, Any]: ...
