//! What one rank contributes to a checkpoint.

use std::collections::BTreeMap;
use std::slice;

use serde::{Deserialize, Serialize};

use super::header::check_name;
use super::metadata;
use super::part::{Part, Stored};
use crate::{Conversion, Element, Error, Result, Source};

/// The arrays and metadata to save, borrowed from the simulation.
///
/// Every rank names the same arrays with the same types and shapes, in any order. A mistake is kept until the save,
/// which then fails on every rank.
#[derive(Default)]
#[must_use = "a state does nothing until a series saves it"]
pub struct State<'a> {
    pub(super) arrays: Vec<Saved<'a>>,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) error: Option<Error>,
}

pub(super) struct Saved<'a> {
    pub name: String,
    pub stored: Stored,
    pub role: Role,
    pub source: Source<'a>,
}

/// How an array is spread over the ranks, which must all say the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Distributed {
        fill: Option<Vec<u8>>,
    },
    /// Its form has length 0 until the ranks have added up theirs.
    PerRank,
    Replicated {
        checksum: u32,
    },
}

impl<'a> State<'a> {
    /// A state with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// A distributed array, of which `data` is this rank's `part`. The parts must cover it; where they overlap, the
    /// highest rank wins.
    pub fn array<T: Element>(self, name: impl Into<String>, part: &Part, data: &'a [T]) -> Self {
        self.add(name.into(), || Ok((part.source(data)?, Role::Distributed { fill: None })))
    }

    /// Like [`array`](Self::array), but elements that no rank holds are stored as `fill`.
    pub fn array_with_fill<T: Element>(self, name: impl Into<String>, part: &Part, data: &'a [T], fill: T) -> Self {
        self.add(name.into(), || {
            let source = little_endian(slice::from_ref(&fill).into());
            let mut pattern = vec![0; source.check()? as usize];
            source.pack(0..pattern.len() as u64, &mut pattern);
            Ok((part.source(data)?, Role::Distributed { fill: Some(pattern) }))
        })
    }

    /// An array of which each rank has any number of elements, such as particles. It is stored in rank order.
    pub fn per_rank<T: Element>(self, name: impl Into<String>, data: &'a [T]) -> Self {
        self.add(name.into(), || Ok(((Stored::whole::<T>(&[0])?, data.into()), Role::PerRank)))
    }

    /// An array that every rank holds whole. It is stored once; copies that differ are an error.
    pub fn replicated<T: Element>(self, name: impl Into<String>, data: &'a [T]) -> Self {
        self.add_replicated(name.into(), &[data.len() as u64], data)
    }

    /// One value that is the same on every rank, stored bit for bit as an array of no dimensions.
    pub fn value<T: Element>(self, name: impl Into<String>, value: &'a T) -> Self {
        self.add_replicated(name.into(), &[], slice::from_ref(value))
    }

    /// Anything that serde can write as JSON, such as the run's parameters. Rank 0's is stored.
    pub fn metadata(mut self, key: impl Into<String>, value: &(impl Serialize + ?Sized)) -> Self {
        let key = key.into();
        let json = check_name(&key).and_then(|()| match self.metadata.contains_key(&key) {
            true => Err(Error::invalid("it is given twice")),
            false => metadata::to_json(value).map_err(|error| Error::invalid(error.to_string())),
        });
        match json {
            Ok(json) => _ = self.metadata.insert(key, json),
            Err(error) => _ = self.error.get_or_insert(error.context(format_args!("metadata {key:?}"))),
        }
        self
    }

    fn add_replicated<T: Element>(self, name: String, shape: &[u64], data: &'a [T]) -> Self {
        self.add(name, || {
            let checksum = super::checksums::of_source(&data.into())?;
            Ok(((Stored::whole::<T>(shape)?, data.into()), Role::Replicated { checksum }))
        })
    }

    fn add(mut self, name: String, describe: impl FnOnce() -> Result<((Stored, Source<'a>), Role)>) -> Self {
        let checked = check_name(&name).and_then(|()| describe()).and_then(|((stored, source), role)| {
            source.check()?;
            Ok((stored, little_endian(source), role))
        });
        match checked {
            Ok((stored, source, role)) => self.arrays.push(Saved { name, stored, role, source }),
            Err(error) => _ = self.error.get_or_insert(error.context(format_args!("array {name:?}"))),
        }
        self
    }
}

fn little_endian(source: Source<'_>) -> Source<'_> {
    if cfg!(target_endian = "big") { source.converted(Conversion::LittleEndian) } else { source }
}
