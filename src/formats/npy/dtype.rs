//! numpy's type descriptions as datatypes.

use py_literal::Value;

use super::header::malformed;
use crate::formats::ByteOrder;
use crate::{Datatype, Error, ErrorKind, Primitive, Result};

/// The numbers of one element, and their byte order.
pub(super) fn element(descr: &Value) -> Result<(Datatype, ByteOrder)> {
    let mut byte_order = None;
    let element = datatype(descr, &mut byte_order)?;
    Ok((element, byte_order.unwrap_or(ByteOrder::NATIVE)))
}

/// A shape: a tuple of integers.
pub(super) fn lengths(shape: &Value) -> Result<Vec<u64>> {
    let length = |len: &Value| u64::try_from(len.as_integer()?).ok();
    let lengths = shape.as_tuple().and_then(|lens| lens.iter().map(length).collect());
    lengths.ok_or_else(|| malformed(format!("{shape} is not a shape")))
}

fn datatype(descr: &Value, byte_order: &mut Option<ByteOrder>) -> Result<Datatype> {
    match descr {
        Value::String(code) => plain(code, byte_order),
        Value::List(fields) => record(fields, byte_order),
        _ => Err(malformed(format!("{descr} is not a numpy type"))),
    }
}

fn record(fields: &[Value], byte_order: &mut Option<ByteOrder>) -> Result<Datatype> {
    let (mut members, mut end) = (Vec::new(), 0i64);
    for field in fields {
        let (name, descr, shape) = match field.as_tuple().map(Vec::as_slice) {
            Some([name, descr]) => (name, descr, Vec::new()),
            Some([name, descr, shape]) => (name, descr, lengths(shape)?),
            _ => return Err(malformed(format!("{field} is not a field of a numpy type"))),
        };
        let count = shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len));
        let member = datatype(descr, byte_order)?.contiguous(count)?;
        let start = end;
        end = end.checked_add(member.extent()).ok_or_else(|| malformed("the numpy type is larger than any file"))?;
        let is_padding = name.as_string().is_some_and(String::is_empty)
            && descr.as_string().is_some_and(|code| code.starts_with("|V"));
        if !is_padding {
            members.push((1, start, member));
        }
    }
    Datatype::structure(&members)?.resized(0, end)
}

/// A code such as `<f8`: byte order, kind, size.
fn plain(code: &str, byte_order: &mut Option<ByteOrder>) -> Result<Datatype> {
    use Primitive::*;
    let unknown = || malformed(format!("'{code}' is not a numpy type such as '<f8' or '>i4'"));
    let unsupported = |cause: &str| Err(Error::new(ErrorKind::Unsupported, cause));
    let (order, rest) = code.split_at_checked(1).ok_or_else(unknown)?;
    let (kind, size) = rest.split_at_checked(1).ok_or_else(unknown)?;
    if kind == "O" {
        return unsupported("the array holds Python objects, which are stored as a pickle");
    }
    // Times end in a unit, as in `<M8[ns]`.
    let size = if matches!(kind, "M" | "m") { size.split_once('[').map_or(size, |(size, _)| size) } else { size };
    let (primitive, count) = match (kind, size.parse::<u64>().map_err(|_| unknown())?) {
        ("i", 1) => (I8, 1),
        ("i", 2) => (I16, 1),
        ("i", 4) => (I32, 1),
        ("i" | "M" | "m", 8) => (I64, 1),
        ("u" | "b", 1) => (U8, 1),
        ("u" | "f", 2) => (U16, 1),
        ("u", 4) => (U32, 1),
        ("u", 8) => (U64, 1),
        ("f", 4) => (F32, 1),
        ("f", 8) => (F64, 1),
        ("c", 8) => (F32, 2),
        ("c", 16) => (F64, 2),
        ("S" | "V", len) => (U8, len),
        ("U", len) => (U32, len),
        ("f", 12 | 16) | ("c", 24 | 32) => {
            return unsupported("the array holds long doubles, whose format the file does not state");
        }
        _ => return Err(unknown()),
    };
    let order = match order {
        "<" => ByteOrder::Little,
        ">" => ByteOrder::Big,
        "|" | "=" => ByteOrder::NATIVE,
        _ => return Err(unknown()),
    };
    if !matches!(primitive, I8 | U8) && *byte_order.get_or_insert(order) != order {
        return unsupported("the array's fields have different byte orders");
    }
    Datatype::primitive(primitive).contiguous(count)
}
