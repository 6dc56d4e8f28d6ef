//! numpy's descriptions of types, to and from element types.

use super::literal::{Literal, malformed};
use crate::{ByteOrder, Datatype, ElementType, Error, ErrorKind, Primitive, Result};

/// The kind and size with which numpy spells each number. It cannot compute with 128-bit integers, and knows bfloat16
/// only by the name that the package `ml_dtypes` gives it.
const CODES: [(Primitive, &str); 14] = [
    (Primitive::Bool, "b1"),
    (Primitive::I8, "i1"),
    (Primitive::I16, "i2"),
    (Primitive::I32, "i4"),
    (Primitive::I64, "i8"),
    (Primitive::I128, "i16"),
    (Primitive::U8, "u1"),
    (Primitive::U16, "u2"),
    (Primitive::U32, "u4"),
    (Primitive::U64, "u8"),
    (Primitive::U128, "u16"),
    (Primitive::F16, "f2"),
    (Primitive::F32, "f4"),
    (Primitive::F64, "f8"),
];
const BFLOAT16: &str = "bfloat16";

/// What a description such as `'<f8'` or `[('id', '<u4'), ('position', '<f8', (3,))]` says.
pub(crate) struct NumpyType {
    pub element_type: ElementType,
    /// Where the numbers of one element lie.
    pub layout: Datatype,
    /// `None` if all the numbers are single bytes.
    pub byte_order: Option<ByteOrder>,
}

impl NumpyType {
    pub fn parse(descr: &Literal) -> Result<Self> {
        match descr {
            Literal::String(code) => Self::plain(code),
            Literal::List(fields) => Self::record(fields),
            _ => Err(malformed(format!("{} is not a numpy type", descr.abridged()))),
        }
    }

    fn record(fields: &[Literal]) -> Result<Self> {
        let mut named = Vec::new();
        let mut members = Vec::new();
        let mut byte_order = None;
        let mut end_bytes = 0_i64;
        for field in fields {
            let Field { name, descr, shape } = Field::parse(field)?;
            let item = Self::parse(descr)?;
            let count = shape.iter().copied().fold(1, u64::saturating_mul);
            let member = item.layout.contiguous(count)?;
            let start_bytes = end_bytes;
            end_bytes = end_bytes
                .checked_add(member.extent())
                .ok_or_else(|| malformed("the numpy type is larger than any file"))?;
            let is_padding = name.is_empty() && descr.as_str().is_some_and(|code| code.starts_with("|V"));
            if is_padding {
                continue;
            }
            if byte_order.zip(item.byte_order).is_some_and(|(earlier, own)| earlier != own) {
                return Err(Error::new(ErrorKind::Unsupported, "the array's fields have different byte orders"));
            }
            byte_order = byte_order.or(item.byte_order);
            members.push((1, start_bytes, member));
            named.push((name.to_owned(), shape.into_iter().rev().fold(item.element_type, ElementType::array_of)));
        }
        let layout = Datatype::structure(&members)?.resized(0, end_bytes)?;
        Ok(Self { element_type: ElementType::Record(named.into()), layout, byte_order })
    }

    /// A code such as `<f8`: byte order, kind, size.
    fn plain(code: &str) -> Result<Self> {
        let unknown = || malformed(format!("'{code:.200}' is not a numpy type such as '<f8' or '>i4'"));
        let (byte_order, element_type) = match code.split_at_checked(1) {
            _ if code == BFLOAT16 => (ByteOrder::Little, Some(ElementType::Number(Primitive::BF16))),
            Some(("<", rest)) => (ByteOrder::Little, element_type_of(rest)?),
            Some((">", rest)) => (ByteOrder::Big, element_type_of(rest)?),
            Some(("|" | "=", rest)) => (ByteOrder::NATIVE, element_type_of(rest)?),
            _ => return Err(unknown()),
        };
        let element_type = element_type.ok_or_else(unknown)?;
        let has_order = element_type.innermost().size_bytes() > 1;
        Ok(Self { layout: element_type.datatype()?, element_type, byte_order: has_order.then_some(byte_order) })
    }
}

