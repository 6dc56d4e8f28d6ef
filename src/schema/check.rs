//! What every format demands of a schema. A format adds its own rules, such as the types that it has.

use std::collections::HashSet;

use super::attribute::{Attribute, Attributes};
use super::model::{Compression, Schema, Variable};
use crate::chunks::ChunkGrid;
use crate::{Error, Result};

/// NumPy 1 cannot open an array with more.
pub(crate) const MAX_AXES: usize = 32;
/// The longest name of a file, and of anything in netCDF.
const MAX_NAME_BYTES: usize = 255;

impl Schema {
    /// Reports the builder's first mistake, or whatever else would keep a dataset from being created.
    pub fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)?;
        check_attributes(&self.attributes)?;

        let mut names = HashSet::new();
        for dimension in &self.dimensions {
            let checked = check_new_name(&dimension.name, &mut names);
            checked.map_err(|error| error.context(format_args!("dimension {:?}", dimension.name)))?;
        }
        let mut unlimited = self.dimensions.iter().filter(|dimension| dimension.length.is_none());
        if let (Some(first), Some(second)) = (unlimited.next(), unlimited.next()) {
            let cause = format!("only one dimension can be unlimited, not {:?} and {:?}", first.name, second.name);
            return Err(Error::invalid(cause));
        }

        let mut names = HashSet::new();
        for group in &self.groups {
            let checked = check_new_name(&group.name, &mut names).and_then(|()| check_attributes(&group.attributes));
            checked.map_err(|error| error.context(format_args!("group {:?}", group.name)))?;
        }
        for variable in &self.variables {
            let checked = check_new_name(&variable.name, &mut names).and_then(|()| variable.check());
            checked.map_err(|error| error.context(format_args!("variable {:?}", variable.name)))?;
        }
        Ok(())
    }
}

impl Variable {
    fn check(&self) -> Result<()> {
        check_attributes(&self.attributes)?;
        if self.lengths.len() > MAX_AXES {
            return Err(Error::invalid(format!("it has {} dimensions; the limit is {MAX_AXES}", self.lengths.len())));
        }
        if self.lengths.iter().skip(1).any(Option::is_none) {
            return Err(Error::invalid("the unlimited dimension must be its first"));
        }
        let is_level_known = match self.compression {
            Compression::None | Compression::Default => true,
            Compression::Zstd(level) => (1..=22).contains(&level),
            Compression::Deflate(level) | Compression::Blosc(level) => (1..=9).contains(&level),
        };
        if !is_level_known {
            return Err(Error::invalid(format!("there is no such level of compression as {:?}", self.compression)));
        }
        let grid = ChunkGrid::new(&self.shape(1), &self.chunk_shape(), self.element.size_bytes())?;
        match &self.shards {
            Some(_) if self.chunks.is_none() => Err(Error::invalid("its shards are set, so its chunks must be too")),
            Some(shard_shape) => grid.sharded(shard_shape).map(drop),
            None => Ok(()),
        }
    }
}

fn check_new_name<'a>(name: &'a str, taken: &mut HashSet<&'a str>) -> Result<()> {
    for part in name.split('/') {
        check_name(part)?;
        if part.bytes().all(|byte| byte == b'.') {
            return Err(Error::invalid("a name cannot be only dots"));
        }
    }
    if taken.insert(name) { Ok(()) } else { Err(Error::invalid("the name is taken")) }
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format!("a name must have from 1 to {MAX_NAME_BYTES} bytes")));
    }
    if name.chars().any(char::is_control) {
        return Err(Error::invalid("a name cannot hold a control character"));
    }
    Ok(())
}

fn check_attributes(attributes: &Attributes) -> Result<()> {
    for (name, value) in attributes.iter() {
        let checked = check_name(name).and_then(|()| match value {
            Attribute::Json(text) => match serde_json::from_str::<serde::de::IgnoredAny>(text) {
                Ok(_) => Ok(()),
                Err(error) => Err(Error::invalid(format!("it is not JSON: {error}"))),
            },
            _ => Ok(()),
        });
        checked.map_err(|error| error.context(format_args!("attribute {name:?}")))?;
    }
    Ok(())
}
