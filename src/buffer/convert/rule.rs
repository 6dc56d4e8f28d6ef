//! What happens to one kind of number, and the loops that do it to many.
#![allow(unsafe_code)]

use super::cast::Cast;
use super::long_double;
use crate::buffer::ElementType;
use crate::datatype::Primitive;
use crate::error::{Error, Result};

/// The widest number, in memory or in the file.
pub(crate) const MAX_NUMBER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToFile,
    ToMemory,
}

impl Direction {
    fn of(self, to_file: Cast) -> Cast {
        match self {
            Self::ToFile => to_file,
            Self::ToMemory => to_file.reversed(),
        }
    }
}

/// How one number differs between memory and the file. Rules that narrow integers store big-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// One byte that stays as it is.
    Keep,
    Swap2,
    Swap4,
    Swap8,
    Swap16,
    F64AsF32,
    F64AsSwappedF32,
    I64AsI32,
    U64AsU32,
    U32AsU16,
    X87AsBinary128,
    /// Any byte but 0 becomes 1.
    Bool,
    /// A change of type, in the direction of the file, under which a value that does not fit is an error.
    Checked(Cast),
}

/// `rows` rows of `numbers` adjacent numbers each. Both sides start at the first number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rows {
    pub rows: usize,
    pub numbers: usize,
    pub from_stride_bytes: usize,
    pub to_stride_bytes: usize,
}

impl Rule {
    /// The size of the number in memory and in the file.
    pub(super) fn native_and_stored_bytes(self) -> (u64, u64) {
        match self {
            Self::Keep | Self::Bool => (1, 1),
            Self::Checked(cast) => (cast.from.primitive.size(), cast.to.primitive.size()),
            Self::Swap2 => (2, 2),
            Self::Swap4 => (4, 4),
            Self::Swap8 => (8, 8),
            Self::Swap16 | Self::X87AsBinary128 => (16, 16),
            Self::F64AsF32 | Self::F64AsSwappedF32 | Self::I64AsI32 | Self::U64AsU32 => (8, 4),
            Self::U32AsU16 => (4, 2),
        }
    }

    /// The cast whose misfits are errors under this rule, if it can have any.
    fn narrowing(self, direction: Direction) -> Option<Cast> {
        let cast = match (self, direction) {
            (Self::Checked(cast), _) => direction.of(cast),
            (Self::I64AsI32, Direction::ToFile) => Cast::between(Primitive::I64, Primitive::I32),
            (Self::U64AsU32, Direction::ToFile) => Cast::between(Primitive::U64, Primitive::U32),
            (Self::U32AsU16, Direction::ToFile) => Cast::between(Primitive::U32, Primitive::U16),
            _ => return None,
        };
        cast.can_misfit().then_some(cast)
    }

    pub(super) fn can_misfit(self, direction: Direction) -> bool {
        self.narrowing(direction).is_some()
    }

    /// Refuses the first number in `from` that the other side cannot hold.
    pub(super) fn check_fit(self, direction: Direction, from: &[u8], rows: Rows) -> Result<()> {
        let Some(cast) = self.narrowing(direction) else { return Ok(()) };
        let row_bytes = rows.numbers * cast.from.primitive.size() as usize;
        let misfit_in = |row: usize| cast.first_misfit(&from[row * rows.from_stride_bytes..][..row_bytes]);
        let Some(value) = (0..rows.rows).find_map(misfit_in) else { return Ok(()) };
        let to = ElementType::Number(cast.to.primitive);
        Err(Error::invalid(match (self, direction) {
            (Self::Checked(_), Direction::ToFile) => format!("the value {value} does not fit the file's type, {to}"),
            (Self::Checked(_), Direction::ToMemory) => format!("the file's value {value} does not fit the type {to}"),
            _ => format!("the integer {value} does not fit the {} bytes that external32 gives it", to.size_bytes()),
        }))
    }

    pub(super) fn apply(self, direction: Direction, from: &[u8], to: &mut [u8], rows: Rows) {
        // Plain x86-64 has no byte shuffle, and swaps at a third of the speed.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { self.apply_with_avx2(direction, from, to, rows) };
        }
        self.apply_inline(direction, from, to, rows);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn apply_with_avx2(self, direction: Direction, from: &[u8], to: &mut [u8], rows: Rows) {
        self.apply_inline(direction, from, to, rows);
    }

