//! The Python literals in which numpy describes an array: strings, integers, booleans, tuples, lists, one dictionary.

use std::fmt::{self, Write};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    String(String),
    Integer(i128),
    Boolean(bool),
    None,
    Tuple(Vec<Literal>),
    List(Vec<Literal>),
    /// Keys and values.
    Dictionary(Vec<(Literal, Literal)>),
}

impl Literal {
    /// Refuses brackets that are nested more than `max_depth` deep.
    pub fn parse(text: &str, max_depth: usize) -> Result<Self> {
        let mut parser = Parser { text, rest: text, depth: 0, max_depth };
        let literal = parser.value()?;
        if parser.rest.trim_start().is_empty() { Ok(literal) } else { Err(parser.unexpected()) }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn shape(lengths: &[u64]) -> Self {
        Self::Tuple(lengths.iter().map(|&len| Self::Integer(len.into())).collect())
    }

    pub fn to_shape(&self) -> Result<Vec<u64>> {
        let length = |len: &Self| match len {
            Self::Integer(len) => u64::try_from(*len).ok(),
            _ => None,
        };
        let lengths = match self {
            Self::Tuple(lengths) => lengths.iter().map(length).collect(),
            _ => None,
        };
        lengths.ok_or_else(|| malformed(format!("{} is not a shape", self.abridged())))
    }

    /// Its start, for a message.
    pub fn abridged(&self) -> String {
        format!("{:.200}", self.to_string())
    }
}

/// As Python's `ascii` writes it.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |items: &[Self]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::String(text) => write_string(f, text),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Boolean(true) => f.write_str("True"),
            Self::Boolean(false) => f.write_str("False"),
            Self::None => f.write_str("None"),
            Self::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Self::Tuple(items) => write!(f, "({})", join(items)),
            Self::List(items) => write!(f, "[{}]", join(items)),
            Self::Dictionary(entries) => {
                let entries: Vec<String> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}

fn write_string(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('\'')?;
    for char in text.chars() {
        match char {
            '\'' | '\\' => write!(f, "\\{char}")?,
            ' '..='~' => f.write_char(char)?,
            ..='\u{ff}' => write!(f, "\\x{:02x}", u32::from(char))?,
            '\u{100}'..='\u{ffff}' => write!(f, "\\u{:04x}", u32::from(char))?,
            _ => write!(f, "\\U{:08x}", u32::from(char))?,
        }
    }
    f.write_char('\'')
}

pub(super) fn malformed(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}

struct Parser<'t> {
    text: &'t str,
    rest: &'t str,
    depth: usize,
    max_depth: usize,
}

impl Parser<'_> {
    fn value(&mut self) -> Result<Literal> {
        if self.eat("[") {
            return self.items("]", Self::value).map(Literal::List);
        }
        if self.eat("(") {
            return self.parenthesised();
        }
        if self.eat("{") {
            if self.depth > 0 {
                return Err(malformed("the npy header has a nested dictionary"));
            }
            return self.items("}", Self::entry).map(Literal::Dictionary);
        }
        for (word, literal) in
            [("True", Literal::Boolean(true)), ("False", Literal::Boolean(false)), ("None", Literal::None)]
        {
            if self.eat(word) {
                return Ok(literal);
            }
        }
        // Python 2 marked some strings with `u`.
        self.eat("u");
        for quote in ["'", "\""] {
            if self.eat(quote) {
                return self.string(quote).map(Literal::String).ok_or_else(|| self.unexpected());
            }
        }
        self.integer().map(Literal::Integer).ok_or_else(|| self.unexpected())
    }

    /// Parentheses around one value make a tuple only if a comma follows it.
    fn parenthesised(&mut self) -> Result<Literal> {
        let mut has_comma = false;
        let mut items = self.items(")", |parser| {
            let item = parser.value()?;
            has_comma |= parser.rest.trim_start().starts_with(',');
            Ok(item)
        })?;
        Ok(if items.len() == 1 && !has_comma { items.remove(0) } else { Literal::Tuple(items) })
    }

    fn entry(&mut self) -> Result<(Literal, Literal)> {
        let key = self.value()?;
        if !self.eat(":") {
            return Err(self.unexpected());
        }
        Ok((key, self.value()?))
    }

    fn items<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.depth == self.max_depth {
            return Err(Error::new(ErrorKind::Unsupported, "the numpy type is too deeply nested"));
        }
        self.depth += 1;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(close) {
                return Err(self.unexpected());
            }
        }
        self.depth -= 1;
        Ok(items)
    }

    fn integer(&mut self) -> Option<i128> {
        let len = self.rest.find(|char: char| !char.is_ascii_digit() && char != '-').unwrap_or(self.rest.len());
        let (digits, rest) = self.rest.split_at(len);
        // Python 2 marked long integers with `L`.
        self.rest = rest.strip_prefix('L').unwrap_or(rest);
        digits.parse().ok()
    }

    fn string(&mut self, quote: &str) -> Option<String> {
        let mut text = String::new();
        loop {
            if let Some(rest) = self.rest.strip_prefix(quote) {
                self.rest = rest;
                return Some(text);
            }
            match self.next_char()? {
                '\\' => text.push(self.escaped()?),
                char => text.push(char),
            }
        }
    }

    /// The escapes that Python's `repr` writes.
    fn escaped(&mut self) -> Option<char> {
        let hex_digits = match self.next_char()? {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            char @ ('\\' | '\'' | '"') => return Some(char),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return None,
        };
        let (digits, rest) = self.rest.split_at_checked(hex_digits)?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let char = chars.next()?;
        self.rest = chars.as_str();
        Some(char)
    }

    /// Skips white space, and then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> Error {
        malformed(format!("this is not a Python literal that numpy writes: {:.200}", self.text))
    }
}
