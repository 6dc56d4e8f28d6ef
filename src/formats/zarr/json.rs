//! Zarr's JSON as Python writes it, which has bare `NaN` and `Infinity` among its numbers.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, ErrorKind, Result};

pub(super) type Object = Map<String, Value>;

const BARE_WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
/// While a document is in memory, a bare word is a string that starts with this. It is one of Unicode's
/// noncharacters, which are set aside for such use inside a program.
const BARE_MARK: char = '\u{FDD0}';

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    // Some editors begin a file with a byte order mark.
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    // Few documents have a bare word, and looking for them takes longer than parsing.
    let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&quote_bare_words(text)));
    parsed.map_err(|error| damaged(format!("it is no JSON object: {error}")))
}

pub(super) fn print(document: &Object) -> String {
    let text = serde_json::to_string_pretty(document).expect("a JSON value has only strings as keys");
    restore_bare_words(text) + "\n"
}

pub(super) fn print_value(value: &Value) -> String {
    restore_bare_words(value.to_string())
}

/// The number that `value` stands for, if it was a bare word.
pub(super) fn bare_number(value: &Value) -> Option<f64> {
    value.as_str()?.strip_prefix(BARE_MARK).filter(|word| BARE_WORDS.contains(word))?.parse().ok()
}

fn quote_bare_words(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    let (mut is_in_string, mut is_escaped) = (false, false);
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        if !is_in_string && let Some(word) = BARE_WORDS.iter().find(|word| rest.starts_with(**word)) {
            quoted += &format!("\"{BARE_MARK}{word}\"");
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        quoted.push(character);
        rest = &rest[character.len_utf8()..];
    }
    quoted
}

fn restore_bare_words(text: String) -> String {
    if !text.contains(BARE_MARK) {
        return text;
    }
    BARE_WORDS.iter().fold(text, |text, word| text.replace(&format!("\"{BARE_MARK}{word}\""), word))
}

pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}

pub(super) fn unsupported(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_words_are_numbers_and_come_back_bare() {
        let document: Object = parse(r#"{"a": [NaN, -Infinity], "b\\": "NaN \" Infinity"}"#).unwrap();
        assert!(bare_number(&document["a"][0]).unwrap().is_nan());
        assert_eq!(bare_number(&document["a"][1]), Some(f64::NEG_INFINITY));
        assert_eq!(document["b\\"], "NaN \" Infinity");
        assert_eq!(print_value(&document["a"]), "[NaN,-Infinity]");
        assert_eq!(parse::<Object>(&print(&document)).unwrap(), document);
    }
}
