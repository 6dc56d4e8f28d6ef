//! Datatypes: what one element of a dataset or an attribute is.

use std::fmt;

use super::bytes::{Fields, Put, bytes_for, damaged, unsupported};
use crate::{ByteOrder, ElementType, Primitive, Result};

const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const TIME: u8 = 2;
const STRING: u8 = 3;
const BIT_FIELD: u8 = 4;
const OPAQUE: u8 = 5;
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const ENUMERATION: u8 = 8;
const VARIABLE_LENGTH: u8 = 9;
const ARRAY: u8 = 10;
const COMPLEX: u8 = 11;

const IS_BIG_ENDIAN: u64 = 0x01;
const IS_SIGNED: u64 = 0x08;
/// Of a float's flags, those for VAX order and for normalisation, and their value in IEEE 754.
const FLOAT_ENCODING: u64 = 0x70;
const HAS_IMPLIED_BIT: u64 = 0x20;
const IS_ZERO_PADDED: u64 = 0x01;
const IS_SPACE_PADDED: u64 = 0x02;
/// Of a type of variable length, that it is a string and not a sequence.
const IS_STRING: u64 = 0x01;
const UTF_8: u64 = 1;

/// A length, the address of a heap, and an index into it.
const HEAP_ELEMENT_BYTES: u64 = 16;
const MAX_NESTING: usize = 32;

const UNSIGNED: [Primitive; 4] = [Primitive::U8, Primitive::U16, Primitive::U32, Primitive::U64];
const SIGNED: [Primitive; 4] = [Primitive::I8, Primitive::I16, Primitive::I32, Primitive::I64];
/// Each with the bits of its exponent.
const FLOATS: [(Primitive, u64); 4] =
    [(Primitive::F16, 5), (Primitive::BF16, 8), (Primitive::F32, 8), (Primitive::F64, 11)];

/// What fcoll makes of a type.
#[derive(Clone, PartialEq, Eq)]
pub enum Class {
    Number(ElementType, ByteOrder),
    FixedText {
        is_space_padded: bool,
    },
    /// Each element points to a string in the global heap.
    Text,
    /// Each element points to a list of object references in the global heap.
    ReferenceLists,
    /// Anything else, described in the plural.
    Other(&'static str),
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Number(..) => "numbers",
            Self::FixedText { .. } | Self::Text => "strings",
            Self::ReferenceLists => "lists of references",
            Self::Other(plural) => plural,
        })
    }
}

#[derive(Clone)]
pub struct StoredType {
    /// The message as the file has it.
    pub bytes: Vec<u8>,
    pub size_bytes: u64,
    pub class: Class,
    /// Whether an element holds, at any depth, the address of an object.
    pub has_references: bool,
    /// Whether an element points, at any depth, into the global heap.
    pub has_heap_data: bool,
}

impl StoredType {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        parse_nested(&mut Fields::new(bytes, "a datatype"), 0)
    }

    /// Little-endian. As in h5py, a boolean is an enumeration and a complex number has the fields `r` and `i`.
    pub fn number(element: &ElementType) -> Result<Self> {
        let bytes = match element {
            ElementType::Number(Primitive::Bool) => encode_number(Primitive::I8)
                .map(|base| [start(ENUMERATION, 3, 2, 1), base, b"FALSE\0TRUE\0\x00\x01".to_vec()].concat()),
            ElementType::Number(primitive) => encode_number(*primitive),
            ElementType::Complex(primitive) if float_exponent_bits(*primitive).is_some() => {
                let part = encode_number(*primitive).expect("it is a float");
                Some(encode_compound(element.size_bytes(), &[("r", 0, &part), ("i", primitive.size(), &part)]))
            }
            _ => None,
        };
        Self::parse(&bytes.ok_or_else(|| unsupported(format!("HDF5 has no type for {element}")))?)
    }

    pub fn fixed_text(len_bytes: usize, is_ascii: bool) -> Self {
        Self::of(start(STRING, 1, if is_ascii { 0 } else { UTF_8 << 4 }, len_bytes as u64))
    }

    /// One character. Were it to end in a zero, as the strings of attributes do, h5py would find no room for it.
    pub fn character() -> Self {
        Self::of(start(STRING, 1, IS_ZERO_PADDED, 1))
    }

    pub fn text() -> Self {
        let byte = encode_number(Primitive::U8).expect("it is an integer");
        Self::of([start(VARIABLE_LENGTH, 1, IS_STRING | UTF_8 << 8, HEAP_ELEMENT_BYTES), byte].concat())
    }

    /// The type of a dataset's list of dimension scales.
    pub fn reference_lists() -> Self {
        Self::of([start(VARIABLE_LENGTH, 1, 0, HEAP_ELEMENT_BYTES), start(REFERENCE, 1, 0, 8)].concat())
    }

    /// The type of a dimension scale's list of users: an address in eight bytes, and an axis in four of eight.
    pub fn scale_user() -> Self {
        let axis = encode_number(Primitive::I32).expect("it is an integer");
        Self::of(encode_compound(16, &[("dataset", 0, &start(REFERENCE, 1, 0, 8)), ("dimension", 8, &axis)]))
    }

    fn of(bytes: Vec<u8>) -> Self {
        Self::parse(&bytes).expect("fcoll can read the types that it makes")
    }
}

