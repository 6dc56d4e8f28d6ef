//! The JSON inside a header. The `safetensors` crate's own parser buffers every token and lets a later duplicate win;
//! this one stops at the first entry past a limit, so that memory stays within a few times the header's size.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::dtype::Dtype;
use super::form::{Form, MAX_DIMENSIONS};

/// The most arrays, and the most metadata keys, that a user may save.
pub(super) const MAX_ENTRIES: usize = 100_000;
pub(super) const METADATA_KEY: &str = "__metadata__";

/// The user's keys and the format's own.
pub(super) const MAX_KEYS: usize = 2 * MAX_ENTRIES + 16;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tensor<S> {
    dtype: Dtype,
    shape: S,
    data_offsets: (u64, u64),
}

/// Appends `,"key":value`.
pub(super) fn append_entry(json: &mut Vec<u8>, key: &str, value: impl Serialize) {
    json.push(b',');
    serde_json::to_writer(&mut *json, key).expect("a string serialises into a vector");
    json.push(b':');
    serde_json::to_writer(json, &value).expect("strings and integers serialise into a vector");
}

pub(super) fn append_tensor(json: &mut Vec<u8>, name: &str, form: &Form, offsets: Range<u64>) {
    append_entry(
        json,
        name,
        Tensor { dtype: form.dtype, shape: &form.shape, data_offsets: (offsets.start, offsets.end) },
    );
}

pub(super) struct Listed {
    pub name: String,
    pub form: Form,
    /// Counted from the start of the data.
    pub offsets: Range<u64>,
}

pub(super) struct Contents {
    pub metadata: BTreeMap<String, String>,
    /// In the order of their entries.
    pub tensors: Vec<Listed>,
}

pub(super) fn parse(json: &[u8]) -> Result<Contents, String> {
    serde_json::from_slice(json).map_err(|error| error.to_string())
}

struct Strings(BTreeMap<String, String>);
struct Shape(Vec<u64>);

/// The visitor that builds a `T` within its limit.
struct Bounded<T>(PhantomData<T>);

impl<'de> Deserialize<'de> for Contents {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Bounded::<Self>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Bounded<Contents> {
    type Value = Contents;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("metadata and tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Contents, A::Error> {
        let mut metadata: Option<Option<Strings>> = None;
        let mut tensors = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA_KEY {
                if metadata.replace(map.next_value()?).is_some() {
                    return Err(A::Error::duplicate_field(METADATA_KEY));
                }
                continue;
            }
            if tensors.len() > MAX_ENTRIES {
                return Err(A::Error::custom(format!("more than {MAX_ENTRIES} arrays")));
            }
            let Tensor { dtype, shape: Shape(shape), data_offsets: (start, end) } = map.next_value()?;
            tensors.push(Listed { name, form: Form::plain(dtype, shape), offsets: start..end });
        }
        Ok(Contents { metadata: metadata.flatten().map(|Strings(strings)| strings).unwrap_or_default(), tensors })
    }
}

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Bounded::<Self>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Bounded<Strings> {
    type Value = Strings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Strings, A::Error> {
        let mut strings = BTreeMap::new();
        while let Some((key, value)) = map.next_entry()? {
            if strings.len() == MAX_KEYS {
                return Err(A::Error::custom(format!("more than {MAX_KEYS} metadata keys")));
            }
            if strings.insert(key, value).is_some() {
                return Err(A::Error::custom("a repeated metadata key"));
            }
        }
        Ok(Strings(strings))
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Bounded::<Self>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Bounded<Shape> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shape")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut lengths: A) -> Result<Shape, A::Error> {
        let mut shape = Vec::new();
        while let Some(len) = lengths.next_element()? {
            if shape.len() == MAX_DIMENSIONS {
                return Err(A::Error::custom(format!("more than {MAX_DIMENSIONS} dimensions")));
            }
            shape.push(len);
        }
        Ok(Shape(shape))
    }
}
