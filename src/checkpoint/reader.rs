//! An open checkpoint. Every byte that it hands out has passed its checksum, if the file has any.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::array::{ArrayInfo, Damage, short_list};
use super::checksums::{Checker, union};
use super::foreign;
use super::header::{self, Header, VERSION, bounds_name};
use super::restore::{self, Piece, Resolved};
use crate::array::{Misfits, Restore};
use crate::storage::StorageFile;
use crate::{Communicator, Element, ElementType, Error, ErrorKind, File, OpenOptions, ReadBatch, Result};

/// How much [`Checkpoint::find_damage`] reads per rank between two reports of progress.
const PROGRESS_BYTES: u64 = 128 << 20;

/// One checkpoint file, open for reading on any number of ranks.
pub struct Checkpoint {
    file: File,
    header: Header,
    /// The blocks that have passed, so that `verify` need not read them again. The same on all ranks.
    verified: Vec<Range<u64>>,
    /// The first damage that a call found, whatever the caller then did with the error.
    damage: Option<Error>,
}

impl Checkpoint {
    /// Opens a checkpoint and checks its header and its size. No array is read.
    ///
    /// A safetensors file that another program wrote opens too. It [has no checksums](Self::has_checksums).
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(comm, path, File::options())
    }

    /// Like [`open`](Self::open), with the hints and storage of `options`.
    pub fn open_with(comm: &Communicator, path: impl AsRef<Path>, options: OpenOptions) -> Result<Self> {
        let path = path.as_ref();
        let file = options.read(true).write(false).create(false).create_new(false).truncate(false).open(comm, path)?;
        let raw =
            file.communicator().on_first_rank("read a checkpoint's header", || RawHeader::read(&**file.storage_file()));
        let header = raw.and_then(RawHeader::parse).map_err(|error| error.in_file(path))?;
        Ok(Self { file, header, verified: Vec::new(), damage: None })
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The step at which it was saved, or 0 for another program's file.
    pub fn step(&self) -> u64 {
        self.header.step
    }

    /// The version of its format, or 0 for another program's file.
    pub fn format_version(&self) -> u64 {
        if self.has_checksums() { VERSION } else { 0 }
    }

    /// Whether fcoll wrote the file. If not, a restore cannot notice damage, and [`verify`](Self::verify) refuses it.
    pub fn has_checksums(&self) -> bool {
        self.header.has_checksums()
    }

    /// The size of the file.
    pub fn size_bytes(&self) -> u64 {
        self.header.table.end
    }

    /// Its arrays, by name.
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayInfo> {
        self.header.named_arrays()
    }

    /// The array of this name, or an error that lists the names there are.
    pub fn array(&self, name: &str) -> Result<&ArrayInfo> {
        self.header.find_or_list(name).map_err(|error| error.in_file(self.path()))
    }

    /// The number of ranks that saved this array, if it is a per-rank array.
    pub fn saved_ranks(&self, name: &str) -> Option<u64> {
        self.header.find(&bounds_name(name))?.shape().first()?.checked_sub(1)
    }

    /// Its metadata, by key, as JSON text.
    pub fn metadata_json(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.metadata.iter().map(|(key, json)| (key.as_str(), json.as_str()))
    }

    /// The metadata saved under `key`. Another program's text is taken as a string or, failing that, as JSON.
    pub fn metadata<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let cause = match self.header.metadata.get(key).map(|json| (json, self.parse_metadata(json))) {
            Some((_, Ok(value))) => return Ok(value),
            Some((json, Err(error))) => {
                format!("metadata {key:?} is {json:.200}, which is not a {}: {error}", std::any::type_name::<T>())
            }
            None => {
                let keys = short_list(self.header.metadata.keys().map(|key| format!("{key:?}")));
                format!("the checkpoint has no metadata {key:?}; it has {keys}")
            }
        };
        Err(Error::invalid(cause).in_file(self.path()))
    }

    /// Reads the requested arrays in one pass, checking every block that they touch.
    ///
    /// # Errors
    /// A wrong name, type or shape on any rank is found before anything is changed. After damage, an I/O error or
    /// a value that does not fit its new type, the arrays hold some of their old values and some of the checkpoint's,
    /// and vectors have their new lengths.
    pub fn restore(&mut self, request: Restore<'_>) -> Result<()> {
        let mut reader = Reader { file: &mut self.file, header: &self.header, verified: &mut self.verified };
        let outcome = reader.restore(request);
        self.note(outcome)
    }

    /// All of one array on every rank, in C order.
    pub fn read<T: Element + Default>(&mut self, name: &str) -> Result<Vec<T>> {
        let mut data = Vec::new();
        self.restore(Restore::new().whole(name, &mut data))?;
        Ok(data)
    }

    /// How many elements of the list `name` a [per-rank restore](Restore::per_rank) would give this rank.
    pub fn share_len(&mut self, name: &str) -> Result<u64> {
        let request = match self.array(name).and_then(row_type) {
            Ok(element) => Restore::new().per_rank_into(name, &element, |_| unreachable!("the list is not read")),
            Err(error) => Restore::failed(error),
        };
        let mut reader = Reader { file: &mut self.file, header: &self.header, verified: &mut self.verified };
        let rows = reader.locate(request).and_then(|arrays| arrays[0].own_rows());
        let comm = self.file.communicator();
        let own = rows.as_ref().map(drop).map_err(|error| error.clone().on_rank(comm.rank()));
        let rows = comm.all_succeed("measure a share", own).and(rows);
        self.note(rows.map(|rows| rows.elements()))
    }

    /// Checks every block that this handle has not yet read. Afterwards, every bit of the file has been checked.
    ///
    /// # Errors
    /// [`ErrorKind::Damaged`] for damage, and [`ErrorKind::Unsupported`] for a file that has no checksums.
    pub fn verify(&mut self) -> Result<()> {
        self.require_checksums()?;
        if let Some(damage) = &self.damage {
            return Err(damage.clone());
        }
        let starts = [0].into_iter().chain(self.verified.iter().map(|range| range.end));
        let ends = self.verified.iter().map(|range| range.start).chain([self.header.table.start]);
        let unread = starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty()).collect();
        let mut reader = Reader { file: &mut self.file, header: &self.header, verified: &mut self.verified };
        let outcome = reader.read_blocks(unread, Vec::new());
        self.note(outcome)
    }

    /// Reads the whole file and lists all its damage. `progress` is called with the bytes done so far.
    pub fn find_damage(&mut self, mut progress: impl FnMut(u64)) -> Result<Vec<Damage>> {
        self.require_checksums()?;
        let comm = self.file.communicator().clone();
        let (checked_bytes, stretch_bytes) = (self.header.table.start, PROGRESS_BYTES * comm.size() as u64);
        let mut bad_blocks = Vec::new();
        for start in (0..checked_bytes).step_by(stretch_bytes as usize) {
            let end = checked_bytes.min(start + stretch_bytes);
            let mut checker = Checker::new(&self.header, self.file.storage_file().clone(), Some(&mut bad_blocks));
            checker.prefetch(start..end);
            let mut batch = ReadBatch::new();
            batch.visit(start..end, self.header.block_bytes, &mut checker);
            self.file.read_batch_all(batch)?;
            bad_blocks = union(bad_blocks);
            progress(if end == checked_bytes { self.size_bytes() } else { end });
        }
        check_size(&self.file, &self.header)?;
        let bad_blocks = comm.allreduce(bad_blocks, |lower, higher| union([lower, higher].concat()))?;
        Ok(bad_blocks.into_iter().map(|bytes| Damage::new(bytes, &self.header.arrays)).collect())
    }

    fn parse_metadata<T: DeserializeOwned>(&self, json: &str) -> serde_json::Result<T> {
        match serde_json::from_str(json) {
            Err(_) if !self.has_checksums() => serde_json::from_str(&serde_json::from_str::<String>(json)?),
            parsed => parsed,
        }
    }

    fn require_checksums(&self) -> Result<()> {
        if !self.has_checksums() {
            let cause = "the file has no checksums, because fcoll did not write it";
            return Err(Error::new(ErrorKind::Unsupported, cause).in_file(self.path()));
        }
        Ok(())
    }

    pub(super) fn communicator(&self) -> &Communicator {
        self.file.communicator()
    }

    pub(super) fn into_damage(self) -> Option<Error> {
        self.damage
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let Err(error) = outcome else { return outcome };
        let error = error.in_file(self.path());
        if error.kind() == ErrorKind::Damaged {
            self.damage.get_or_insert_with(|| error.clone());
        }
        Err(error)
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("path", &self.path()).field("step", &self.step()).finish_non_exhaustive()
    }
}

