//! The values of attributes.

use super::names::Flavour;
use crate::formats::netcdf4::disk::{
    AttributeData, Class, Dataspace, MAX_ATTRIBUTE_BYTES, StoredAttribute, StoredType, unsupported,
};
use crate::schema::{Attribute, Numbers};
use crate::{ByteOrder, ElementType, Primitive, Result};

/// What each string of a list takes of its attribute's message.
const LISTED_STRING_BYTES: usize = 16;

/// The type that stands for `element` in a file.
pub fn stored_type(element: &ElementType, flavour: Flavour) -> Result<StoredType> {
    use Primitive::{BF16, Bool, F16, I8};
    match (flavour, element) {
        (Flavour::Netcdf, ElementType::Number(Bool)) => StoredType::number(&ElementType::Number(I8)),
        (Flavour::Netcdf, ElementType::Number(F16 | BF16) | ElementType::Complex(F16 | BF16)) => {
            Err(unsupported(format!("netCDF has no type for {element}; HDF5 has, or declare it as f32")))
        }
        _ => StoredType::number(element),
    }
}

pub fn store(name: &str, value: &Attribute, flavour: Flavour) -> Result<StoredAttribute> {
    let too_large = || unsupported(format!("its values take more than {MAX_ATTRIBUTE_BYTES} bytes"));
    let strings = |space, texts: &[String]| {
        let data = AttributeData::Strings(texts.iter().map(|text| text.clone().into_bytes()).collect());
        StoredAttribute { name: name.into(), datatype: StoredType::text(), space, data }
    };
    match value {
        Attribute::Text(text) | Attribute::Json(text) => Ok(match flavour {
            Flavour::Netcdf if text.len() <= MAX_ATTRIBUTE_BYTES => characters(name, text),
            _ => strings(Dataspace::default(), std::slice::from_ref(text)),
        }),
        Attribute::Texts(texts) if texts.len() * LISTED_STRING_BYTES > MAX_ATTRIBUTE_BYTES => Err(too_large()),
        Attribute::Texts(texts) => Ok(strings(list_space(texts.len()), texts)),
        Attribute::Numbers(numbers) if numbers.bytes.len() > MAX_ATTRIBUTE_BYTES => Err(too_large()),
        Attribute::Numbers(numbers) => {
            let is_scalar = flavour == Flavour::Hdf5 && numbers.count() == 1;
            Ok(StoredAttribute {
                name: name.into(),
                datatype: stored_type(&numbers.element, flavour)?,
                space: if is_scalar { Dataspace::default() } else { list_space(numbers.count()) },
                data: AttributeData::Inline(numbers.to_bytes(&numbers.element, ByteOrder::Little)?),
            })
        }
    }
}

/// Text as netCDF's `char` type has it.
pub fn characters(name: &str, text: &str) -> StoredAttribute {
    let datatype = StoredType::fixed_text(text.len().max(1), text.is_ascii());
    let space = if text.is_empty() { Dataspace::null() } else { Dataspace::default() };
    StoredAttribute { name: name.into(), datatype, space, data: AttributeData::Inline(text.into()) }
}

fn list_space(count: usize) -> Dataspace {
    if count == 0 { Dataspace::null() } else { Dataspace::fixed(&[count as u64]) }
}

/// An attribute of several axes becomes one list.
pub fn value(attribute: &StoredAttribute, flavour: Flavour) -> Result<Attribute> {
    let StoredAttribute { datatype, space, data, .. } = attribute;
    let texts: Vec<String> = match (&datatype.class, data) {
        (Class::Number(element, byte_order), AttributeData::Inline(bytes)) => {
            return Ok(Attribute::Numbers(numbers(element, *byte_order, bytes)));
        }
        (Class::FixedText { .. }, _) if space.is_null => return Ok(Attribute::Text(String::new())),
        (&Class::FixedText { is_space_padded }, AttributeData::Inline(bytes)) => {
            let is_padding = |character: char| character == '\0' || character == ' ' && is_space_padded;
            let text = |padded: &[u8]| String::from_utf8_lossy(padded).trim_end_matches(is_padding).into();
            bytes.chunks(datatype.size_bytes as usize).map(text).collect()
        }
        (_, AttributeData::Strings(strings)) => strings.iter().map(|it| String::from_utf8_lossy(it).into()).collect(),
        (class, _) => return Err(unsupported(format!("its values are {class}"))),
    };
    // netCDF has only lists of strings, and its readers take a list of one for that string.
    Ok(match <[String; 1]>::try_from(texts) {
        Ok([text]) if space.shape.is_empty() || flavour == Flavour::Netcdf => Attribute::Text(text),
        Ok(one) => Attribute::Texts(one.into()),
        Err(texts) => Attribute::Texts(texts),
    })
}

/// Whole elements as a file has them.
pub fn numbers(element: &ElementType, byte_order: ByteOrder, bytes: &[u8]) -> Numbers {
    let mut bytes = bytes.to_vec();
    if byte_order != ByteOrder::NATIVE {
        bytes.chunks_mut(element.widest_number_bytes() as usize).for_each(<[u8]>::reverse);
    }
    if *element == ElementType::Number(Primitive::Bool) {
        bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
    }
    Numbers { element: element.clone(), bytes }
}
