//! The header of a checkpoint file, as docs/checkpoints.md states it: writing, checking and reading.

use std::collections::BTreeMap;
use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};

use super::array::{ArrayInfo, overlapping, short_list};
use super::dtype::Dtype;
use super::form::Form;
use super::header_json::{self, Contents, Listed, MAX_ENTRIES, MAX_KEYS, METADATA_KEY};
use crate::storage::{StorageFile, read_full_at};
use crate::{Error, ErrorKind, Result};

/// The version that is written, and the newest that is read.
pub(super) const VERSION: u64 = 1;
/// Small enough that a partial restore reads little extra, large enough that the table is 1/16,384 of the file.
pub(super) const BLOCK_BYTES: u64 = 64 << 10;
pub(super) const CHECKSUM_BYTES: u64 = 4;
/// The size of one entry of the bounds of a per-rank array.
pub(super) const BOUND_BYTES: u64 = 8;
/// Names and keys that start with this belong to the format.
pub(super) const RESERVED_PREFIX: &str = "fcoll.";

const ALIGNMENT_BYTES: usize = 4096;
pub(super) const MAX_HEADER_BYTES: usize = 16 << 20;
pub(super) const LENGTH_BYTES: usize = 8;
const TABLE_NAME: &str = "fcoll.crc32c";
const STEP_KEY: &str = "fcoll.step";
const BLOCK_KEY: &str = "fcoll.block_bytes";
const RECORD_PREFIX: &str = "fcoll.record.";
const ELEMENT_PREFIX: &str = "fcoll.element.";
const RANK_LOCAL_PREFIX: &str = "fcoll.rank_local.";
/// The header's checksum, the version, the step and the block size.
const FIXED_KEYS: usize = 4;

// Every version starts this way, so that a reader can tell a newer file from a damaged one before it parses anything.
const BEFORE_CHECKSUM: &[u8] = br#"{"__metadata__":{"fcoll.header_crc32c":""#;
const BEFORE_VERSION: &[u8] = br#"","fcoll.version":""#;
const CHECKSUM_DIGITS: Range<usize> = LENGTH_BYTES + BEFORE_CHECKSUM.len()..LENGTH_BYTES + BEFORE_CHECKSUM.len() + 8;
pub(super) const SIGNATURE_BYTES: usize = CHECKSUM_DIGITS.end + BEFORE_VERSION.len();

/// Whether the first [`SIGNATURE_BYTES`] of a file are those of a checkpoint.
pub(super) fn has_signature(start: &[u8]) -> bool {
    start.len() == SIGNATURE_BYTES
        && start[LENGTH_BYTES..].starts_with(BEFORE_CHECKSUM)
        && start.ends_with(BEFORE_VERSION)
}

/// The size of the header, with its length field, according to that field.
pub(super) fn claimed_bytes(start: &[u8]) -> u64 {
    u64::from_le_bytes(bytemuck::pod_read_unaligned(&start[..LENGTH_BYTES])).saturating_add(LENGTH_BYTES as u64)
}

/// The tensor that says where each rank's share of a per-rank array starts.
pub(super) fn bounds_name(array: &str) -> String {
    format!("fcoll.bounds.{array}")
}

/// Refuses an array name or metadata key that the format keeps for itself.
pub(super) fn check_name(name: &str) -> Result<()> {
    match name.starts_with(RESERVED_PREFIX) || name == METADATA_KEY {
        true => {
            Err(Error::invalid(format!("{METADATA_KEY:?} and names that start with {RESERVED_PREFIX:?} are reserved")))
        }
        false => Ok(()),
    }
}

fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}

pub(super) fn malformed(cause: String) -> Error {
    // A cause quotes the file, which can hold a name of megabytes or a terminal's escape codes.
    damaged(format!("the header is malformed: {cause:.300}").replace(char::is_control, "\u{fffd}"))
}

/// The metadata keys and values that complete the description of an array.
fn annotations(array: &ArrayInfo) -> impl Iterator<Item = (String, &str)> {
    let annotations = [
        (RECORD_PREFIX, array.form.record.as_deref()),
        (ELEMENT_PREFIX, array.form.element.as_deref()),
        (RANK_LOCAL_PREFIX, array.form.is_rank_local.then_some("true")),
    ];
    annotations.into_iter().filter_map(|(prefix, value)| value.map(|value| (format!("{prefix}{}", array.name), value)))
}

fn table_form(checked_bytes: u64, block_bytes: u64) -> Form {
    Form::plain(Dtype::U8, vec![checked_bytes.div_ceil(block_bytes), CHECKSUM_BYTES])
}

/// The CRC32C of everything in `header` but the digits that hold it.
fn checksum_digits(header: &[u8]) -> String {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    digest.update(&header[..CHECKSUM_DIGITS.start]);
    digest.update(&header[CHECKSUM_DIGITS.end..]);
    format!("{:08x}", digest.finalize())
}