fn start(class: u8, version: u8, flags: u64, size_bytes: u64) -> Vec<u8> {
    let mut bytes = vec![version << 4 | class];
    bytes.put(flags, 3);
    bytes.put(size_bytes, 4);
    bytes
}

fn float_exponent_bits(primitive: Primitive) -> Option<u64> {
    FLOATS.iter().find(|(float, _)| *float == primitive).map(|(_, bits)| *bits)
}

fn encode_number(primitive: Primitive) -> Option<Vec<u8>> {
    let (class, flags) = match float_exponent_bits(primitive) {
        Some(_) => (FLOAT, HAS_IMPLIED_BIT | (8 * primitive.size() - 1) << 8),
        None if SIGNED.contains(&primitive) => (INTEGER, IS_SIGNED),
        None if UNSIGNED.contains(&primitive) => (INTEGER, 0),
        None => return None,
    };
    Some([start(class, 1, flags, primitive.size()), number_properties(primitive)].concat())
}

/// Which bits a number uses and, in a float, for what.
fn number_properties(primitive: Primitive) -> Vec<u8> {
    let bits = 8 * primitive.size();
    let mut bytes = vec![0, 0];
    bytes.put(bits, 2);
    if let Some(exponent_bits) = float_exponent_bits(primitive) {
        let mantissa_bits = (bits - 1 - exponent_bits) as u8;
        bytes.extend([mantissa_bits, exponent_bits as u8, 0, mantissa_bits]);
        bytes.put((1 << (exponent_bits - 1)) - 1, 4);
    }
    bytes
}

/// Each member has a name, an offset and a type.
fn encode_compound(size_bytes: u64, members: &[(&str, u64, &[u8])]) -> Vec<u8> {
    let mut bytes = start(COMPOUND, 3, members.len() as u64, size_bytes);
    for (name, offset, member) in members {
        bytes.extend(name.bytes().chain([0]));
        bytes.put(*offset, bytes_for(size_bytes) as usize);
        bytes.extend(*member);
    }
    bytes
}

/// The fields that every type starts with.
struct Start {
    version: u8,
    flags: u64,
    size_bytes: u64,
}

impl Start {
    fn name_padding_bytes(&self) -> u64 {
        if self.version < 3 { 8 } else { 1 }
    }

    fn members(&self) -> u64 {
        self.flags & 0xFFFF
    }
}

