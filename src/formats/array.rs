//! A typed n-dimensional array that lies in one piece somewhere in a file.

use serde::{Deserialize, Serialize};

use crate::array::{Entry, Misfits, Part, Selection, ToPart, cut};
use crate::buffer::End;
use crate::datatype::Primitives;
use crate::{
    ByteOrder, Datatype, ElementType, Error, ErrorKind, File, Hyperslab, Order, Primitive, ReadBatch, Report, Result,
    Sink, Source, WriteBatch,
};

/// Where and how a file holds an array: the data of an npy file, or a contiguous HDF5 dataset.
///
/// Each rank names a [`Part`] or a [`Hyperslab`], and supplies or receives its elements in C order and in the machine's
/// byte order, whatever the file uses. The buffer's numbers go with those of [`element`](Self::element) by position, and
/// are converted if their types differ. A value that does not fit is an error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredArray {
    /// Where the first element lies.
    pub offset_bytes: u64,
    /// The length of each axis.
    pub shape: Vec<u64>,
    /// The numbers of one element, at their offsets in the file.
    pub element: Datatype,
    /// The byte order of all those numbers.
    pub byte_order: ByteOrder,
    /// Which axis varies fastest in the file.
    pub order: Order,
}

impl StoredArray {
    /// The file offset just past the last element.
    pub fn end_bytes(&self) -> Result<u64> {
        let bytes = self.shape.iter().try_fold(self.element.extent() as u64, |bytes, &len| bytes.checked_mul(len));
        bytes
            .and_then(|bytes| bytes.checked_add(self.offset_bytes))
            .filter(|&end| i64::try_from(end).is_ok())
            .ok_or_else(|| Error::invalid(format!("an array of {:?} is larger than any file", self.shape)))
    }

