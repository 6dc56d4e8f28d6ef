//! Sizes as people in this field type them: every unit is a power of 1024.

use crate::{Error, Result};

const UNITS: [&str; 7] = ["", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const MAX_DECIMALS: usize = 18;

/// Reads a size in bytes. `4M`, `4m`, `4MB`, `4MiB`, `4 MiB` and `4194304` are all the same.
///
/// A fraction needs a unit, and is rounded down to whole bytes.
///
/// ```
/// assert_eq!(fcoll::parse_size("4 MiB")?, 4_194_304);
/// assert_eq!(fcoll::parse_size("1.5k")?, 1536);
/// # Ok::<(), fcoll::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    let malformed = || Error::invalid(format!("`{text}` is not a size; write it like 4096, 256K, 4M or 1.5GiB"));
    let too_large = || Error::invalid(format!("`{text}` is too large a size"));

    let typed = text.trim().replace('_', "");
    let unit_start = typed.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(typed.len());
    let (number, unit) = typed.split_at(unit_start);
    let power = power_of(unit.trim_start()).ok_or_else(malformed)?;
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let has_digits = !whole.is_empty() || !decimals.is_empty();
    if !has_digits || decimals.contains('.') || decimals.len() > MAX_DECIMALS || (power == 0 && whole != number) {
        return Err(malformed());
    }
    let scaled: u128 = format!("{whole}{decimals}").parse().map_err(|_| too_large())?;
    let bytes = scaled.checked_mul(1 << (10 * power)).ok_or_else(too_large)? / 10_u128.pow(decimals.len() as u32);
    bytes.try_into().map_err(|_| too_large())
}

/// The power of 1024 that a unit stands for.
fn power_of(unit: &str) -> Option<usize> {
    let unit = unit.to_ascii_uppercase();
    if matches!(unit.as_str(), "" | "B" | "BYTE" | "BYTES") {
        return Some(0);
    }
    (1..UNITS.len()).find(|&power| matches!(unit.strip_prefix(&UNITS[power][..1]), Some("" | "I" | "B" | "IB")))
}

/// Writes a size exactly, in the largest unit that divides it, so that [`parse_size`] reads it back.
///
/// ```
/// assert_eq!(fcoll::format_size(4 << 20), "4MiB");
/// assert_eq!(fcoll::format_size(47_008), "47008");
/// ```
pub fn format_size(bytes: u64) -> String {
    let power = if bytes == 0 { 0 } else { bytes.trailing_zeros() as usize / 10 };
    format!("{}{}", bytes >> (10 * power), UNITS[power])
}
