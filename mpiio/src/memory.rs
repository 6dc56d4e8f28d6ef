//! The application's buffers.
#![allow(unsafe_code)]

use std::ffi::c_void;

use fcoll::strategies::Direction;
use fcoll::{Conversion, Datatype, Result, Sink, Source};

use crate::class::Class;
use crate::datatype::{Representation, translate_for_memory};
use crate::host::HostType;
use crate::sys::MPI_Datatype;

/// No object lies in the first page: a null buffer whose datatype starts there is a mistake, not `MPI_BOTTOM`.
const LOWEST_ADDRESS: i64 = 4096;

/// A buffer that the application has lent for one transfer.
pub struct Memory {
    base: *const u8,
    datatype: Datatype,
    count: u64,
    direction: Direction,
    conversion: Option<Conversion>,
}

// SAFETY: the buffer is ours until the transfer ends, whichever thread runs it.
unsafe impl Send for Memory {}

impl Memory {
    /// # Safety
    /// `datatype` is as [`HostType::new`] asks. Until the result is dropped, the bytes that the arguments name stay
    /// unchanged for a write, and are writable and otherwise unused for a read.
    #[inline]
    pub unsafe fn new(direction: Direction, base: *const c_void, count: i64, datatype: MPI_Datatype) -> Result<Self> {
        let count = u64::try_from(count).map_err(|_| Class::COUNT.error(format!("the count {count} is negative")))?;
        // SAFETY: the caller's promise; the translation does not need the host's type to live on.
        let datatype = translate_for_memory(unsafe { HostType::new(datatype) }?)?;
        if base.is_null() && count > 0 && datatype.size() > 0 && datatype.true_lower_bound() < LOWEST_ADDRESS {
            return Err(Class::BUFFER.error("the buffer is null, and the datatype holds no addresses"));
        }
        Ok(Self { base: base.cast(), datatype, count, direction, conversion: None })
    }

    pub fn store_as(&mut self, representation: Representation) {
        self.conversion = representation.conversion();
    }

    /// How many bytes the buffer takes in the file.
    #[inline]
    pub fn stored_bytes(&self) -> Result<u64> {
        let unconverted = self.datatype.size().checked_mul(self.count).filter(|&bytes| bytes <= i64::MAX as u64);
        unconverted.filter(|_| self.conversion.is_none()).map_or_else(|| self.source().stored_bytes(), Ok)
    }

    /// How many bytes of the buffer the first `stored_bytes` in the file stand for.
    #[inline]
    pub fn native_bytes(&self, stored_bytes: u64) -> Result<u64> {
        self.conversion.map_or(Ok(stored_bytes), |conversion| conversion.native_bytes(&self.datatype, stored_bytes))
    }

    #[inline]
    pub fn source(&self) -> Source<'_> {
        // SAFETY: `new`'s caller lent these bytes, and no sink exists while `self` is borrowed.
        let source = unsafe { Source::from_raw(self.base, &self.datatype, self.count) };
        match self.conversion {
            Some(conversion) => source.converted(conversion),
            None => source,
        }
    }

    #[inline]
    pub fn sink(&mut self) -> Sink<'_> {
        assert!(self.direction == Direction::Read, "a write's buffer may be read-only");
        // SAFETY: `new`'s caller lent these bytes for a read, and `self` is borrowed exclusively.
        let sink = unsafe { Sink::from_raw(self.base, &self.datatype, self.count) };
        match self.conversion {
            Some(conversion) => sink.converted(conversion),
            None => sink,
        }
    }
}
