//! Values as bytes.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

pub(super) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    append(Vec::new(), value)
}

pub(super) fn append<T: Serialize + ?Sized>(bytes: Vec<u8>, value: &T) -> Result<Vec<u8>> {
    postcard::to_extend(value, bytes).map_err(|error| Error::invalid(format!("cannot serialise a value: {error}")))
}

/// Decodes a value from the start of `bytes`, and returns the rest with it.
pub(super) fn take<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|error| wrong_type::<T>(&error.to_string()))
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    match take(bytes)? {
        (value, []) => Ok(value),
        _ => Err(wrong_type::<T>("bytes are left over")),
    }
}

fn wrong_type<T>(detail: &str) -> Error {
    let expected = std::any::type_name::<T>();
    Error::new(ErrorKind::Mismatch, format!("another rank sent a value that is not a {expected}: {detail}"))
}
