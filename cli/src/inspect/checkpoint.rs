//! A checkpoint's header, as text and as JSON.

use std::io::{self, Write};

use anyhow::Result;
use fcoll::ElementType;
use fcoll::checkpoint::{ArrayInfo, Checkpoint};
use indicatif::HumanBytes;
use serde_json::{Map, Value, json};

use crate::words::{escaped, name_columns};

fn size_bytes(array: &ArrayInfo) -> u64 {
    array.bytes().end - array.bytes().start
}

pub fn describe(out: &mut impl Write, checkpoint: &Checkpoint) -> io::Result<()> {
    let (path, size) = (escaped(checkpoint.path().display()), HumanBytes(checkpoint.size_bytes()));
    if checkpoint.has_checksums() {
        writeln!(out, "{path}: step {}, {size}, format version {}", checkpoint.step(), checkpoint.format_version())?;
    } else {
        writeln!(out, "{path}: {size}, plain safetensors without a step or checksums")?;
    }
    let names = checkpoint.arrays().map(ArrayInfo::name).chain(checkpoint.metadata_json().map(|(key, _)| key));
    let width = name_columns(names);
    for array in checkpoint.arrays() {
        write!(out, "  array     {:width$}  {array}, {}", escaped(array.name()), HumanBytes(size_bytes(array)))?;
        if let Ok(element @ (ElementType::Record(_) | ElementType::Complex(_))) = array.element_type() {
            write!(out, ", elements {}", escaped(element))?;
        }
        match checkpoint.saved_ranks(array.name()) {
            Some(ranks) if array.is_rank_local() => writeln!(out, ", local to each of {ranks} ranks")?,
            Some(ranks) => writeln!(out, ", per rank from {ranks}")?,
            None => writeln!(out)?,
        }
    }
    for (key, json) in checkpoint.metadata_json() {
        writeln!(out, "  metadata  {:width$}  {}", escaped(key), escaped(json))?;
    }
    Ok(())
}

pub fn to_json(checkpoint: &Checkpoint) -> Result<Value> {
    let array = |array: &ArrayInfo| {
        json!({
            "name": array.name(),
            "dtype": array.dtype(),
            "shape": array.shape(),
            "record": array.record(),
            "element_type": array.element_type().ok().map(|element| element.to_string()),
            "rank_local": array.is_rank_local(),
            "saved_ranks": checkpoint.saved_ranks(array.name()),
            "offset_bytes": array.bytes().start,
            "size_bytes": size_bytes(array),
        })
    };
    let metadata = checkpoint.metadata_json().map(|(key, _)| Ok((key.to_owned(), checkpoint.metadata(key)?)));
    Ok(json!({
        "path": checkpoint.path().to_string_lossy(),
        "step": checkpoint.step(),
        "format_version": checkpoint.format_version(),
        "has_checksums": checkpoint.has_checksums(),
        "size_bytes": checkpoint.size_bytes(),
        "arrays": checkpoint.arrays().map(array).collect::<Vec<_>>(),
        "metadata": metadata.collect::<Result<Map<String, Value>>>()?,
    }))
}
