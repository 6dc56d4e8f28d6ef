//! ROMIO's file of hints. ROMIO passes over whatever it cannot use, so nothing here is an error.

use std::env;
use std::fs::File;
use std::io::Read;

const VARIABLE: &str = "ROMIO_HINTS";
/// The site's file counts unless the variable names one that can be opened.
const SITE_FILE: &str = "/etc/romio-hints";
/// Lines that end beyond this are not read.
const MOST_BYTES: usize = 1 << 20;

/// The keys and values of the file, in its order.
pub fn read() -> Vec<(String, String)> {
    let named = env::var_os(VARIABLE).and_then(|path| File::open(path).ok());
    let Some(file) = named.or_else(|| File::open(SITE_FILE).ok()) else { return Vec::new() };
    let mut bytes = Vec::new();
    if file.take(MOST_BYTES as u64).read_to_end(&mut bytes).is_err() {
        return Vec::new();
    }
    if bytes.len() == MOST_BYTES {
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
    }
    // Keys and values are ASCII, so the encoding of comments does not matter.
    let text = String::from_utf8_lossy(&bytes);
    text.trim_start_matches('\u{feff}').split(['\n', '\r']).filter_map(entry).collect()
}

/// A line counts if it is exactly two words, and no comment.
fn entry(line: &str) -> Option<(String, String)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [key, value] if !key.starts_with('#') => Some((key.to_ascii_lowercase(), value.to_owned())),
        _ => None,
    }
}
