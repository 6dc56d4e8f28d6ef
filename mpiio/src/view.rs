//! MPI's views, whose offsets count etypes where ours count bytes.

use fcoll::pattern::Footprint;
use fcoll::{Result, View};

use crate::class::Class;
use crate::datatype::Representation;
use crate::host::{HostType, KeptType};

/// The arguments of `MPI_File_set_view`, checked and translated.
pub struct FileView {
    pub bytes: View,
    pub representation: Representation,
    /// As the application spelt it.
    pub representation_name: String,
    pub etype: KeptType,
    pub file_type: KeptType,
    /// In the file, and at least 1.
    etype_bytes: u64,
}

impl FileView {
    pub fn whole_file() -> Result<Self> {
        Self::new(0, HostType::byte(), HostType::byte(), "native".into())
    }

    pub fn new(displacement: i64, etype: HostType, file_type: HostType, representation_name: String) -> Result<Self> {
        let representation = Representation::named(&representation_name)?;
        let offset_bytes = non_negative("displacement", displacement)?;
        let (etype_bytes, tile) = (representation.translate(etype)?.size(), representation.translate(file_type)?);
        if !tile.size().is_multiple_of(etype_bytes) {
            let cause =
                format!("the file type's {} bytes are no whole number of {etype_bytes}-byte etypes", tile.size());
            return Err(Class::TYPE.error(cause));
        }
        let bytes = View::new(offset_bytes, &tile);
        bytes.check().map_err(|error| Class::TYPE.error(error))?;
        let (etype, file_type) = (etype.keep()?, file_type.keep()?);
        Ok(Self { bytes, representation, representation_name, etype, file_type, etype_bytes: etype_bytes.max(1) })
    }

    /// MPI forbids a file type that names a byte twice, in a file that can be written.
    pub fn check_for_writing(&self) -> Result<()> {
        let tile = self.bytes.file_type();
        if Footprint::new(self.bytes.offset_bytes(), tile, 0..tile.size())?.overlaps_itself() {
            return Err(Class::TYPE.error("the file type names some byte twice, which needs MPI_MODE_RDONLY"));
        }
        Ok(())
    }

    /// The position of the etype at `offset`.
    pub fn position_of(&self, offset: i64) -> Result<u64> {
        let position = non_negative("offset", offset)?.checked_mul(self.etype_bytes);
        let position = position.filter(|&position| i64::try_from(position).is_ok());
        position.ok_or_else(|| Class::ARG.error(format!("the offset {offset} is past the largest file offset")))
    }

    /// The offset of the etype that holds `position`.
    pub fn offset_at(&self, position: u64) -> i64 {
        (position / self.etype_bytes) as i64
    }

    /// Where in the file `position` lies. All of an empty view lies at its displacement.
    pub fn byte_offset(&self, position: u64) -> Result<i64> {
        let is_empty = self.bytes.file_type().size() == 0;
        Ok(if is_empty { self.bytes.offset_bytes() } else { self.bytes.offset_of(position)? } as i64)
    }

    /// The offset of the first etype that starts at or after the end of a file of `size_bytes`.
    pub fn end_offset(&self, size_bytes: u64) -> i64 {
        // An etype that the view cannot place is past every end.
        let is_inside = |offset| {
            self.position_of(offset).and_then(|position| self.bytes.offset_of(position)).is_ok_and(|at| at < size_bytes)
        };
        let (mut low, mut high) = (0, i64::MAX);
        while low < high {
            let middle = low + (high - low) / 2;
            if is_inside(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

pub fn non_negative(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Class::ARG.error(format!("the {what} {value} is negative")))
}
