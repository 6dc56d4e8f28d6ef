//! The cases of fixtures/layouts.toml.

use std::collections::BTreeMap;

use fcoll::{Datatype, File, IndexMap, ReadBatch, Result, WriteBatch};
use serde::Deserialize;

use crate::harness::{STRATEGIES, Scratch, hints};

/// A race shows only on some runs.
const REPEATS: usize = 10;

#[derive(Deserialize)]
struct Fixtures {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    #[serde(default)]
    hints: BTreeMap<String, String>,
    existing: Option<String>,
    expected: String,
    contested: Option<[usize; 2]>,
    ranks: Vec<Rank>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rank {
    #[serde(default)]
    offset: u64,
    blocks: Option<Vec<(i64, u64)>>,
    extent: Option<i64>,
    vector: Option<(u64, u64, i64)>,
    map: Option<Vec<i64>>,
    data: String,
    read: Option<String>,
}

impl Rank {
    fn file_type(&self) -> Result<Datatype> {
        let byte = Datatype::byte();
        let datatype = match (&self.blocks, self.vector) {
            (Some(blocks), _) => byte.hindexed_from(blocks.iter().map(|&(offset, len)| (len, offset)))?,
            (_, Some((count, len, stride))) => byte.vector(count, len, stride)?,
            _ => byte,
        };
        self.extent.map_or(Ok(datatype.clone()), |extent| datatype.resized(0, extent))
    }

    fn write_and_read(&self, file: &mut File) -> Result<String> {
        let mut read = vec![b'_'; self.data.len()];
        if let Some(indices) = &self.map {
            let map = IndexMap::new(indices.iter().map(|&index| u64::try_from(index).ok()))?;
            let (mut writes, mut reads) = (WriteBatch::new(), ReadBatch::new());
            writes.push_mapped(self.offset, &map, self.data.as_bytes());
            reads.push_mapped(self.offset, &map, &mut read);
            file.write_batch_all(writes)?;
            file.read_batch_all(reads)?;
        } else {
            file.set_view(self.offset, &self.file_type()?)?;
            assert_eq!(file.write_all(self.data.as_bytes())?.bytes, self.data.len() as u64);
            file.read_at_all(0, &mut read)?;
        }
        Ok(String::from_utf8_lossy(&read).into_owned())
    }
}

impl Case {
    fn check(&self, strategy: &str) {
        let hints = self.hints.iter().fold(hints(strategy), |hints, (key, value)| hints.set(key, value));
        let scratch = self.existing.as_ref().map_or_else(Scratch::new, |text| Scratch::holding(text.as_bytes()));
        let read = scratch.run(self.ranks.len(), &hints, |rank, file| self.ranks[rank].write_and_read(file));
        let mut text = scratch.text();
        if let Some([start, end]) = self.contested.filter(|_| strategy == "individual") {
            assert!(text[start..end].chars().all(|letter| self.ranks.iter().any(|rank| rank.data.contains(letter))));
            text.replace_range(start..end, &self.expected[start..end]);
        } else {
            let expected: Vec<_> = self.ranks.iter().map(|rank| rank.read.as_deref().unwrap_or(&rank.data)).collect();
            assert_eq!(read, expected, "{}, with {strategy}", self.name);
        }
        assert_eq!(text, self.expected, "{}, with {strategy}", self.name);
    }
}

#[test]
fn every_case_leaves_its_bytes() {
    let fixtures: Fixtures = toml::from_str(include_str!("../../fixtures/layouts.toml")).unwrap();
    for case in &fixtures.case {
        STRATEGIES.repeat(REPEATS).into_iter().for_each(|strategy| case.check(strategy));
    }
}
