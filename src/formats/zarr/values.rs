//! Element types, fill values and attributes in Zarr's JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::json::{self, Object, damaged, unsupported};
use crate::ElementType::{Complex, Number};
use crate::schema::{Attribute, Attributes, FILL_VALUE, Numbers, Variable};
use crate::{ByteOrder, ElementType, Error, Primitive, Result};

const DATA_TYPES: [(&str, ElementType); 15] = [
    ("bool", Number(Primitive::Bool)),
    ("int8", Number(Primitive::I8)),
    ("int16", Number(Primitive::I16)),
    ("int32", Number(Primitive::I32)),
    ("int64", Number(Primitive::I64)),
    ("uint8", Number(Primitive::U8)),
    ("uint16", Number(Primitive::U16)),
    ("uint32", Number(Primitive::U32)),
    ("uint64", Number(Primitive::U64)),
    ("float16", Number(Primitive::F16)),
    // A registered extension, which TensorStore has.
    ("bfloat16", Number(Primitive::BF16)),
    ("float32", Number(Primitive::F32)),
    ("float64", Number(Primitive::F64)),
    ("complex64", Complex(Primitive::F32)),
    ("complex128", Complex(Primitive::F64)),
];

/// The standard has no characters. This is zarr-python's type for NumPy's `S1`, of which xarray makes strings.
fn character_type() -> Value {
    json!({ "name": "null_terminated_bytes", "configuration": { "length_bytes": 1 } })
}

/// A variable's `data_type`, `fill_value` and `attributes`.
pub(super) fn variable_to_json(variable: &Variable) -> Result<[Value; 3]> {
    let mut attributes = attributes_to_json(&variable.attributes)?;
    if variable.is_text {
        // xarray cannot open a store in which characters have this attribute.
        attributes.remove(FILL_VALUE);
        return Ok([character_type(), BASE64.encode(&variable.fill.bytes).into(), attributes.into()]);
    }
    let element = &variable.element;
    let listed = DATA_TYPES.into_iter().find(|(_, listed)| listed == element);
    let (name, _) = listed.ok_or_else(|| unsupported(format!("Zarr has no type {element}")))?;
    Ok([name.into(), fill_to_json(&variable.fill)?, attributes.into()])
}

/// The reverse of [`variable_to_json`]. The variable has no dimensions yet.
pub(super) fn variable_from_json(name: &str, data_type: &Value, fill: &Value, attributes: &Object) -> Result<Variable> {
    let is_text = *data_type == character_type();
    let element = if is_text { Number(Primitive::U8) } else { element_type(data_type)? };
    let mut attributes = attributes_from_json(attributes, Some(&element));
    let fill = if is_text { character_from_json(fill)? } else { fill_from_json(fill, &element)? };
    if is_text && fill.bytes != [0] {
        attributes.set(FILL_VALUE.into(), Attribute::Numbers(fill.clone()));
    }
    Ok(Variable { is_text, fill, attributes, ..Variable::new(name.into(), element, &[]) })
}

fn character_from_json(fill: &Value) -> Result<Numbers> {
    match fill.as_str().and_then(|text| BASE64.decode(text).ok()).as_deref() {
        Some([]) => Ok(Numbers::of(&[0_u8])),
        Some(&[character]) => Ok(Numbers::of(&[character])),
        _ => Err(damaged(format!("its fill value {} is no character", json::print_value(fill)))),
    }
}

fn element_type(data_type: &Value) -> Result<ElementType> {
    let name = data_type.get("name").unwrap_or(data_type);
    let element = DATA_TYPES.into_iter().find(|(listed, _)| name == listed).map(|(_, element)| element);
    element.ok_or_else(|| {
        unsupported(format!("its type is {name}, and fcoll reads only numbers, booleans and characters"))
    })
}

/// The single numbers of an element: one, or a real and an imaginary part.
fn parts_of(numbers: &Numbers) -> Result<Vec<Numbers>> {
    let (Number(primitive) | Complex(primitive)) = numbers.element else {
        return Err(unsupported(format!("Zarr has no type {}", numbers.element)));
    };
    let part = |bytes: &[u8]| Numbers { element: Number(primitive), bytes: bytes.into() };
    Ok(numbers.bytes.chunks(primitive.size() as usize).map(part).collect())
}

fn is_float(element: &ElementType) -> bool {
    matches!(element, Number(Primitive::F16 | Primitive::BF16 | Primitive::F32 | Primitive::F64))
}

/// JSON has no numbers that are not finite, so those become the strings that Zarr has for them.
fn number_to_json(number: &Numbers) -> Result<Value> {
    Ok(match &number.element {
        Number(Primitive::Bool) => (number.bytes != [0]).into(),
        Number(Primitive::U64) => number.to_vec::<u64>()?[0].into(),
        element if !is_float(element) => number.to_vec::<i64>()?[0].into(),
        _ => match number.to_vec::<f64>()?[0] {
            f64::INFINITY => "Infinity".into(),
            f64::NEG_INFINITY => "-Infinity".into(),
            float if float.is_nan() => "NaN".into(),
            float => float.into(),
        },
    })
}

