//! Numbers and users' text, as the reports show them.

use std::time::{Duration, UNIX_EPOCH};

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

pub fn seconds_of(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// A length of time to about three digits.
pub fn duration(seconds: f64) -> String {
    let (number, unit) = match seconds {
        0.0 | 1.0.. => (seconds, "s"),
        0.001.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "us"),
    };
    let decimals = match number {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{number:.decimals$} {unit}")
}

/// A moment in UTC, to the second.
pub fn date(unix_seconds: u64) -> String {
    /// The end of the year 9999, after which there is no date to print.
    const LAST_UNIX_SECONDS: u64 = 253_402_300_799;
    let moment = UNIX_EPOCH + Duration::from_secs(unix_seconds.min(LAST_UNIX_SECONDS));
    humantime::format_rfc3339_seconds(moment).to_string().replace('T', " ").replace('Z', " UTC")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Lengths as in `1x256x256`.
pub fn shape(lengths: &[u64]) -> String {
    Vec::from_iter(lengths.iter().map(u64::to_string)).join("x")
}

/// Breaks `text`, which starts in column `indent`, into lines that all start there and fit a terminal.
pub fn wrapped(text: &str, indent: usize) -> String {
    const COLUMNS: usize = 110;
    let (mut lines, mut column) = (String::new(), indent);
    for word in text.split_inclusive(' ') {
        let width = word.chars().count();
        if column > indent && column + width > COLUMNS {
            lines = format!("{}\n{:indent$}", lines.trim_end(), "");
            column = indent;
        }
        lines += word;
        column += width;
    }
    lines
}

/// The width of a column of names. One long name does not push the other lines' columns far aside.
pub fn name_columns<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    const MAX_COLUMNS: usize = 40;
    names.map(|name| escaped(name).chars().count()).max().unwrap_or(0).min(MAX_COLUMNS)
}
