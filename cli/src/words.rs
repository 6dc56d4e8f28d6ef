//! Numbers and users' text, as the reports show them.

use indicatif::HumanCount;

/// A count with its noun, such as `1 rank` or `1,000 ranks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Replaces the characters that XML forbids, and that would end a comment line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