/// What rank 0 reads for all.
#[derive(Serialize, Deserialize)]
struct RawHeader {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    is_foreign: bool,
    file_bytes: u64,
}

impl RawHeader {
    fn read(file: &dyn StorageFile) -> Result<Self> {
        let refusal = match header::read(file) {
            Ok((bytes, file_bytes)) => return Ok(Self { bytes, is_foreign: false, file_bytes }),
            Err(error) if error.kind() == ErrorKind::Damaged => error,
            Err(error) => return Err(error),
        };
        let file_bytes = file.size().map_err(|error| Error::io("get the size of the file", &error))?;
        let bytes = foreign::read(file, file_bytes)?.ok_or(refusal)?;
        Ok(Self { bytes, is_foreign: true, file_bytes })
    }

    fn parse(self) -> Result<Header> {
        let header = if self.is_foreign { foreign::parse(&self.bytes) } else { Header::parse(&self.bytes) }?;
        header.check_size(self.file_bytes)?;
        Ok(header)
    }
}

/// The type of all that has one index along an array's first axis.
fn row_type(array: &ArrayInfo) -> Result<ElementType> {
    let items = array.shape_in_elements()?.iter().skip(1).product();
    Ok(array.element_type()?.repeated(items))
}

/// A read stops quietly at the end of a file, so one that shrank while it was open must be noticed separately.
fn check_size(file: &File, header: &Header) -> Result<()> {
    file.communicator()
        .on_first_rank("check a checkpoint's size", || header.check_size(file.size()?))
        .map_err(|error| error.in_file(file.path()))
}

