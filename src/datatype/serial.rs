//! Serde for datatypes. The form is flat, so neither deep nesting nor shared parts reach the serialiser.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::definition::Markers;
use super::shape::{Placed, Shape};
use super::wire::malformed;
use super::{Datatype, Primitive, Primitives};
use crate::Result;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename = "Datatype", deny_unknown_fields)]
struct Stored {
    first_byte: i64,
    #[serde(with = "serde_bytes")]
    dataloop: Vec<u8>,
    markers: Option<Markers>,
    primitives: Item,
    /// Each refers only to those before it.
    patterns: Vec<Vec<(u64, Item)>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Item {
    Uniform(Primitive),
    Pattern(usize),
}

impl Serialize for Datatype {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored::of(self).serialize(serializer)
    }
}

/// Datatypes are equal if they compiled to the same loops, primitives and bounds, as clones and types that were built
/// by the same calls do. Different calls can name the same bytes and yet be unequal.
impl PartialEq for Datatype {
    fn eq(&self, other: &Self) -> bool {
        let outline = |it: &Self| (it.size(), it.bytes.offset, it.markers());
        let shares_parts = self.bytes.shape.id() == other.bytes.shape.id() && self.primitives().is(other.primitives());
        outline(self) == outline(other) && (shares_parts || Stored::of(self) == Stored::of(other))
    }
}

impl Eq for Datatype {}

impl<'de> Deserialize<'de> for Datatype {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::deserialize(deserializer)?.validate().map_err(serde::de::Error::custom)
    }
}

fn tabulate(primitives: &Primitives, table: &mut Vec<Vec<(u64, Item)>>, seen: &mut BTreeMap<usize, Item>) -> Item {
    let pattern = match primitives {
        Primitives::Uniform(primitive) => return Item::Uniform(*primitive),
        Primitives::Mixed(pattern) => pattern,
    };
    let address = Arc::as_ptr(pattern).addr();
    if !seen.contains_key(&address) {
        let runs = pattern.runs().iter().map(|(count, item)| (*count, tabulate(item, table, seen))).collect();
        seen.insert(address, Item::Pattern(table.len()));
        table.push(runs);
    }
    seen[&address]
}

impl Stored {
    fn of(datatype: &Datatype) -> Self {
        let (mut dataloop, mut patterns) = (Vec::new(), Vec::new());
        datatype.bytes.shape.encode(&mut dataloop);
        let primitives = tabulate(datatype.primitives(), &mut patterns, &mut BTreeMap::new());
        Self { first_byte: datatype.bytes.offset, dataloop, markers: datatype.markers(), primitives, patterns }
    }

    fn validate(self) -> Result<Datatype> {
        let mut patterns = Vec::new();
        for runs in self.patterns {
            let runs: Result<Vec<_>> =
                runs.iter().map(|(count, item)| Ok((*count, item.look_up(&patterns)?))).collect();
            let pattern = Primitives::concatenate(runs?)?;
            Datatype::check_nesting(pattern.depth())?;
            patterns.push(pattern);
        }
        let (shape, primitives) = (Shape::decode(&self.dataloop)?, self.primitives.look_up(&patterns)?);
        if !shape.size().is_multiple_of(primitives.period_bytes()) {
            return Err(malformed("its primitives do not add up to its size"));
        }
        Datatype::assemble(Placed { offset: self.first_byte, shape }, primitives, self.markers)
    }
}

impl Item {
    fn look_up(self, patterns: &[Primitives]) -> Result<Primitives> {
        match self {
            Self::Uniform(primitive) => Ok(Primitives::Uniform(primitive)),
            Self::Pattern(number) => {
                patterns.get(number).cloned().ok_or_else(|| malformed("it refers to a pattern that it does not hold"))
            }
        }
    }
}
