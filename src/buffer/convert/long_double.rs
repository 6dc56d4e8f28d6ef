//! The x87 80-bit `long double` to and from IEEE binary128. Both have a sign and 15 exponent bits with the same bias;
//! x87 has an explicit integer bit and 63 fraction bits, binary128 an implicit one and 112.

const EXTRA_BITS: u32 = 112 - 63;
const INTEGER_BIT: u128 = 1 << 63;
const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0x7fff << 112;
const QUIET: u128 = 1 << 111;

/// Exact. Ignores the 48 bits of padding.
#[inline(always)]
pub(super) fn from_x87(bits: u128) -> u128 {
    let (sign, exponent) = ((bits >> 79 & 1) << 127, bits >> 64 & 0x7fff);
    let has_integer_bit = bits & INTEGER_BIT != 0;
    let fraction = (bits & (INTEGER_BIT - 1)) << EXTRA_BITS;
    match (exponent, has_integer_bit) {
        // A pseudo-denormal has the value of the smallest normal exponent.
        (0, _) => sign | u128::from(has_integer_bit) << 112 | fraction,
        (_, true) => sign | exponent << 112 | fraction,
        // The processor takes these encodings as invalid operands.
        (_, false) => sign | INFINITY | QUIET,
    }
}

/// Rounds to nearest, ties to even.
#[inline(always)]
pub(super) fn to_x87(bits: u128) -> u128 {
    let magnitude = bits & !SIGN;
    // A carry out of the fraction moves into the exponent, and from the largest exponent to infinity.
    let rounded = if magnitude > INFINITY {
        (magnitude | QUIET) >> EXTRA_BITS
    } else {
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (magnitude >> EXTRA_BITS & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    (bits >> 127) << 79 | exponent << 64 | if exponent == 0 { 0 } else { INTEGER_BIT } | rounded & (INTEGER_BIT - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const X87_ONE: u128 = 0x3fff_8000_0000_0000_0000;
    const BINARY128_ONE: u128 = 0x3fff << 112;

    #[test]
    fn known_values_convert_both_ways() {
        let pairs = [
            (0, 0),
            (1 << 79, SIGN),
            (X87_ONE, BINARY128_ONE),
            (0xc000_a000_0000_0000_0000, 0xc000_4000 << 96), // -2.5
            (1, 1 << EXTRA_BITS),                            // the smallest denormal
            (0x7fff_8000_0000_0000_0000, INFINITY),
            (0x7fff_c000_0000_0000_0000, INFINITY | QUIET),
        ];
        for (x87, binary128) in pairs {
            assert_eq!(from_x87(x87 | 0xdead_beef << 80), binary128);
            assert_eq!(to_x87(binary128), x87);
        }
    }

    #[test]
    fn reading_rounds_to_nearest_even() {
        let half = 1 << (EXTRA_BITS - 1);
        assert_eq!(to_x87(BINARY128_ONE + half), X87_ONE);
        assert_eq!(to_x87(BINARY128_ONE + half + 1), X87_ONE + 1);
        assert_eq!(to_x87(BINARY128_ONE + 3 * half), X87_ONE + 2);
        assert_eq!(to_x87(BINARY128_ONE - 1), X87_ONE);
        assert_eq!(to_x87(INFINITY - 1), to_x87(INFINITY));
        assert_eq!(to_x87(INFINITY + 1), to_x87(INFINITY | QUIET), "a NaN with a low payload stays a NaN");
    }
}
