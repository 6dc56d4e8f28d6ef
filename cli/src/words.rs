//! Numbers and users' text, as the reports show them.

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

/// A count with its noun, such as `1 rank` or `1,000 ranks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Replaces the characters that XML forbids, and that would end a comment line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// Keeps names and values from a file from acting on the terminal, and shows what they hold instead.
pub fn escaped(text: impl ToString) -> String {
    let escape = |char: char| if char.is_control() { char.escape_debug().to_string() } else { char.to_string() };
    text.to_string().chars().map(escape).collect()
}

/// A bar on the standard error, if that is a terminal.
pub fn byte_progress(total_bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} at {binary_bytes_per_sec}, {eta} left");
    ProgressBar::new(total_bytes).with_style(style.expect("the template is valid"))
}