/// The bytes that precede the data of `arrays`, whose ranges count from the start of the data.
pub(super) fn encode(step: u64, metadata: &BTreeMap<String, String>, arrays: &[ArrayInfo]) -> Result<Vec<u8>> {
    let mut header = [&[0; LENGTH_BYTES], BEFORE_CHECKSUM, b"00000000", BEFORE_VERSION].concat();
    header.extend(format!(r#"{VERSION}","{STEP_KEY}":"{step}","{BLOCK_KEY}":"{BLOCK_BYTES}""#).bytes());
    let annotations: Vec<_> = arrays.iter().flat_map(annotations).collect();
    if arrays.len().max(metadata.len()) > MAX_ENTRIES || FIXED_KEYS + annotations.len() + metadata.len() > MAX_KEYS {
        return Err(Error::invalid(format!(
            "a checkpoint holds at most {MAX_ENTRIES} arrays and as many metadata keys"
        )));
    }
    for (key, value) in annotations {
        header_json::append_entry(&mut header, &key, value);
    }
    for (key, json) in metadata {
        check_name(key).map_err(|error| error.context(format_args!("metadata {key:?}")))?;
        header_json::append_entry(&mut header, key, json);
    }
    header.push(b'}');
    for array in arrays {
        header_json::append_tensor(&mut header, &array.name, &array.form, array.bytes());
    }

    // The table also covers the header, so the length of its entry and the length of the header depend on each other.
    let data_bytes = arrays.last().map_or(0, |array| array.bytes.end);
    let before_table = header.len();
    let mut padded_bytes = 0;
    while header.len() > padded_bytes {
        padded_bytes = header.len().next_multiple_of(ALIGNMENT_BYTES);
        let table = table_form(padded_bytes as u64 + data_bytes, BLOCK_BYTES);
        header.truncate(before_table);
        let table_bytes = data_bytes..data_bytes + table.shape[0] * CHECKSUM_BYTES;
        header_json::append_tensor(&mut header, TABLE_NAME, &table, table_bytes);
        header.push(b'}');
    }
    if padded_bytes > MAX_HEADER_BYTES {
        return Err(Error::invalid(format!(
            "names and metadata take {padded_bytes} bytes; the limit is {MAX_HEADER_BYTES}, \
             so store large values as arrays"
        )));
    }
    header.resize(padded_bytes, b' ');
    header[..LENGTH_BYTES].copy_from_slice(&((padded_bytes - LENGTH_BYTES) as u64).to_le_bytes());
    let digits = checksum_digits(&header);
    header[CHECKSUM_DIGITS].copy_from_slice(digits.as_bytes());
    Ok(header)
}

/// Reads a file's header and checks its checksum and version. Returns it with the size of the file.
pub(super) fn read(file: &dyn StorageFile) -> Result<(Vec<u8>, u64)> {
    let file_bytes = file.size().map_err(|error| Error::io("get the size of the file", &error))?;
    let fill = |header: &mut Vec<u8>, len: usize| {
        let start = header.len();
        header.resize(file_bytes.clamp(start as u64, len as u64) as usize, 0);
        match read_full_at(file, &mut header[start..], start as u64) {
            Ok(count) if start + count == len => Ok(()),
            Ok(_) => Err(damaged(format!("the file ends after {file_bytes} bytes, before a checkpoint's header does"))),
            Err(error) => Err(Error::io("read the header", &error)),
        }
    };
    let mut header = Vec::new();
    fill(&mut header, SIGNATURE_BYTES)?;
    if !has_signature(&header) {
        return Err(damaged("the file does not start as an fcoll checkpoint does"));
    }
    let version_start = header.len();
    let header_bytes = claimed_bytes(&header);
    if header_bytes > MAX_HEADER_BYTES as u64 || !header_bytes.is_multiple_of(ALIGNMENT_BYTES as u64) {
        return Err(damaged(format!(
            "the header claims {header_bytes} bytes, not a multiple of {ALIGNMENT_BYTES} up to {MAX_HEADER_BYTES}"
        )));
    }
    fill(&mut header, header_bytes as usize)?;
    if header[CHECKSUM_DIGITS] != *checksum_digits(&header).as_bytes() {
        return Err(damaged("the header does not match its checksum"));
    }
    let digits = header[version_start..].split(|&byte| byte == b'"').next().unwrap_or_default();
    match str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u64>().ok()) {
        Some(1..=VERSION) => Ok((header, file_bytes)),
        Some(version) if version > VERSION => Err(Error::new(
            ErrorKind::Unsupported,
            format!("the checkpoint has format version {version}, but this fcoll reads up to version {VERSION}"),
        )),
        _ => Err(damaged("the header has no valid format version")),
    }
}

/// A parsed header whose arrays are known to tile the data.
pub(super) struct Header {
    pub step: u64,
    pub block_bytes: u64,
    /// The user's keys, with JSON values.
    pub metadata: BTreeMap<String, String>,
    /// In file order, with the bounds of per-rank arrays but without the table.
    pub arrays: Vec<ArrayInfo>,
    /// The checksums of everything before them. In another program's file it is empty, and lies at the end.
    pub table: Range<u64>,
    /// Indices into `arrays`, sorted by name.
    by_name: Vec<usize>,
}

impl Header {
    /// Parses what [`read`] returned.
    pub fn parse(header: &[u8]) -> Result<Self> {
        Self::parse_json(&header[LENGTH_BYTES..], header.len() as u64).map_err(malformed)
    }

    fn parse_json(json: &[u8], data_start: u64) -> Result<Self, String> {
        let Contents { mut metadata, mut tensors } = header_json::parse(json)?;
        let number = |key| {
            metadata.get(key).and_then(|text| text.parse::<u64>().ok()).ok_or_else(|| format!("{key} is not a number"))
        };
        let step = number(STEP_KEY)?;
        let block_bytes = number(BLOCK_KEY)?;
        if !block_bytes.is_power_of_two() || !(4 << 10..=1 << 20).contains(&block_bytes) {
            return Err(format!("{BLOCK_KEY} is {block_bytes}, not a power of two from 4 KiB to 1 MiB"));
        }
        for Listed { name, form, .. } in &mut tensors {
            form.record = metadata.remove(&format!("{RECORD_PREFIX}{name}"));
            form.element = metadata.remove(&format!("{ELEMENT_PREFIX}{name}"));
            form.is_rank_local = metadata.remove(&format!("{RANK_LOCAL_PREFIX}{name}")).is_some();
        }
        metadata.retain(|key, _| !key.starts_with(RESERVED_PREFIX));

        let mut header = Self::without_checksums(metadata, tensors, data_start)?;
        let table = header
            .arrays
            .pop()
            .filter(|last| last.name == TABLE_NAME && last.form == table_form(last.bytes.start, block_bytes))
            .ok_or_else(|| format!("the last tensor is not {TABLE_NAME} with one checksum per block"))?;
        header.by_name.retain(|&index| index < header.arrays.len());
        Ok(Self { step, block_bytes, table: table.bytes, ..header })
    }

    /// Checks that `tensors`, in this order, tile the data.
    pub fn without_checksums(
        metadata: BTreeMap<String, String>,
        tensors: Vec<Listed>,
        data_start: u64,
    ) -> Result<Self, String> {
        let mut arrays = Vec::with_capacity(tensors.len());
        let mut end = data_start;
        for Listed { name, form, offsets } in tensors {
            let start = end;
            end = match form.bytes().and_then(|bytes| start.checked_add(bytes)) {
                Some(end) if offsets == (start - data_start..end - data_start) => end,
                _ => return Err(format!("array {name:?}, {form}, cannot lie at offsets {offsets:?}")),
            };
            arrays.push(ArrayInfo { name, form, bytes: start..end });
        }
        let mut by_name: Vec<usize> = (0..arrays.len()).collect();
        by_name.sort_unstable_by_key(|&index| arrays[index].name());
        if let Some(pair) = by_name.windows(2).find(|pair| arrays[pair[0]].name == arrays[pair[1]].name) {
            return Err(format!("two arrays are named {:?}", arrays[pair[0]].name));
        }
        Ok(Self { step: 0, block_bytes: BLOCK_BYTES, metadata, arrays, table: end..end, by_name })
    }

    /// Refuses a file that is shorter or longer than this header says.
    pub fn check_size(&self, file_bytes: u64) -> Result<()> {
        if file_bytes == self.table.end {
            return Ok(());
        }
        let place = match overlapping(&self.arrays, file_bytes..self.table.start).next() {
            Some(array) => format!("it ends in array {:?} at {:?}", array.name, array.index_at(file_bytes)),
            None if file_bytes < self.table.end => "it ends in the checksums".into(),
            None => "something was appended".into(),
        };
        Err(damaged(format!("the file has {file_bytes} bytes instead of {}: {place}", self.table.end)))
    }

    pub fn find(&self, name: &str) -> Option<&ArrayInfo> {
        let position = self.by_name.binary_search_by_key(&name, |&index| self.arrays[index].name()).ok()?;
        Some(&self.arrays[self.by_name[position]])
    }

    /// The array of this name, or an error that lists the names there are.
    pub fn find_or_list(&self, name: &str) -> Result<&ArrayInfo> {
        self.find(name).ok_or_else(|| {
            let names = short_list(self.named_arrays().map(|array| format!("{:?}", array.name)));
            Error::invalid(format!("the checkpoint has no array {name:?}; it has {names}"))
        })
    }

    pub fn has_checksums(&self) -> bool {
        !self.table.is_empty()
    }

    /// The user's arrays, by name.
    pub fn named_arrays(&self) -> impl Iterator<Item = &ArrayInfo> {
        self.by_name.iter().map(|&index| &self.arrays[index]).filter(|array| !array.name.starts_with(RESERVED_PREFIX))
    }

    /// The whole blocks around these bytes.
    pub fn widen(&self, bytes: Range<u64>) -> Range<u64> {
        bytes.start - bytes.start % self.block_bytes..bytes.end.next_multiple_of(self.block_bytes).min(self.table.start)
    }
}
