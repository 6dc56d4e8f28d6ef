//! Views: a file type, tiled without end from an offset.

use crate::datatype::{Arrangement, Datatype, Layout};
use crate::{Error, Result};

/// The bytes of a file that a rank sees. Positions in a view count only those bytes.
#[derive(Clone, Debug)]
pub struct View {
    offset_bytes: u64,
    file_type: Datatype,
}

/// The whole file.
impl Default for View {
    fn default() -> Self {
        Self { offset_bytes: 0, file_type: Datatype::byte() }
    }
}

impl View {
    /// Copies of `file_type`, one extent apart, from `offset_bytes` on. A view that cannot work fails when it is used.
    pub fn new(offset_bytes: u64, file_type: &Datatype) -> Self {
        Self { offset_bytes, file_type: file_type.clone() }
    }

    /// Where the first copy of the file type lies.
    pub fn offset_bytes(&self) -> u64 {
        self.offset_bytes
    }

    /// The type that is tiled.
    pub fn file_type(&self) -> &Datatype {
        &self.file_type
    }

    /// Checks the view now.
    ///
    /// # Errors
    /// If the file type goes backward, or reaches before the start of the file or past the largest offset.
    pub fn check(&self) -> Result<()> {
        self.layout(0, self.file_type.size()).map(drop)
    }

    /// The file offset of the view's byte `position`.
    ///
    /// # Errors
    /// If the view is empty, fails its [check](Self::check), or would put that byte past the largest offset.
    pub fn offset_of(&self, position: u64) -> Result<u64> {
        Ok(self.layout(position, 1)?.offset_at(0) as u64)
    }

    /// The offset of `len_bytes` bytes from `position` on, if they are one piece of the file.
    #[inline]
    pub(super) fn piece_at(&self, position: u64, len_bytes: u64) -> Option<u64> {
        let end = position.checked_add(len_bytes).filter(|&end| end <= i64::MAX as u64)?;
        if self.file_type.as_primitive().is_some() {
            let end_offset = self.offset_bytes.checked_add(end).filter(|&end| end <= i64::MAX as u64)?;
            return Some(end_offset - len_bytes);
        }
        let layout = Layout::streaming(&self.file_type, self.offset_bytes.try_into().ok()?, position..end).ok()?;
        let offset = layout.contiguous_at(0..len_bytes).filter(|_| layout.arrangement() == Arrangement::Ascending)?;
        offset.try_into().ok()
    }

    /// Where `len_bytes` bytes lie, from `position` on.
    pub(super) fn layout(&self, position: u64, len_bytes: u64) -> Result<Layout> {
        let overflow = || {
            let offset = self.offset_bytes;
            Error::invalid(format!(
                "{len_bytes} bytes at position {position} of a view at offset {offset} overflow the largest file offset"
            ))
        };
        let offset = i64::try_from(self.offset_bytes).map_err(|_| overflow())?;
        let end = position.checked_add(len_bytes).filter(|&end| end <= i64::MAX as u64).ok_or_else(overflow)?;
        let layout = Layout::streaming(&self.file_type, offset, position..end)?;
        if matches!(layout.arrangement(), Arrangement::Backward) {
            return Err(Error::invalid(
                "the file type goes backward: its offsets must ascend; an IndexMap may be unsorted",
            ));
        }
        if len_bytes > 0 && layout.bounds().start < 0 {
            let bytes = layout.bounds().start.unsigned_abs();
            return Err(Error::invalid(format!("the file type reaches {bytes} bytes before the start of the file")));
        }
        Ok(layout)
    }
}
