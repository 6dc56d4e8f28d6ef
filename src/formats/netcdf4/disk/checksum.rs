//! The checksum of HDF5's metadata.

/// Bob Jenkins's `hashlittle`, with a seed of zero.
pub fn lookup3(bytes: &[u8]) -> u32 {
    const BLOCK_BYTES: usize = 12;
    const MIX_ROTATIONS: [u32; 6] = [4, 6, 8, 16, 19, 4];
    const FINAL_ROTATIONS: [u32; 7] = [14, 11, 25, 16, 4, 14, 24];

    let mut state = [0xDEAD_BEEF_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(BLOCK_BYTES).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; BLOCK_BYTES];
        padded[..block.len()].copy_from_slice(block);
        for (sum, word) in state.iter_mut().zip(padded.as_chunks().0) {
            *sum = sum.wrapping_add(u32::from_le_bytes(*word));
        }
        if blocks.peek().is_some() {
            for (round, rotation) in MIX_ROTATIONS.into_iter().enumerate() {
                let (this, next, previous) = (round % 3, (round + 1) % 3, (round + 2) % 3);
                state[this] = state[this].wrapping_sub(state[previous]) ^ state[previous].rotate_left(rotation);
                state[previous] = state[previous].wrapping_add(state[next]);
            }
        } else {
            for (round, rotation) in FINAL_ROTATIONS.into_iter().enumerate() {
                let (this, previous) = ((round + 2) % 3, (round + 1) % 3);
                state[this] = (state[this] ^ state[previous]).wrapping_sub(state[previous].rotate_left(rotation));
            }
        }
    }
    state[2]
}

#[cfg(test)]
mod tests {
    #[test]
    fn lookup3_gives_its_published_values() {
        assert_eq!(super::lookup3(b""), 0xDEAD_BEEF);
        assert_eq!(super::lookup3(b"Four score and seven years ago"), 0x1777_0551);
    }
}
