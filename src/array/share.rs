//! One rank's elements of one array: a part together with the memory that holds it.

use super::part::{Frame, Part, Selection};
use crate::buffer::{End, Misfits};
use crate::{ByteOrder, Datatype, ElementType, Error, Hyperslab, Result};

/// A checked part, and a source or sink for each of its selections.
pub(crate) struct Share<M> {
    pub part: Part,
    /// The type of the elements in the streams of `data`.
    pub element: ElementType,
    /// The stream of each is exactly its selection, without ghost cells, in the order of the array.
    pub data: Vec<M>,
}

/// Data with its layout in the file, counted from the start of its array.
pub(crate) struct Entry<M> {
    pub file_type: Datatype,
    pub data: M,
}

impl<M: End> Share<M> {
    /// `data` holds all the selections of `part`, one after another.
    pub fn new(part: &Part, data: M) -> Result<Self> {
        let element = data.stream_type()?;
        let count = count_elements(&data, &element)?;
        match part.selections() {
            [only] => check_count(count, &part.frame(only)?)?,
            _ if count == part.memory_elements() => {}
            blocks => {
                let (blocks, needed) = (blocks.len(), part.memory_elements());
                let cause = format!("the data has {count} elements, but this rank's {blocks} blocks take {needed}");
                return Err(Error::invalid(cause));
            }
        }
        Ok(Self { part: part.clone(), element, data: cut(part, data)? })
    }

    /// Each of `buffers` holds one selection of `part`, in elements of type `element`.
    pub fn of_blocks(part: &Part, element: ElementType, buffers: Vec<M>) -> Result<Self> {
        part.check()?;
        if buffers.len() != part.selections().len() {
            let cause = format!("there are {} buffers for {} blocks", buffers.len(), part.selections().len());
            return Err(Error::invalid(cause));
        }
        let interior_of = |selection: &Selection, buffer: M| {
            let given = buffer.stream_type()?;
            if given != element {
                return Err(Error::invalid(format!("its elements are {given}, not {element}")));
            }
            check_count(count_elements(&buffer, &element)?, &part.frame(selection)?)?;
            interior(part, selection, buffer)
        };
        let mut data = Vec::with_capacity(buffers.len());
        for (number, (selection, buffer)) in part.selections().iter().zip(buffers).enumerate() {
            data.push(interior_of(selection, buffer).map_err(|error| error.context(format_args!("block {number}")))?);
        }
        Ok(Self { part: part.clone(), element, data })
    }

    /// Converts to or from a file's elements; see [`End::stored_as`].
    pub fn stored_as(self, stored: &ElementType, byte_order: ByteOrder, misfits: &Misfits) -> Result<Self> {
        let data = self.data.into_iter().map(|data| checked(data.stored_as(stored, byte_order, misfits)));
        Ok(Self { part: self.part, element: stored.clone(), data: data.collect::<Result<_>>()? })
    }

    /// Like [`into_entries`](Self::into_entries), for elements without padding.
    pub fn into_packed_entries(self) -> Result<Vec<Entry<M>>> {
        // Only their size matters, so arrays of different types can share a layout.
        let element = Datatype::byte().contiguous(self.element.size_bytes())?;
        self.into_entries(&element)
    }

    /// The selections that are not empty, for a file that holds the array in one piece and in C order, with elements
    /// laid out as `element`.
    pub fn into_entries(self, element: &Datatype) -> Result<Vec<Entry<M>>> {
        let file_types = self.part.file_types(element)?;
        Ok(entries(file_types.iter().cloned(), self.data))
    }

    /// Like [`into_packed_entries`](Self::into_packed_entries), if neighbours along the array's first axis lie
    /// `pitch_bytes` apart, with other arrays' data between them.
    pub fn into_spread_entries(self, pitch_bytes: u64) -> Result<Vec<Entry<M>>> {
        let element = Datatype::byte().contiguous(self.element.size_bytes())?;
        let build = |selection: &Selection| selection.spread_datatype(&element, self.part.whole(), pitch_bytes);
        let file_types: Vec<Datatype> = self.part.selections().iter().map(build).collect::<Result<_>>()?;
        Ok(entries(file_types, self.data))
    }
}

fn entries<M>(file_types: impl IntoIterator<Item = Datatype>, data: Vec<M>) -> Vec<Entry<M>> {
    let entries = file_types.into_iter().zip(data).map(|(file_type, data)| Entry { file_type, data });
    entries.filter(|entry| entry.file_type.size() > 0).collect()
}

/// Cuts a buffer that holds all of `part` into one for each selection, without ghost cells. A buffer that needs no
/// cutting is passed on, whatever its length.
pub(crate) fn cut<M: End>(part: &Part, data: M) -> Result<Vec<M>> {
    part.check()?;
    let mut lengths = Vec::new();
    for selection in part.selections() {
        lengths.push(part.frame(selection)?.elements());
    }
    let buffers = data.tiles(&[part.memory_elements()], &[lengths])?;
    part.selections().iter().zip(buffers).map(|(selection, buffer)| interior(part, selection, buffer)).collect()
}

fn interior<M: End>(part: &Part, selection: &Selection, buffer: M) -> Result<M> {
    let frame = part.frame(selection)?;
    checked(match selection {
        Selection::Mapped(map) => buffer.mapped_by(map),
        _ if part.has_margin() => buffer.block(&frame.shape, &Hyperslab::block(&frame.start, &selection.shape()?)),
        _ => buffer,
    })
}

fn checked<M: End>(data: M) -> Result<M> {
    data.stream_bytes().map(|_| data)
}

pub(super) fn count_elements(data: &impl End, element: &ElementType) -> Result<u64> {
    data.stream_bytes()?.checked_div(element.size_bytes()).ok_or_else(|| Error::invalid("its elements hold no data"))
}

fn check_count(count: u64, frame: &Frame) -> Result<()> {
    if count != frame.elements() {
        let cause =
            format!("the data has {count} elements, but this rank's part has shape {:?} in memory", frame.shape);
        return Err(Error::invalid(cause));
    }
    Ok(())
}
