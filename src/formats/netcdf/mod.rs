//! netCDF classic: a header, the fixed variables, and then a record for each step. New files are CDF-5; CDF-1 and 2 are
//! read and appended to as well.

mod appends;
mod describe;
mod file;
mod fills;
mod header;
mod interpret;
mod layout;
mod parse;
mod step_reads;
#[cfg(test)]
mod tests;
mod types;

use std::io::{self, BufReader, Read};
use std::path::Path;

use self::file::NetcdfFile;
pub(crate) use self::header::MAGIC;
use self::header::{Header, SIGNATURE};
use self::layout::Layout;
use super::format::{Access, Opened};
use super::in_place;
use super::single_file::{self, Writer};
use crate::schema::Schema;
use crate::storage::{StorageFile, read_full_at};
use crate::{Communicator, Error, File, Result};

/// Most headers are read with one request of this length.
const HEADER_REQUEST_BYTES: usize = 64 << 10;
/// The number of records, which a writer may be changing, ends within so many bytes in every version.
const COUNTED_BYTES: usize = 12;

pub(crate) fn create(access: &Access, schema: &Schema) -> Result<Opened> {
    let header = describe::describe(schema)?;
    let file_bytes = Layout::of(&header).map_err(|error| Error::invalid(error.cause()))?.records_start;
    let write_draft = |draft: &Path| {
        let mut file = access.file_options().write(true).create_new(true).open(&Communicator::solo(), draft)?;
        let signed = [&header.encode()[..], SIGNATURE, &[header.origin as u8]].concat();
        file.set_size(file_bytes)?;
        file.write_at(0, &signed)?;
        file.storage_file().sync().map_err(|error| Error::io("sync the file", &error))?;
        file.close()
    };
    // The draft's name means nothing to the caller.
    let build = |draft: &Path| write_draft(draft).map_err(|error| error.in_other_file(&access.path));
    access.comm.on_first_rank("create a netCDF file", || single_file::replace(access, build))?;
    open_file(access, true).map(|(schema, file)| file.into_opened(schema))
}

pub(crate) fn open(access: &Access, writable: bool) -> Result<Opened> {
    let (schema, mut file) = open_file(access, writable)?;
    if writable {
        file.recover()?;
    } else {
        file.begin_reading(&schema, &access.hints)?;
    }
    Ok(file.into_opened(schema))
}

fn open_file(access: &Access, writable: bool) -> Result<(Schema, NetcdfFile)> {
    let mut file = access.file_options().read(true).write(writable).open(&access.comm, &access.path)?;
    file.expect_sync();
    let mut writer = None;
    let (header, file_bytes) = access.comm.on_first_rank("open a netCDF file", || {
        if writable {
            writer = Some(Writer::claim(access, file.storage_file())?);
        }
        let header = read_header(&file)?;
        // Asked after the header, because a writer lengthens the file before it counts the new records.
        Ok((header, file.size()?))
    })?;
    NetcdfFile::new(file, &header, file_bytes, writer)
}

fn read_header(file: &File) -> Result<Header> {
    let start = FromStart { file: &**file.storage_file(), position: 0 };
    parse::parse(BufReader::with_capacity(HEADER_REQUEST_BYTES, start), file.size()?)
}

struct FromStart<'a> {
    file: &'a dyn StorageFile,
    position: u64,
}

impl Read for FromStart<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = match self.position {
            0 => in_place::read(self.file, &mut bytes[..COUNTED_BYTES], 0)?,
            offset => read_full_at(self.file, bytes, offset)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}
