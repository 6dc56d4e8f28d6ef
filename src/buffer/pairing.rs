//! Which number of an element in memory goes with which number of an element in a file.

use std::collections::HashMap;

use super::element_type::ElementType;
use crate::datatype::Primitive;
use crate::{Error, Result};

/// Numbers that are adjacent both in the file's element and in the memory's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    /// Where they start in the element in memory, not counting padding.
    pub native_start_bytes: u64,
    pub native: Primitive,
    pub stored: Primitive,
    pub count: u64,
}

impl Pairing {
    pub fn native_end_bytes(&self) -> u64 {
        self.native_start_bytes + self.count * self.native.size()
    }
}

/// Pairs all the numbers, in the order of the file. Fields go by name where both sides have names, at any depth, and
/// everything else by position.
pub(crate) fn pair(native: &ElementType, stored: &ElementType) -> Result<Vec<Pairing>> {
    let mut pairings = Vec::new();
    append(native, stored, 0, &mut pairings)?;
    Ok(pairings)
}

fn append(native: &ElementType, stored: &ElementType, start_bytes: u64, pairings: &mut Vec<Pairing>) -> Result<()> {
    let records = native.innermost().named_fields().zip(stored.innermost().named_fields());
    if let Some((native_fields, stored_fields)) = records {
        check_names(native_fields, stored_fields)?;
    }
    // This also keeps a file from causing more work than the element in memory is large.
    if native.numbers() != stored.numbers() {
        let stored = stored.to_string();
        return Err(Error::invalid(format!("the data's elements are {native}, but the file's are {stored:.200}")));
    }
    let Some((native_fields, stored_fields)) = records.filter(|_| native.numbers() > 0) else {
        append_by_position(native, stored, start_bytes, pairings);
        return Ok(());
    };

    let mut places = HashMap::new();
    let mut record_bytes = 0;
    for (name, field) in native_fields {
        places.insert(name, (field, record_bytes));
        record_bytes += field.size_bytes();
    }
    for record in 0..native.size_bytes() / record_bytes {
        for (name, stored_field) in stored_fields {
            let (native_field, offset_bytes) = places[name];
            let field_start_bytes = start_bytes + record * record_bytes + offset_bytes;
            append(native_field, stored_field, field_start_bytes, pairings)
                .map_err(|error| error.context(format_args!("field {name:?}")))?;
        }
    }
    Ok(())
}

fn check_names(native: &[(String, ElementType)], stored: &[(String, ElementType)]) -> Result<()> {
    fn sorted_names(fields: &[(String, ElementType)]) -> Vec<&String> {
        let mut names: Vec<&String> = fields.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        names
    }
    let native_names = sorted_names(native);
    let stored_names = sorted_names(stored);
    if native_names != stored_names {
        let stored_names = format!("{stored_names:?}");
        return Err(Error::invalid(format!(
            "the data has the fields {native_names:?}, but the file {stored_names:.300}"
        )));
    }
    match native_names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::invalid(format!("two fields are named {:?}", pair[0]))),
        None => Ok(()),
    }
}

/// Both sides hold equally many numbers.
fn append_by_position(native: &ElementType, stored: &ElementType, start_bytes: u64, pairings: &mut Vec<Pairing>) {
    let mut stored_runs = stored.number_runs();
    stored_runs.reverse();
    let mut native_start_bytes = start_bytes;
    for mut native_run in native.number_runs() {
        while native_run.count > 0 {
            let stored_run = stored_runs.last_mut().expect("the counts are equal");
            let count = native_run.count.min(stored_run.count);
            let pairing =
                Pairing { native_start_bytes, native: native_run.primitive, stored: stored_run.primitive, count };
            pairings.push(pairing);
            native_start_bytes = pairing.native_end_bytes();
            native_run.count -= count;
            stored_run.count -= count;
            if stored_run.count == 0 {
                stored_runs.pop();
            }
        }
    }
}
