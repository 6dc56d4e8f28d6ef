//! A typed n-dimensional array that lies in one piece somewhere in a file.

use serde::{Deserialize, Serialize};

use crate::{
    Conversion, Datatype, Error, ErrorKind, File, Hyperslab, Order, ReadBatch, Report, Result, Sink, Source, WriteBatch,
};

/// The order of the bytes of a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ByteOrder {
    /// The least significant byte first.
    Little,
    /// The most significant byte first.
    Big,
}

impl ByteOrder {
    /// The order that this machine uses.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// Where and how a file holds an array: the data of an npy file, or a contiguous HDF5 dataset.
///
/// Each rank selects a [`Hyperslab`], and supplies or receives its elements in C order, whatever order the file uses.
/// The buffer must hold the same numbers as [`element`](Self::element), in the machine's byte order, except that `f64`
/// in memory goes with `f32` in the file.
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

    /// Adds a write of the elements `slab` to a batch, which may fill many arrays at once.
    pub fn push_write<'a>(&self, batch: &mut WriteBatch<'a>, slab: &Hyperslab, data: impl Into<Source<'a>>) {
        match self.entry(slab, data.into()) {
            Ok((file_type, data)) => batch.push(self.offset_bytes, &file_type, data),
            Err(error) => batch.fail(error),
        }
    }

    /// Adds a read of the elements `slab` to a batch.
    pub fn push_read<'a>(&self, batch: &mut ReadBatch<'a>, slab: &Hyperslab, data: impl Into<Sink<'a>>) {
        match self.entry(slab, data.into()) {
            Ok((file_type, data)) => batch.push(self.offset_bytes, &file_type, data),
            Err(error) => batch.fail(error),
        }
    }

    /// Writes each rank's elements. Collective.
    pub fn write_all<'a>(&self, file: &mut File, slab: &Hyperslab, data: impl Into<Source<'a>>) -> Result<Report> {
        let mut batch = WriteBatch::new();
        self.push_write(&mut batch, slab, data);
        file.write_batch_all(batch)
    }

    /// Reads each rank's elements. Collective. A file that ends before them is an error.
    pub fn read_all<'a>(&self, file: &mut File, slab: &Hyperslab, data: impl Into<Sink<'a>>) -> Result<Report> {
        let mut batch = ReadBatch::new();
        self.push_read(&mut batch, slab, data);
        let report = file.read_batch_all(batch)?;
        let complete = self.selected_bytes(slab).is_ok_and(|bytes| bytes == report.bytes);
        match file.communicator().allreduce(complete, |lower, higher| lower && higher)? {
            true => Ok(report),
            false => Err(Error::new(ErrorKind::Damaged, "the file ends inside the array").in_file(file.path())),
        }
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

    fn selected_bytes(&self, slab: &Hyperslab) -> Result<u64> {
        Ok(slab.shape()?.iter().fold(self.element.size(), |bytes, &len| bytes.saturating_mul(len)))
    }

    /// The file type of `slab`, and `data` as the file holds it.
    fn entry<D: Data>(&self, slab: &Hyperslab, mut data: D) -> Result<(Datatype, D)> {
        let mut file_type = slab.datatype(&self.element, &self.shape)?;
        if let Err(mismatch) = data.check_numbers(&self.element) {
            data = data.converted(Conversion::F64AsF32);
            data.check_numbers(&self.element).map_err(|_| mismatch)?;
        }
        let (given, selected) = (data.stored_bytes()?, slab.shape()?);
        if given != file_type.size() {
            let needed = file_type.size();
            let cause = format!("the selection of {selected:?} elements takes {needed} bytes, but the data {given}");
            return Err(Error::invalid(cause));
        }
        if self.order == Order::Fortran {
            let shape: Vec<u64> = self.shape.iter().rev().copied().collect();
            file_type = slab.transposed().datatype(&self.element, &shape)?;
            data = data.transposed(&selected);
        }
        let conversion = match self.byte_order {
            ByteOrder::Little => Conversion::LittleEndian,
            ByteOrder::Big => Conversion::BigEndian,
        };
        Ok((file_type, data.converted(conversion)))
    }
}

/// What sources and sinks have in common.
trait Data {
    fn stored_bytes(&self) -> Result<u64>;
    fn check_numbers(&self, stored: &Datatype) -> Result<()>;
    fn converted(self, conversion: Conversion) -> Self;
    fn transposed(self, shape: &[u64]) -> Self;
}

macro_rules! delegate {
    ($($End:ident),*) => {$(
        impl Data for $End<'_> {
            fn stored_bytes(&self) -> Result<u64> {
                self.stored_bytes()
            }

            fn check_numbers(&self, stored: &Datatype) -> Result<()> {
                self.check_numbers(stored)
            }

            fn converted(self, conversion: Conversion) -> Self {
                self.converted(conversion)
            }

            fn transposed(self, shape: &[u64]) -> Self {
                self.transposed(shape)
            }
        }
    )*};
}

delegate!(Source, Sink);
