//! Metadata as JSON text, refusing at save time what could not be read back at restore time.

use serde::ser::{self, Error as _};
use serde::{Serialize, Serializer};
use serde_json::{Error, Result, Value};

pub(super) fn to_json(value: &(impl Serialize + ?Sized)) -> Result<String> {
    value.serialize(FiniteCheck)?;
    let json = serde_json::to_string(value)?;
    // The parser limits nesting, and the serialiser does not.
    serde_json::from_str::<Value>(&json)?;
    Ok(json)
}

/// Walks a value and fails at a NaN or an infinity, which `serde_json` would write as `null`.
struct FiniteCheck;

macro_rules! accept {
    ($($method:ident($($argument:ty),*);)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<()> {
            Ok(())
        }
    )*};
}

macro_rules! enter {
    ($($method:ident($($argument:ty),*) -> $compound:ident;)*) => {$(
        type $compound = Self;

        fn $method(self, $(_: $argument),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

macro_rules! check_inner {
    ($receiver:ty: $($method:ident($($argument:ty),*)),*) => {$(
        fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $argument,)* value: &T) -> Result<()> {
            value.serialize(FiniteCheck)
        }
    )*};
}

macro_rules! compound {
    ($($compound:ident: $($method:ident($($argument:ty),*)),*;)*) => {$(
        impl ser::$compound for FiniteCheck {
            type Ok = ();
            type Error = Error;

            check_inner!(&mut Self: $($method($($argument),*)),*);
            accept!(end(););
        }
    )*};
}

impl Serializer for FiniteCheck {
    type Ok = ();
    type Error = Error;

    fn serialize_f64(self, number: f64) -> Result<()> {
        match number.is_finite() {
            true => Ok(()),
            false => Err(Error::custom(format!("JSON cannot hold {number}; save it with `State::value` instead"))),
        }
    }

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    accept! {
        serialize_bool(bool); serialize_char(char); serialize_str(&str); serialize_bytes(&[u8]);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64); serialize_i128(i128);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64); serialize_u128(u128);
        serialize_none(); serialize_unit(); serialize_unit_struct(&str); serialize_unit_variant(&str, u32, &str);
    }

    check_inner!(Self: serialize_some(), serialize_newtype_struct(&str), serialize_newtype_variant(&str, u32, &str));

    enter! {
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(&str, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(&str, u32, &str, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(&str, usize) -> SerializeStruct;
        serialize_struct_variant(&str, u32, &str, usize) -> SerializeStructVariant;
    }
}

compound! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&str);
    SerializeStructVariant: serialize_field(&str);
}
