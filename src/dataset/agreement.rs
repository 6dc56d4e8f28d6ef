//! Comparing schemas: those of the ranks with each other, and a resumed run's with its file's.

use std::collections::HashMap;

use serde::Serialize;

use crate::comm::Listing;
use crate::schema::{Schema, Variable, split_name};
use crate::{ElementType, Error, Primitive, Result};

/// What the ranks compare of a schema. It is short however long the attributes are.
pub(super) fn schema_listing(schema: &Schema) -> Listing {
    let mut listing = Listing::new();
    for variable in &schema.variables {
        let description = format!("{}, with settings {}", signature(variable), fingerprint(variable));
        listing.push((format!("variable {:?}", variable.name), description));
    }
    let order: Vec<&str> = schema.variables.iter().map(Variable::name).collect();
    listing.push(("the order of the variables".into(), fingerprint(&order)));
    listing.push(("the dimensions".into(), fingerprint(&schema.dimensions)));
    listing.push(("the groups or attributes".into(), fingerprint(&(&schema.groups, &schema.attributes))));
    listing
}

/// Refuses a file that lacks a variable of `wanted`, or has it with another type or other dimensions.
pub(super) fn check_holds(existing: &Schema, wanted: &Schema) -> Result<()> {
    let by_name: HashMap<&str, &Variable> = existing.variables.iter().map(|it| (it.name(), it)).collect();
    for variable in &wanted.variables {
        let name = &variable.name;
        let Some(found) = by_name.get(name.as_str()) else {
            return Err(Error::invalid(format!("the dataset exists, and has no variable {name:?}")));
        };
        // netCDF has no booleans, so a file may have them as bytes.
        let is_byte_of_bool = variable.element == ElementType::of::<bool>() && found.element.size_bytes() == 1;
        // Nor has it floats of 16 bits, which it holds as `f32`.
        let is_half = matches!(variable.element, ElementType::Number(Primitive::F16 | Primitive::BF16));
        let is_widened_half = is_half && found.element == ElementType::of::<f32>();
        let has_type = found.element == variable.element || is_byte_of_bool || is_widened_half;
        if !has_type || found.is_text != variable.is_text || axes(found) != axes(variable) {
            let (found, wanted) = (signature(found), signature(variable));
            return Err(Error::invalid(format!("the dataset exists, and its {name:?} is {found}, not {wanted}")));
        }
    }
    Ok(())
}

/// Such as `f32 (time, y = 4, x = 8)`.
fn signature(variable: &Variable) -> String {
    let element = if variable.is_text { "char".into() } else { variable.element.to_string() };
    format!("{element} ({})", axes(variable).join(", "))
}

fn axes(variable: &Variable) -> Vec<String> {
    let axis = |(name, length): (&String, &Option<u64>)| match length {
        Some(length) => format!("{} = {length}", split_name(name).1),
        None => split_name(name).1.to_owned(),
    };
    variable.dimensions.iter().zip(&variable.lengths).map(axis).collect()
}

fn fingerprint(value: &impl Serialize) -> String {
    let bytes = postcard::to_stdvec(value).expect("strings and numbers serialise into a vector");
    format!("#{:08x}", crc_fast::crc32_iscsi(&bytes))
}