/// One value as it is, and any other number of them as a list.
fn one_or_list(values: Vec<Value>) -> Value {
    match <[Value; 1]>::try_from(values) {
        Ok([only]) => only,
        Err(values) => values.into(),
    }
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn fill_to_json(fill: &Numbers) -> Result<Value> {
    let to_json = |part: &Numbers| match number_to_json(part)? {
        // Any NaN but the usual one is given by its bits.
        nan if nan == "NaN" && *part != Numbers::default_fill(&part.element) => {
            let bytes = part.to_bytes(&part.element, ByteOrder::Big)?;
            Ok(bytes.iter().fold("0x".to_owned(), |hex, byte| hex + &format!("{byte:02x}")).into())
        }
        value => Ok(value),
    };
    Ok(one_or_list(parts_of(fill)?.iter().map(to_json).collect::<Result<_>>()?))
}

fn fill_from_json(value: &Value, element: &ElementType) -> Result<Numbers> {
    let from_text = |text: &str, part: &ElementType| match text {
        "NaN" => Some(Numbers::default_fill(part)),
        "Infinity" => Some(Numbers::of(&[f64::INFINITY])),
        "-Infinity" => Some(Numbers::of(&[f64::NEG_INFINITY])),
        _ => {
            let bits = u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()?;
            let mut bytes = bits.to_le_bytes()[..part.size_bytes() as usize].to_vec();
            if ByteOrder::NATIVE == ByteOrder::Big {
                bytes.reverse();
            }
            Some(Numbers { element: part.clone(), bytes })
        }
    };
    let malformed = || damaged(format!("its fill value {} is no {element}", json::print_value(value)));
    element_from_json(value, element, from_text).ok_or_else(malformed)
}

/// One element, of which a part may be a string that `from_text` understands.
fn element_from_json(
    value: &Value,
    element: &ElementType,
    from_text: impl Fn(&str, &ElementType) -> Option<Numbers>,
) -> Option<Numbers> {
    let (Number(primitive) | Complex(primitive)) = *element else { return None };
    let part_type = Number(primitive);
    let mut bytes = Vec::new();
    for part in as_list(value).iter().take(3) {
        let number = match numbers_from_json(std::slice::from_ref(part)) {
            Some(number) => number,
            None => from_text(part.as_str().filter(|_| is_float(&part_type))?, &part_type)?,
        };
        bytes.extend(number.converted(&part_type).ok()?.bytes);
    }
    (bytes.len() as u64 == element.size_bytes()).then(|| Numbers { element: element.clone(), bytes })
}

/// JSON does not say which type its numbers had, so they get the widest of their kind.
fn numbers_from_json(values: &[Value]) -> Option<Numbers> {
    fn all<T: crate::Element>(values: &[Value], get: impl Fn(&Value) -> Option<T>) -> Option<Numbers> {
        Some(Numbers::of(&values.iter().map(get).collect::<Option<Vec<T>>>()?))
    }
    all(values, Value::as_i64)
        .or_else(|| all(values, Value::as_u64))
        .or_else(|| all(values, |value| value.as_f64().or_else(|| json::bare_number(value))))
        .or_else(|| all(values, Value::as_bool))
}

pub(super) fn attributes_to_json(attributes: &Attributes) -> Result<Object> {
    let to_json = |name: &str, value: &Attribute| -> Result<Value> {
        Ok(match value {
            Attribute::Text(text) => text.as_str().into(),
            Attribute::Texts(texts) => texts.as_slice().into(),
            Attribute::Json(text) => serde_json::from_str(text).map_err(|error| Error::invalid(error.to_string()))?,
            Attribute::Numbers(numbers) => {
                let to_json = if name == FILL_VALUE { missing_value_to_json } else { number_to_json };
                one_or_list(parts_of(numbers)?.iter().map(to_json).collect::<Result<_>>()?)
            }
        })
    };
    let entry = |(name, value)| match to_json(name, value) {
        Ok(json) => Ok((name.to_owned(), json)),
        Err(error) => Err(error.context(format_args!("attribute {name:?}"))),
    };
    attributes.iter().map(entry).collect()
}

/// xarray wants a float that means "missing" as the Base64 of its eight bytes.
fn missing_value_to_json(number: &Numbers) -> Result<Value> {
    if !is_float(&number.element) {
        return number_to_json(number);
    }
    Ok(BASE64.encode(number.to_bytes(&Number(Primitive::F64), ByteOrder::Little)?).into())
}

/// `element` is the type of the array that has the attributes, if they are an array's.
pub(super) fn attributes_from_json(object: &Object, element: Option<&ElementType>) -> Attributes {
    let from_base64 = |text: &str, _: &ElementType| {
        let bytes = BASE64.decode(text).ok()?;
        Some(Numbers::of(&[f64::from_le_bytes(bytes.try_into().ok()?)]))
    };
    let from_json = |name: &str, value: &Value| {
        let typed = element.filter(|_| name == FILL_VALUE).and_then(|of| element_from_json(value, of, from_base64));
        let texts = || -> Option<Vec<String>> {
            value.as_array()?.iter().map(|item| Some(item.as_str()?.to_owned())).collect()
        };
        if let Some(numbers) = typed.or_else(|| numbers_from_json(as_list(value))) {
            Attribute::Numbers(numbers)
        } else if let Some(text) = value.as_str() {
            Attribute::Text(text.into())
        } else {
            texts().map_or_else(|| Attribute::Json(json::print_value(value)), Attribute::Texts)
        }
    };
    Attributes(object.iter().map(|(name, value)| (name.clone(), from_json(name, value))).collect())
}
