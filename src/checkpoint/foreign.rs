//! Safetensors files that other programs wrote. They have no step and no checksums.

use super::header::{self, Header, LENGTH_BYTES, MAX_HEADER_BYTES, RESERVED_PREFIX};
use super::header_json::{self, Contents};
use crate::storage::{StorageFile, read_full_at};
use crate::{Error, ErrorKind, Result};

/// The header, if the file starts as safetensors do but not as a checkpoint does.
pub(super) fn read(file: &dyn StorageFile, file_bytes: u64) -> Result<Option<Vec<u8>>> {
    let read_start = |len: usize| {
        let mut bytes = vec![0; len];
        let count = read_full_at(file, &mut bytes, 0).map_err(|error| Error::io("read the header", &error))?;
        bytes.truncate(count);
        Ok(bytes)
    };
    let start: Vec<u8> = read_start(header::SIGNATURE_BYTES)?;
    if header::has_signature(&start) || start.get(LENGTH_BYTES) != Some(&b'{') {
        return Ok(None);
    }
    let header_bytes = header::claimed_bytes(&start);
    if header_bytes > file_bytes {
        let cause = format!("the file ends after {file_bytes} bytes, before its header does");
        return Err(Error::new(ErrorKind::Damaged, cause));
    }
    if header_bytes > MAX_HEADER_BYTES as u64 {
        let cause = format!("the header has {header_bytes} bytes; the limit is {MAX_HEADER_BYTES}");
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    read_start(header_bytes as usize).map(Some)
}

/// Parses what [`read`] returned.
pub(super) fn parse(header: &[u8]) -> Result<Header> {
    let json = header.get(LENGTH_BYTES..).unwrap_or_default();
    let Contents { metadata, mut tensors } = header_json::parse(json).map_err(header::malformed)?;

    let mut names = metadata.keys().chain(tensors.iter().map(|tensor| &tensor.name));
    if names.any(|name| name.starts_with(RESERVED_PREFIX)) {
        let cause = "the file was an fcoll checkpoint, but has lost the checksum at the start of its header";
        return Err(Error::new(ErrorKind::Damaged, cause));
    }
    tensors.sort_by_key(|tensor| (tensor.offsets.start, tensor.offsets.end));
    // Their values are plain text, where ours are JSON.
    let metadata = metadata.into_iter().map(|(key, text)| (key, serde_json::Value::String(text).to_string()));
    Header::without_checksums(metadata.collect(), tensors, header.len() as u64).map_err(header::malformed)
}
