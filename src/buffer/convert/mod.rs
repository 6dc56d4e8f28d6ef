//! Conversions: which rule each number follows, compiled into a pattern that can convert any range of a stream.

mod cast;
mod long_double;
mod pattern;
mod rule;

use std::collections::HashMap;
use std::sync::Arc;

use cast::Cast;
use pattern::Item;
pub(super) use pattern::{Pattern, Span};
use rule::Rule;
pub(super) use rule::{Direction, MAX_NUMBER_BYTES};
use serde::{Deserialize, Serialize};

use super::pairing::Pairing;
use crate::datatype::{self, Datatype, Primitive, Primitives};
use crate::error::{Error, ErrorKind, Result};

/// The order of the bytes of a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ByteOrder {
    /// The least significant byte first.
    Little,
    /// The most significant byte first.
    Big,
}

impl ByteOrder {
    /// The order that this machine uses.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

impl From<ByteOrder> for Conversion {
    fn from(byte_order: ByteOrder) -> Self {
        match byte_order {
            ByteOrder::Little => Self::LittleEndian,
            ByteOrder::Big => Self::BigEndian,
        }
    }
}

/// How the file's numbers differ from those in memory; see [`Source::converted`](crate::Source::converted).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conversion {
    /// Every number is stored with its most significant byte first.
    BigEndian,
    /// Every number is stored with its least significant byte first.
    LittleEndian,
    /// MPI's portable representation: big-endian, `long` in 4 bytes, `wchar_t` in 2, and `long double` as IEEE
    /// binary128. An integer that does not fit fails the write.
    External32,
    /// Every `f64` is stored as the nearest `f32`; other numbers keep their type.
    F64AsF32,
}

impl Conversion {
    /// The size of one such number in the file.
    pub fn stored_bytes(self, primitive: Primitive) -> u64 {
        Scheme::of(self).stored(primitive).size()
    }

    /// The size in memory of the whole numbers among the first `stored_bytes` that the file holds of copies of
    /// `datatype`. It turns the byte count of a short read into a count of elements.
    pub fn native_bytes(self, datatype: &Datatype, stored_bytes: u64) -> Result<u64> {
        let pattern = Scheme::of(self).pattern(datatype)?;
        Ok(pattern.map_or(stored_bytes, |pattern| pattern.native_bytes_before(stored_bytes)))
    }
}

/// All the conversions of one buffer.
#[derive(Clone, Copy, Default)]
pub(super) struct Scheme {
    /// Anything but `F64AsF32`.
    representation: Option<Conversion>,
    f64_as_f32: bool,
}

impl Scheme {
    fn of(conversion: Conversion) -> Self {
        let f64_as_f32 = conversion == Conversion::F64AsF32;
        Self { representation: (!f64_as_f32).then_some(conversion), f64_as_f32 }
    }

    pub fn and(self, conversion: Conversion) -> Result<Self> {
        let added = Self::of(conversion);
        match (self.representation, added.representation) {
            (Some(old), Some(new)) if old != new => {
                Err(Error::invalid(format!("the data cannot be stored as both {old:?} and {new:?}")))
            }
            (old, new) => Ok(Self { representation: old.or(new), f64_as_f32: self.f64_as_f32 || added.f64_as_f32 }),
        }
    }

    pub fn is_empty(self) -> bool {
        self.representation.is_none() && !self.f64_as_f32
    }

    /// What the file holds in place of `primitive`.
    pub fn stored(self, primitive: Primitive) -> Primitive {
        let is_external = self.representation == Some(Conversion::External32);
        match primitive {
            Primitive::F64 if self.f64_as_f32 => Primitive::F32,
            Primitive::LongDouble if is_external => Primitive::F128,
            Primitive::WideChar if is_external => Primitive::U16,
            Primitive::WideChar => Primitive::U32,
            Primitive::Long if is_external || primitive.size() == 4 => Primitive::I32,
            Primitive::Long => Primitive::I64,
            Primitive::UnsignedLong if is_external || primitive.size() == 4 => Primitive::U32,
            Primitive::UnsignedLong => Primitive::U64,
            other => other,
        }
    }

