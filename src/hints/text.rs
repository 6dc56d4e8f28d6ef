//! The one reader of users' text files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::format_size;
use crate::{Error, Result};

/// Reads a UTF-8 text file of at most `limit_bytes`, without its byte-order mark. Errors name the file.
pub fn read_text(path: impl AsRef<Path>, limit_bytes: u64) -> Result<String> {
    let path = path.as_ref();
    let invalid = |cause| Error::invalid(cause).in_file(path);
    let too_large = || invalid(format!("the file is over the limit of {}", format_size(limit_bytes)));
    let unreadable = |source| Error::io("read", &source).in_file(path);

    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limit_bytes {
        return Err(too_large());
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    if file.take(limit_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit_bytes {
        return Err(too_large());
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let line =
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        invalid(format!("line {line} is not UTF-8 text; save the file as UTF-8"))
    })?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