fn parse_nested(fields: &mut Fields<'_>, depth: usize) -> Result<StoredType> {
    if depth > MAX_NESTING {
        return Err(damaged(format!("a datatype is nested more than {MAX_NESTING} deep")));
    }
    let whole = fields.rest();
    let first_byte = fields.byte()?;
    let start = Start { version: first_byte >> 4, flags: fields.number(3)?, size_bytes: fields.number(4)? };
    let mut has_references = first_byte & 0x0F == REFERENCE;
    let mut has_heap_data = first_byte & 0x0F == VARIABLE_LENGTH;
    let mut inner = |fields: &mut Fields<'_>| {
        let inner = parse_nested(fields, depth + 1)?;
        has_references |= inner.has_references;
        has_heap_data |= inner.has_heap_data;
        Ok(inner)
    };
    let class = match first_byte & 0x0F {
        INTEGER => number_class(&start, if start.flags & IS_SIGNED != 0 { SIGNED } else { UNSIGNED }, fields.take(4)?),
        FLOAT => match fields.take(12)? {
            _ if start.flags & FLOAT_ENCODING != HAS_IMPLIED_BIT => Class::Other("floats of an unusual encoding"),
            properties => number_class(&start, FLOATS.map(|(float, _)| float), properties),
        },
        TIME => fields.skip(2).map(|()| Class::Other("times"))?,
        STRING => Class::FixedText { is_space_padded: start.flags & 0x0F == IS_SPACE_PADDED },
        BIT_FIELD => fields.skip(4).map(|()| Class::Other("bit fields"))?,
        OPAQUE => fields.skip(start.flags & 0xFF).map(|()| Class::Other("opaque"))?,
        COMPOUND => compound_class(&start, fields, inner)?,
        REFERENCE => Class::Other("references"),
        ENUMERATION => enumeration_class(&start, inner(fields)?, fields)?,
        VARIABLE_LENGTH => match inner(fields)? {
            _ if start.size_bytes != HEAP_ELEMENT_BYTES => Class::Other("sequences of an unusual encoding"),
            _ if start.flags & 0x0F == IS_STRING => Class::Text,
            item if item.class == Class::Other("references") && item.size_bytes == 8 => Class::ReferenceLists,
            _ => Class::Other("sequences of varying length"),
        },
        ARRAY => {
            let axes = fields.number(1)?;
            fields.skip(if start.version < 3 { 3 + 8 * axes } else { 4 * axes })?;
            inner(fields).map(|_| Class::Other("arrays"))?
        }
        COMPLEX => complex_class(&start, &inner(fields)?),
        class => return Err(unsupported(format!("a datatype has the unknown class {class}"))),
    };
    if start.size_bytes == 0 {
        return Err(damaged("a datatype has no size"));
    }
    let bytes = whole[..whole.len() - fields.rest().len()].to_vec();
    Ok(StoredType { bytes, size_bytes: start.size_bytes, class, has_references, has_heap_data })
}

fn number_class(start: &Start, candidates: [Primitive; 4], properties: &[u8]) -> Class {
    let byte_order = if start.flags & IS_BIG_ENDIAN != 0 { ByteOrder::Big } else { ByteOrder::Little };
    let is_it =
        |primitive: &Primitive| primitive.size() == start.size_bytes && number_properties(*primitive) == properties;
    match candidates.into_iter().find(is_it) {
        Some(primitive) => Class::Number(ElementType::Number(primitive), byte_order),
        None => Class::Other("numbers of an unusual size"),
    }
}

fn complex_class(start: &Start, part: &StoredType) -> Class {
    match part.class {
        Class::Number(ElementType::Number(primitive), byte_order)
            if float_exponent_bits(primitive).is_some() && start.size_bytes == 2 * part.size_bytes =>
        {
            Class::Number(ElementType::Complex(primitive), byte_order)
        }
        _ => Class::Other("records"),
    }
}

fn compound_class(
    start: &Start,
    fields: &mut Fields<'_>,
    mut inner: impl FnMut(&mut Fields<'_>) -> Result<StoredType>,
) -> Result<Class> {
    let mut members = Vec::new();
    for _ in 0..start.members() {
        let name = fields.name(start.name_padding_bytes())?;
        let offset = fields.number(if start.version < 3 { 4 } else { bytes_for(start.size_bytes) })?;
        // In the first version any member could be an array.
        fields.skip(if start.version == 1 { 28 } else { 0 })?;
        members.push((name, offset, inner(fields)?));
    }
    Ok(match &members[..] {
        [(b"r" | b"real", 0, real), (b"i" | b"imag", offset, imaginary)]
            if *offset == real.size_bytes && real.class == imaginary.class =>
        {
            complex_class(start, real)
        }
        _ => Class::Other("records"),
    })
}

/// An enumeration is a boolean if it is h5py's, and otherwise its integer.
fn enumeration_class(start: &Start, base: StoredType, fields: &mut Fields<'_>) -> Result<Class> {
    let names = (0..start.members()).map(|_| fields.name(start.name_padding_bytes())).collect::<Result<Vec<_>>>()?;
    let values = fields.take(start.members() * base.size_bytes)?;
    if base.size_bytes != start.size_bytes {
        return Err(damaged("an enumeration and its integer differ in size"));
    }
    Ok(match (&names[..], values) {
        ([b"FALSE", b"TRUE"], [0, 1]) => Class::Number(ElementType::Number(Primitive::Bool), ByteOrder::Little),
        _ => base.class,
    })
}