    /// Adds a write of the elements `part` to a batch, which may fill many arrays at once.
    pub fn push_write<'a>(&self, batch: &mut WriteBatch<'a>, part: &impl ToPart, data: impl Into<Source<'a>>) {
        match self.entries(part, data.into(), &Misfits::default()) {
            Ok(entries) => entries.into_iter().for_each(|it| batch.push(self.offset_bytes, &it.file_type, it.data)),
            Err(error) => batch.fail(error),
        }
    }

    /// Adds a read of the elements `part` to a batch. The buffer's type must hold every value of the file's, because a
    /// batch has no way to report one that does not fit; [`read_all`](Self::read_all) has.
    pub fn push_read<'a>(&self, batch: &mut ReadBatch<'a>, part: &impl ToPart, data: impl Into<Sink<'a>>) {
        let mut entries = self.entries(part, data.into(), &Misfits::default());
        if entries.iter().flatten().any(|entry| entry.data.can_misfit()) {
            let cause = "the buffer's type cannot hold every value of the file's; `read_all` checks each one";
            entries = Err(Error::invalid(cause));
        }
        self.push_sinks(batch, entries);
    }

    /// Writes each rank's elements. Collective.
    pub fn write_all<'a>(&self, file: &mut File, part: &impl ToPart, data: impl Into<Source<'a>>) -> Result<Report> {
        let mut batch = WriteBatch::new();
        self.push_write(&mut batch, part, data);
        file.write_batch_all(batch)
    }

    /// Reads each rank's elements. Collective. A file that ends before them is an error.
    pub fn read_all<'a>(&self, file: &mut File, part: &impl ToPart, data: impl Into<Sink<'a>>) -> Result<Report> {
        let misfits = Misfits::default();
        let entries = self.entries(part, data.into(), &misfits);
        let wanted_bytes: u64 = entries.iter().flatten().map(|entry| entry.file_type.size()).sum();
        let mut batch = ReadBatch::new();
        self.push_sinks(&mut batch, entries);
        let report = file.read_batch_all(batch)?;

        let comm = file.communicator();
        let own = match report.bytes == wanted_bytes {
            true => misfits.verdict().map_err(|misfit| misfit.on_rank(comm.rank())),
            false => Err(Error::new(ErrorKind::Damaged, "the file ends inside the array")),
        };
        comm.all_succeed("read an array", own).map_err(|error| error.in_file(file.path()))?;
        Ok(report)
    }

    /// Refuses a file of `size_bytes` that is too short for the array.
    pub(super) fn check_fits(&self, size_bytes: u64) -> Result<()> {
        let end = self.end_bytes()?;
        if size_bytes < end {
            let cause = format!("the file is cut short: its array ends at byte {end}, but it has {size_bytes}");
            return Err(Error::new(ErrorKind::Damaged, cause));
        }
        Ok(())
    }

    fn push_sinks<'a>(&self, batch: &mut ReadBatch<'a>, entries: Result<Vec<Entry<Sink<'a>>>>) {
        match entries {
            Ok(entries) => entries.into_iter().for_each(|it| batch.push(self.offset_bytes, &it.file_type, it.data)),
            Err(error) => batch.fail(error),
        }
    }

    /// For each selection of `part`: its file type, and its data as the file holds it.
    fn entries<M: End>(&self, part: &impl ToPart, data: M, misfits: &Misfits) -> Result<Vec<Entry<M>>> {
        let part: Part = part.to_part(&self.shape)?;
        let stored = self.stored_type(&data)?;
        let mut entries = Vec::new();
        for (selection, data) in part.selections().iter().zip(cut(&part, data)?) {
            let data = data.stored_as(&stored, self.byte_order, misfits);
            let file_type = selection.datatype(&self.element, &self.shape)?;
            let (needed, given) = (file_type.size(), data.stream_bytes()?);
            if given != needed {
                let shape = selection.shape()?;
                let cause = format!("the selection of {shape:?} elements takes {needed} bytes, but the data {given}");
                return Err(Error::invalid(cause));
            }
            entries.push(match self.order {
                Order::C => Entry { file_type, data },
                Order::Fortran => self.fortran_entry(selection, data)?,
            });
        }
        Ok(entries)
    }

    /// What the file holds in place of one element of `data`. That need not be one element of the file: a buffer may
    /// hold complex numbers as twice as many floats.
    fn stored_type(&self, data: &impl End) -> Result<ElementType> {
        let given = data.stream_type()?;
        if data.check_stream_numbers(&self.element).is_ok() {
            return Ok(given);
        }
        let stored = ElementType::of_datatype(&self.element);
        if data.check_stream_numbers(&stored.with_numbers(&raw_bits).datatype()?).is_ok() {
            return Ok(given);
        }
        Ok(match self.element.primitives() {
            Primitives::Uniform(number) => given.with_numbers(&|_| *number),
            Primitives::Mixed(_) => stored,
        })
    }

    /// An array in Fortran order is its transpose in C order.
    fn fortran_entry<M: End>(&self, selection: &Selection, data: M) -> Result<Entry<M>> {
        let slab = match selection {
            Selection::Block(block) => Hyperslab::block(&block.start, &block.shape),
            Selection::Slab(slab) => slab.clone(),
            Selection::Mapped(map) => {
                let map = map.reindexed(|index| self.fortran_index(index))?;
                return Ok(Entry { file_type: map.datatype(&self.element)?, data: data.remapped(&map) });
            }
        };
        let transposed_shape: Vec<u64> = self.shape.iter().rev().copied().collect();
        let file_type = slab.transposed().datatype(&self.element, &transposed_shape)?;
        Ok(Entry { file_type, data: data.in_fortran_order(&slab.shape()?) })
    }

    fn fortran_index(&self, mut c_index: u64) -> u64 {
        let mut fortran_index = 0;
        for &len in self.shape.iter().rev() {
            fortran_index = fortran_index * len + c_index % len;
            c_index /= len;
        }
        fortran_index
    }
}

/// A `u16` in memory holds the bits of a half-precision number, and a `u8` the byte of a boolean.
fn raw_bits(number: Primitive) -> Primitive {
    match number {
        Primitive::F16 => Primitive::U16,
        Primitive::Bool => Primitive::U8,
        other => other,
    }
}
