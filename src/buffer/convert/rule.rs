//! What happens to one kind of number, and the loops that do it to many.
#![allow(unsafe_code)]

use super::quad;

/// The widest number, in memory or in the file.
pub(crate) const MAX_NUMBER_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToFile,
    ToMemory,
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
    X87AsQuad,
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
            Self::Keep => (1, 1),
            Self::Swap2 => (2, 2),
            Self::Swap4 => (4, 4),
            Self::Swap8 => (8, 8),
            Self::Swap16 | Self::X87AsQuad => (16, 16),
            Self::F64AsF32 | Self::F64AsSwappedF32 | Self::I64AsI32 | Self::U64AsU32 => (8, 4),
            Self::U32AsU16 => (4, 2),
        }
    }

    pub(super) fn narrows_integers(self) -> bool {
        matches!(self, Self::I64AsI32 | Self::U64AsU32 | Self::U32AsU16)
    }

    /// For a rule that narrows integers: the first value in `native` that the file cannot hold.
    pub(super) fn first_misfit(self, native: &[u8]) -> Option<i128> {
        let (longs, ints) = (native.as_chunks().0.iter(), native.as_chunks().0.iter());
        match self {
            Self::I64AsI32 => {
                longs.map(|n| i64::from_ne_bytes(*n)).find(|n| i32::try_from(*n).is_err()).map(i128::from)
            }
            Self::U64AsU32 => {
                longs.map(|n| u64::from_ne_bytes(*n)).find(|n| u32::try_from(*n).is_err()).map(i128::from)
            }
            Self::U32AsU16 => ints.map(|n| u32::from_ne_bytes(*n)).find(|n| u16::try_from(*n).is_err()).map(i128::from),
            _ => None,
        }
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
            (Self::X87AsQuad, ToFile) => rows.map(from, to, |n| quad::from_x87(u128::from_le_bytes(n)).to_be_bytes()),
            (Self::X87AsQuad, ToMemory) => rows.map(from, to, |n| quad::to_x87(u128::from_be_bytes(n)).to_le_bytes()),
        }
    }
}

impl Rows {
    /// Rows shorter than this cannot fill a vector register, and go faster column by column.
    const MIN_VECTOR_NUMBERS: usize = 8;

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