    #[inline(always)]
    fn apply_inline(self, direction: Direction, from: &[u8], to: &mut [u8], rows: Rows) {
        use Direction::{ToFile, ToMemory};
        let narrow = |n| f64::from_ne_bytes(n) as f32;
        let widen = |bits| f64::from(f32::from_bits(bits)).to_ne_bytes();
        match (self, direction) {
            (Self::Keep, _) => rows.map(from, to, |n: [u8; 1]| n),
            (Self::Bool, _) => rows.map(from, to, |[byte]: [u8; 1]| [u8::from(byte != 0)]),
            (Self::Checked(cast), _) => rows.cast(direction.of(cast), from, to),
            (Self::Swap2, _) => rows.map(from, to, |n| u16::from_le_bytes(n).to_be_bytes()),
            (Self::Swap4, _) => rows.map(from, to, |n| u32::from_le_bytes(n).to_be_bytes()),
            (Self::Swap8, _) => rows.map(from, to, |n| u64::from_le_bytes(n).to_be_bytes()),
            (Self::Swap16, _) => rows.map(from, to, |n| u128::from_le_bytes(n).to_be_bytes()),
            (Self::F64AsF32, ToFile) => rows.map(from, to, |n| narrow(n).to_ne_bytes()),
            (Self::F64AsF32, ToMemory) => rows.map(from, to, |n| widen(u32::from_ne_bytes(n))),
            (Self::F64AsSwappedF32, ToFile) => rows.map(from, to, |n| narrow(n).to_bits().swap_bytes().to_ne_bytes()),
            (Self::F64AsSwappedF32, ToMemory) => rows.map(from, to, |n| widen(u32::from_ne_bytes(n).swap_bytes())),
            (Self::I64AsI32 | Self::U64AsU32, ToFile) => {
                rows.map(from, to, |n| (u64::from_ne_bytes(n) as u32).to_be_bytes());
            }
            (Self::I64AsI32, ToMemory) => rows.map(from, to, |n| i64::from(i32::from_be_bytes(n)).to_ne_bytes()),
            (Self::U64AsU32, ToMemory) => rows.map(from, to, |n| u64::from(u32::from_be_bytes(n)).to_ne_bytes()),
            (Self::U32AsU16, ToFile) => rows.map(from, to, |n| (u32::from_ne_bytes(n) as u16).to_be_bytes()),
            (Self::U32AsU16, ToMemory) => rows.map(from, to, |n| u32::from(u16::from_be_bytes(n)).to_ne_bytes()),
            (Self::X87AsBinary128, ToFile) => {
                rows.map(from, to, |n| long_double::from_x87(u128::from_le_bytes(n)).to_be_bytes())
            }
            (Self::X87AsBinary128, ToMemory) => {
                rows.map(from, to, |n| long_double::to_x87(u128::from_be_bytes(n)).to_le_bytes())
            }
        }
    }
}

impl Rows {
    /// Rows shorter than this cannot fill a vector register, and go faster column by column.
    const MIN_VECTOR_NUMBERS: usize = 8;

    fn cast(self, cast: Cast, from: &[u8], to: &mut [u8]) {
        let from_bytes = self.numbers * cast.from.primitive.size() as usize;
        for row in 0..self.rows {
            cast.apply(&from[row * self.from_stride_bytes..][..from_bytes], &mut to[row * self.to_stride_bytes..]);
        }
    }

    #[inline(always)]
    fn map<const FROM: usize, const TO: usize>(
        self,
        from: &[u8],
        to: &mut [u8],
        convert: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        if self.numbers >= Self::MIN_VECTOR_NUMBERS {
            for row in 0..self.rows {
                let from = &from[row * self.from_stride_bytes..][..self.numbers * FROM];
                let to = &mut to[row * self.to_stride_bytes..][..self.numbers * TO];
                to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0).for_each(|(to, from)| *to = convert(*from));
            }
            return;
        }
        for column in 0..self.numbers {
            for row in 0..self.rows {
                let (from_at, to_at) =
                    (row * self.from_stride_bytes + column * FROM, row * self.to_stride_bytes + column * TO);
                let number = from[from_at..from_at + FROM].as_chunks().0[0];
                to[to_at..to_at + TO].copy_from_slice(&convert(number));
            }
        }
    }
}
