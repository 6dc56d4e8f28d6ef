//! Access patterns: the layouts of a program's collective calls, without their data.

mod call;
mod footprint;
mod run;
mod series;
mod store;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use call::MAX_CALLS;
pub use call::{Declared, RecordedAccess, RecordedCall};
pub use footprint::Footprint;
pub(crate) use series::{RankCalls, StoredAccess, StoredCall};
pub(crate) use store::Store;

use crate::{Error, Result, read_text};

const FORMAT_VERSION: u32 = 1;
const MAX_PATTERN_BYTES: u64 = 2 << 30;

/// What a program that ran with `FCOLL_RECORD=FILE` saved: the input of `fcoll bench`, `explain` and `tune`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    /// First, because it marks a file as one that recording may replace.
    fcoll_pattern: Version,
    #[serde(default)]
    run: run::Run,
    /// The opens that were left out because the pattern was full.
    #[serde(default)]
    pub omitted_opens: u64,
    /// The files, in the order in which they were closed. Opens that made the same calls count as one.
    pub files: Vec<RecordedFile>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u32")]
struct Version(u32);

/// The collective calls between the open and the close of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedFile {
    /// The path of the first such open.
    pub name: String,
    /// How many opens made exactly these calls.
    pub opens: u64,
    /// The calls of one open that came after the record was full.
    #[serde(default)]
    pub omitted_calls: u64,
    ranks: Ranks,
}

/// At least one rank, all with the same number of calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<RankCalls>")]
struct Ranks(Vec<RankCalls>);

impl Pattern {
    /// Reads and checks a pattern that holds at least one file. Errors name the file, line and key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let pattern = Self::parse(&read_text(path, MAX_PATTERN_BYTES)?).map_err(|error| error.in_file(path))?;
        if pattern.files.is_empty() {
            return Err(
                Error::invalid("the pattern is empty: the program made no collective read or write").in_file(path)
            );
        }
        Ok(pattern)
    }

    fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::empty());
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let pattern = serde_path_to_error::deserialize(&mut json).map_err(|error| error.to_string());
        let whole = pattern.and_then(|pattern| json.end().map(|()| pattern).map_err(|error| error.to_string()));
        whole.map_err(|cause| Error::invalid(format!("not a valid pattern: {cause}")))
    }

    fn empty() -> Self {
        Self { fcoll_pattern: Version(FORMAT_VERSION), run: run::Run::default(), omitted_opens: 0, files: Vec::new() }
    }

    /// The index of the file whose opens moved the most bytes together; the first of equals.
    pub fn heaviest(&self) -> usize {
        let weight = |&index: &usize| self.files[index].bytes().saturating_mul(self.files[index].opens);
        (0..self.files.len()).rev().max_by_key(weight).unwrap_or(0)
    }
}

impl RecordedFile {
    /// One open. All `ranks` have made the same number of calls.
    pub(crate) fn new(name: String, ranks: Vec<RankCalls>, omitted_calls: u64) -> Self {
        Self { name, opens: 1, omitted_calls, ranks: Ranks(ranks) }
    }

    /// The size of the communicator.
    pub fn ranks(&self) -> usize {
        self.ranks.0.len()
    }

    /// The number of calls, which is the same on all ranks and at least 1.
    pub fn calls(&self) -> u64 {
        self.ranks.0[0].calls()
    }

    /// The bytes that all ranks moved in one open.
    pub fn bytes(&self) -> u64 {
        self.ranks.0.iter().map(RankCalls::bytes).fold(0, u64::saturating_add)
    }

    /// What `rank` did in call number `index`.
    ///
    /// # Panics
    /// If there is no such rank or call.
    pub fn call(&self, rank: usize, index: u64) -> RecordedCall {
        self.ranks.0[rank].call(index)
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            FORMAT_VERSION => Ok(Self(version)),
            _ => Err(format!("this fcoll reads version {FORMAT_VERSION}, not {version}; record the program again")),
        }
    }
}

impl TryFrom<Vec<RankCalls>> for Ranks {
    type Error = String;

    fn try_from(ranks: Vec<RankCalls>) -> Result<Self, String> {
        let first = ranks.first().filter(|first| first.calls() > 0).ok_or("a file needs a rank and a call")?;
        match ranks.iter().position(|rank| rank.calls() != first.calls() || !rank.directions().eq(first.directions())) {
            Some(rank) => Err(format!("ranks 0 and {rank} differ in the number or direction of their calls")),
            None => Ok(Self(ranks)),
        }
    }
}