    /// The rules for the stream of `datatype`, or `None` if no byte changes.
    pub fn pattern(self, datatype: &Datatype) -> Result<Option<Pattern>> {
        Ok(Pattern::repeating(self.period(datatype.primitives(), &mut HashMap::new())?.1))
    }

    /// The rules for elements whose numbers are paired like this, or `None` if no byte changes.
    pub fn pattern_of_pairs(self, pairings: &[Pairing]) -> Result<Option<Pattern>> {
        let mut pattern = Pattern::default();
        for pairing in pairings {
            let rule = self.rule_between(pairing.native, pairing.stored)?;
            pattern.push(pairing.count * items_per_number(rule, pairing.native), Item::Number(rule));
        }
        Ok(if pairings.is_empty() { None } else { Pattern::repeating(Item::Group(Arc::new(pattern))) })
    }

    /// One period, as a count of items. `known` keeps a pattern that many members share from being compiled again.
    fn period(
        self,
        primitives: &Primitives,
        known: &mut HashMap<*const datatype::Pattern, Item>,
    ) -> Result<(u64, Item)> {
        let mixed = match primitives {
            Primitives::Uniform(primitive) => {
                let rule = self.rule(*primitive)?;
                return Ok((items_per_number(rule, *primitive), Item::Number(rule)));
            }
            Primitives::Mixed(mixed) => mixed,
        };
        if let Some(item) = known.get(&Arc::as_ptr(mixed)) {
            return Ok((1, item.clone()));
        }
        let mut pattern = Pattern::default();
        for (periods, member) in mixed.runs() {
            let (count, item) = self.period(member, known)?;
            pattern.push(periods * count, item);
        }
        let item = Item::Group(Arc::new(pattern));
        known.insert(Arc::as_ptr(mixed), item.clone());
        Ok((1, item))
    }

    fn swaps(self) -> bool {
        match self.representation {
            Some(Conversion::LittleEndian) => cfg!(target_endian = "big"),
            other => other.is_some() && cfg!(target_endian = "little"),
        }
    }

    fn rule_between(self, native: Primitive, stored: Primitive) -> Result<Rule> {
        if self.stored(native) == stored {
            return self.rule(native);
        }
        if native == stored {
            return Self { f64_as_f32: false, ..self }.rule(native);
        }
        let mut cast = Cast::between(native, stored);
        cast.to.is_swapped = self.swaps();
        if !cast.is_possible() {
            let cause = format!("the data has {native:?} numbers, which cannot be converted to the file's {stored:?}");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(Rule::Checked(cast))
    }

    fn rule(self, primitive: Primitive) -> Result<Rule> {
        let swaps = self.swaps();
        Ok(match (primitive, self.stored(primitive), primitive.size()) {
            (Primitive::Bool, ..) => Rule::Bool,
            (Primitive::F64, Primitive::F32, _) if swaps => Rule::F64AsSwappedF32,
            (Primitive::F64, Primitive::F32, _) => Rule::F64AsF32,
            (Primitive::Long, Primitive::I32, 8) => Rule::I64AsI32,
            (Primitive::UnsignedLong, Primitive::U32, 8) => Rule::U64AsU32,
            (Primitive::WideChar, Primitive::U16, _) => Rule::U32AsU16,
            (Primitive::LongDouble, Primitive::F128, _) if cfg!(target_arch = "x86_64") => Rule::X87AsBinary128,
            // Elsewhere a 16-byte long double is binary128 already, except for POWER's pair of doubles.
            (Primitive::LongDouble, Primitive::F128, size) if size != 16 || cfg!(target_arch = "powerpc64") => {
                return Err(Error::new(ErrorKind::Unsupported, "this platform's long double cannot be converted"));
            }
            _ if !swaps => Rule::Keep,
            (_, _, 1) => Rule::Keep,
            (_, _, 2) => Rule::Swap2,
            (_, _, 4) => Rule::Swap4,
            (_, _, 8) => Rule::Swap8,
            (_, _, 16) => Rule::Swap16,
            (_, _, size) => return Err(Error::new(ErrorKind::Unsupported, format!("cannot swap {size}-byte numbers"))),
        })
    }
}

/// Numbers that stay as they are count byte by byte, so that neighbours of any sizes merge.
fn items_per_number(rule: Rule, primitive: Primitive) -> u64 {
    if rule == Rule::Keep { primitive.size() } else { 1 }
}
