//! What the array model does to sources and sinks alike.

use super::convert::{ByteOrder, Direction};
use super::memory::Memory;
use super::misfits::Misfits;
use super::{ElementType, Hyperslab, IndexMap, Sink, Source};
use crate::datatype::Datatype;
use crate::error::{Error, Result};

/// A [`Source`] or a [`Sink`]. As with their constructors, a mistake is kept in the result.
pub(crate) trait End: Sized {
    fn memory(&self) -> Result<&Memory>;

    /// Another end with the same borrow, for the module `buffer` alone: only it can make a [`Memory`], and it names no
    /// byte that this end does not.
    fn with_memory(&self, memory: Result<Memory>) -> Self;

    /// Converts the elements to or from `stored`: numbers change type and byte order, and fields go by name.
    ///
    /// A source with a number that does not fit fails at once. A sink notes such a number in `misfits` when it comes.
    fn stored_as(self, stored: &ElementType, byte_order: ByteOrder, misfits: &Misfits) -> Self;

    fn stream_bytes(&self) -> Result<u64> {
        self.memory().map(Memory::stored_bytes)
    }

    /// The type of the elements in the stream.
    fn stream_type(&self) -> Result<ElementType> {
        self.memory().map(Memory::converted_type)
    }

    /// See [`Source::check_numbers`].
    fn check_stream_numbers(&self, stored: &Datatype) -> Result<()> {
        self.memory()?.check_numbers(stored)
    }

    /// The elements that `slab` selects, if all of them are an array of `shape`.
    ///
    /// A sink shares those elements with the result, so only one of the two may be filled at a time.
    fn block(&self, shape: &[u64], slab: &Hyperslab) -> Self {
        self.with_memory(self.memory().and_then(|memory| memory.clone().selected(shape, slab)))
    }

    /// See [`Source::transposed`].
    fn in_fortran_order(self, shape: &[u64]) -> Self {
        rearranged(self, |memory| memory.transposed(shape))
    }

    /// Takes the elements as the slots of `map`.
    fn mapped_by(self, map: &IndexMap) -> Self {
        rearranged(self, |memory| memory.mapped(map))
    }

    /// Gives the slots of an index map another one.
    fn remapped(self, map: &IndexMap) -> Self {
        rearranged(self, |memory| memory.remapped(map))
    }

    /// Cuts an array of `shape` along each axis into pieces of these lengths. The tiles come in C order.
    fn tiles(self, shape: &[u64], lengths: &[Vec<u64>]) -> Result<Vec<Self>> {
        let sums = lengths.iter().map(|axis| axis.iter().copied().fold(0, u64::saturating_add));
        if !sums.eq(shape.iter().copied()) {
            return Err(Error::invalid(format!("pieces of {lengths:?} do not make up an array of {shape:?}")));
        }
        let count: usize = lengths.iter().map(Vec::len).product();
        if count == 1 {
            return Ok(vec![self]);
        }
        let mut tiles = Vec::with_capacity(count);
        let mut position = vec![0; shape.len()];
        let mut start = vec![0; shape.len()];
        for _ in 0..count {
            let tile_shape: Vec<u64> = lengths.iter().zip(&position).map(|(axis, &index)| axis[index]).collect();
            let tile = self.block(shape, &Hyperslab::block(&start, &tile_shape));
            tile.memory()?;
            tiles.push(tile);
            for axis in (0..shape.len()).rev() {
                start[axis] += tile_shape[axis];
                position[axis] += 1;
                if position[axis] < lengths[axis].len() {
                    break;
                }
                start[axis] = 0;
                position[axis] = 0;
            }
        }
        Ok(tiles)
    }
}

fn rearranged<E: End>(end: E, change: impl FnOnce(Memory) -> Result<Memory>) -> E {
    end.with_memory(end.memory().cloned().and_then(change))
}

impl End for Source<'_> {
    fn memory(&self) -> Result<&Memory> {
        self.memory.as_ref().map_err(Error::clone)
    }

    fn with_memory(&self, memory: Result<Memory>) -> Self {
        Self { memory, ..*self }
    }

    fn stored_as(self, stored: &ElementType, byte_order: ByteOrder, _: &Misfits) -> Self {
        let converted = rearranged(self, |memory| memory.stored_as(stored, byte_order));
        converted.check_numbers_fit().map_or_else(Self::failed, |()| converted)
    }
}

impl End for Sink<'_> {
    fn memory(&self) -> Result<&Memory> {
        self.memory.as_ref().map_err(Error::clone)
    }

    fn with_memory(&self, memory: Result<Memory>) -> Self {
        Self { memory, split: Default::default(), misfits: self.misfits.clone(), ..*self }
    }

    fn stored_as(self, stored: &ElementType, byte_order: ByteOrder, misfits: &Misfits) -> Self {
        let mut converted = rearranged(self, |memory| memory.stored_as(stored, byte_order));
        if converted.memory().is_ok_and(|memory| memory.can_misfit(Direction::ToMemory)) {
            converted.misfits = Some(misfits.clone());
        }
        converted
    }
}

impl Sink<'_> {
    /// The same destination for a shorter time, after which it can be filled again.
    #[cfg(feature = "netcdf4")]
    pub(crate) fn reborrow(&mut self) -> Sink<'_> {
        self.with_memory(self.memory.clone())
    }

    /// Whether a number of the file may turn out not to fit.
    pub(crate) fn can_misfit(&self) -> bool {
        self.misfits.is_some()
    }
}