/// The fields of a checkpoint, borrowed apart so that resolved requests can keep pointing into the header.
struct Reader<'c> {
    file: &'c mut File,
    header: &'c Header,
    verified: &'c mut Vec<Range<u64>>,
}

impl<'c> Reader<'c> {
    /// Finds what every rank wants in the file, which for a list takes a read of its bounds.
    fn locate<'a>(&mut self, request: Restore<'a>) -> Result<Vec<Resolved<'a, 'c>>> {
        let mut arrays = restore::resolve(request, self.header, self.file.communicator());
        let prerequisites = match &mut arrays {
            Ok(arrays) => Ok(arrays.iter_mut().filter_map(Resolved::prerequisite).collect()),
            Err(error) => Err(error.clone()),
        };
        self.read(prerequisites)?;
        arrays
    }

    fn restore(&mut self, request: Restore<'_>) -> Result<()> {
        let comm = self.file.communicator().clone();
        let arrays = self.locate(request)?;
        let misfits = Misfits::default();
        let pieces: Result<Vec<_>> = arrays.into_iter().map(|array| array.into_pieces(&misfits)).collect();
        self.read(pieces.map(|pieces| pieces.into_iter().flatten().collect()))?;
        comm.all_succeed("finish a restore", misfits.verdict().map_err(|misfit| misfit.on_rank(comm.rank())))
    }

    /// Reads this rank's pieces, unless any rank brings an error.
    fn read(&mut self, pieces: Result<Vec<Piece<'_>>>) -> Result<()> {
        let comm = self.file.communicator();
        let (pieces, blocks) = match pieces {
            Ok(pieces) => {
                let blocks = union(pieces.iter().map(|piece| self.header.widen(piece.span())).collect());
                (pieces, Ok(blocks))
            }
            Err(error) => (Vec::new(), Err(error.on_rank(comm.rank()))),
        };
        let join = |lower: Result<Vec<_>>, higher: Result<Vec<_>>| Ok(union([lower?, higher?].concat()));
        let blocks = comm.agree("restore from a checkpoint", blocks, join, |blocks| blocks)??;
        self.read_blocks(blocks, pieces)
    }

    /// Checks `blocks`, which are the same on all ranks and contain all their pieces.
    fn read_blocks(&mut self, blocks: Vec<Range<u64>>, pieces: Vec<Piece<'_>>) -> Result<()> {
        let Some((first, last)) = blocks.first().zip(blocks.last()) else { return Ok(()) };
        let mut checker = Checker::new(self.header, self.file.storage_file().clone(), None);
        let mut batch = ReadBatch::new();
        for Piece { offset, entry } in pieces {
            batch.push(offset, &entry.file_type, entry.data);
        }
        if self.header.has_checksums() {
            checker.prefetch(first.start..last.end);
            batch.visit_regions(blocks.iter().cloned(), self.header.block_bytes, &mut checker);
        }
        self.file.read_batch_all(batch)?;
        check_size(self.file, self.header)?;
        *self.verified = union([std::mem::take(self.verified), blocks].concat());
        Ok(())
    }
}