struct Field<'l> {
    name: &'l str,
    descr: &'l Literal,
    shape: Vec<u64>,
}

impl<'l> Field<'l> {
    /// numpy's own limit.
    const MAX_AXES: usize = 64;

    fn parse(field: &'l Literal) -> Result<Self> {
        let not_a_field = || malformed(format!("{} is not a field of a numpy type", field.abridged()));
        let Literal::Tuple(items) = field else { return Err(not_a_field()) };
        let (name, descr, shape) = match &items[..] {
            [name, descr] => (name, descr, Vec::new()),
            [name, descr, shape] => (name, descr, shape.to_shape()?),
            _ => return Err(not_a_field()),
        };
        let name = match name {
            Literal::Tuple(title_and_name) => title_and_name.get(1).and_then(Literal::as_str),
            name => name.as_str(),
        };
        match name {
            Some(name) if shape.len() <= Self::MAX_AXES => Ok(Self { name, descr, shape }),
            _ => Err(not_a_field()),
        }
    }
}

/// The type of a code without its byte order, or `None` if numpy has no such code.
fn element_type_of(code: &str) -> Result<Option<ElementType>> {
    if let Some(&(primitive, _)) = CODES.iter().find(|(_, known)| *known == code) {
        return Ok(Some(ElementType::Number(primitive)));
    }
    let unsupported = |cause: &str| Err(Error::new(ErrorKind::Unsupported, cause));
    let text_of = |unit, len: &str| len.parse().ok().map(|len| ElementType::Number(unit).array_of(len));
    Ok(match code.split_at_checked(1) {
        Some(("c", "8")) => Some(ElementType::Complex(Primitive::F32)),
        Some(("c", "16")) => Some(ElementType::Complex(Primitive::F64)),
        // Times end in a unit, as in `<M8[ns]`.
        Some(("M" | "m", size)) if size == "8" || size.starts_with("8[") => Some(ElementType::Number(Primitive::I64)),
        Some(("S" | "V", len)) => text_of(Primitive::U8, len),
        Some(("U", len)) => text_of(Primitive::U32, len),
        Some(("O", _)) => return unsupported("the array holds Python objects, which are stored as a pickle"),
        Some(("f", "12" | "16") | ("c", "24" | "32")) => {
            return unsupported("the array holds long doubles, whose format the file does not state");
        }
        _ => None,
    })
}

/// The description of little-endian elements without padding. There is none for C's own types, nor for an array that
/// is not a field: numpy counts that as part of the shape.
pub(crate) fn describe(element_type: &ElementType) -> Option<Literal> {
    let code = match element_type {
        ElementType::Number(Primitive::BF16) => BFLOAT16.into(),
        ElementType::Number(primitive) => {
            let (_, code) = CODES.iter().find(|(known, _)| known == primitive)?;
            format!("{}{code}", if primitive.size() == 1 { '|' } else { '<' })
        }
        ElementType::Complex(Primitive::F32 | Primitive::F64) => format!("<c{}", element_type.size_bytes()),
        ElementType::Complex(_) | ElementType::Array(..) => return None,
        ElementType::Record(fields) => {
            let fields = fields.iter().map(|(name, field)| describe_field(name, field));
            return fields.collect::<Option<_>>().map(Literal::List);
        }
    };
    Some(Literal::String(code))
}

fn describe_field(name: &str, mut field: &ElementType) -> Option<Literal> {
    let mut shape = Vec::new();
    while let ElementType::Array(item, count) = field {
        shape.push(*count);
        field = item;
    }
    let mut items = vec![Literal::String(name.into()), describe(field)?];
    if !shape.is_empty() {
        items.push(Literal::shape(&shape));
    }
    Some(Literal::Tuple(items))
}
