//! Kernels for the awkward cases: padding, transposition, imbalance, gaps, growth and disorder.

use anyhow::{Result, ensure};

use super::layout::{Layout, WORD_BYTES};
use super::sizes::{GHOSTS, cube_side, round_down, share};
use super::{Design, RankPart, Tiling, Variables};

/// `struct { u8, [f64; 3], i32 }` in memory and packed in the file, where the ranks take turns with 1,024 at a time.
pub fn structs(share_bytes: u64, ranks: u64) -> Design {
    const PACKED_BYTES: u64 = 29;
    const PADDED_BYTES: u64 = 40;
    let per_turn = (share_bytes / PACKED_BYTES).min(1024);
    let count = round_down(share_bytes / PACKED_BYTES, per_turn);
    let turn_bytes = per_turn * PACKED_BYTES;
    Design::new(ranks * count * PACKED_BYTES, 1, Tiling::Dense, move |rank| {
        let members = [(0, 1), (8, 24), (32, 4)].map(|(offset, len_bytes)| (offset, Layout::Byte.times(len_bytes)));
        let memory = Layout::Struct(members.into()).every(PADDED_BYTES).times(count);
        let file = Layout::Byte.times(turn_bytes).every(ranks * turn_bytes);
        RankPart::gathered(rank * turn_bytes, file, memory, count * PACKED_BYTES, count * PADDED_BYTES)
    })
}

/// A Fortran program's columns, written to a file in C order.
pub fn transposed(words: u64, ranks: u64) -> Design {
    let side = words.isqrt();
    Design::new(side * side * WORD_BYTES, 1, Tiling::Dense, move |rank| {
        let columns = share(side, ranks, rank);
        let width = columns.end - columns.start;
        let file = Layout::subarray(&[side; 2], &[side, width], &[0, columns.start]);
        let row = Layout::Word.strided(width, 1, side * WORD_BYTES);
        let bytes = side * width * WORD_BYTES;
        RankPart::gathered(0, file, row.strided(side, 1, WORD_BYTES), bytes, bytes)
    })
}

/// Multi-partitioning: a grid of five words per point is cut into q³ cells, of which each of q² ranks has one in
/// every slab along every axis.
pub fn btio(words: u64, ranks: u64) -> Result<Design> {
    const POINT_WORDS: u64 = 5;
    let ways = ranks.isqrt();
    ensure!(ways * ways == ranks, "the btio kernel needs a square number of ranks (1, 4, 9, 16 ...), not {ranks}");
    let side = cube_side(words / POINT_WORDS);
    Ok(Design::new(side.pow(3) * POINT_WORDS * WORD_BYTES, 1, Tiling::Dense, move |rank| {
        let (mut in_file, mut in_memory, mut bytes, mut memory_bytes) = (Vec::new(), Vec::new(), 0, 0);
        for slab in 0..ways {
            let place = [slab, (rank / ways + ways - slab) % ways, (rank + slab) % ways];
            let [z, y, x] = place.map(|index| share(side, ways, index));
            let cell = [z.end - z.start, y.end - y.start, x.end - x.start, POINT_WORDS];
            let padded = [cell[0] + 2 * GHOSTS, cell[1] + 2 * GHOSTS, cell[2] + 2 * GHOSTS, POINT_WORDS];
            let start = [z.start, y.start, x.start, 0];
            in_file.push((0, Layout::subarray(&[side, side, side, POINT_WORDS], &cell, &start)));
            in_memory.push((memory_bytes, Layout::subarray(&padded, &cell, &[GHOSTS, GHOSTS, GHOSTS, 0])));
            bytes += cell.iter().product::<u64>() * WORD_BYTES;
            memory_bytes += padded.iter().product::<u64>() * WORD_BYTES;
        }
        RankPart::gathered(0, Layout::Struct(in_file), Layout::Struct(in_memory), bytes, memory_bytes)
    }))
}

/// In every round, rank 0 has nine times the bytes of all the others, which have 64 each.
pub fn skewed(size_bytes: u64, ranks: u64) -> Design {
    const PIECE_BYTES: u64 = 64;
    let others_bytes = (ranks - 1) * PIECE_BYTES;
    let first_bytes = 9 * others_bytes.max(PIECE_BYTES);
    let round_bytes = first_bytes + others_bytes;
    let rounds = size_bytes / round_bytes;
    Design::new(rounds * round_bytes, 1, Tiling::Dense, move |rank| {
        let (offset_bytes, piece_bytes) =
            if rank == 0 { (0, first_bytes) } else { (first_bytes + (rank - 1) * PIECE_BYTES, PIECE_BYTES) };
        RankPart::through_view(offset_bytes, Layout::run(piece_bytes).every(round_bytes), 1, rounds * piece_bytes)
    })
}

/// Ranks 0, 8, 16 ... take turns with 512 bytes; the rest join the call with nothing.
pub fn idle(size_bytes: u64, ranks: u64) -> Design {
    const PIECE_BYTES: u64 = 512;
    const ONE_IN: u64 = 8;
    let busy_ranks = ranks.div_ceil(ONE_IN);
    let share_bytes = round_down(size_bytes / busy_ranks, PIECE_BYTES);
    Design::new(busy_ranks * share_bytes, 1, Tiling::Dense, move |rank| {
        let file = Layout::run(PIECE_BYTES).every(busy_ranks * PIECE_BYTES);
        let bytes = if rank.is_multiple_of(ONE_IN) { share_bytes } else { 0 };
        RankPart::through_view(rank / ONE_IN * PIECE_BYTES, file, 1, bytes)
    })
}

/// The ranks take turns with 512 bytes within each island.
pub fn sparse(share_bytes: u64, ranks: u64) -> Design {
    const PIECE_BYTES: u64 = 512;
    const ISLAND_BYTES: u64 = 256 << 10;
    const SPREAD: u64 = 64;
    let round_bytes = ranks * PIECE_BYTES;
    // Small sizes get smaller islands, so that there is still a gap.
    let rounds = (ISLAND_BYTES / round_bytes).min(share_bytes / PIECE_BYTES / 2).max(1);
    let share_bytes = round_down(share_bytes, rounds * PIECE_BYTES);
    Design::new(ranks * share_bytes, 1, Tiling::Unknown, move |rank| {
        let island = Layout::Word.strided(rounds, PIECE_BYTES / WORD_BYTES, round_bytes);
        RankPart::through_view(rank * PIECE_BYTES, island.every(SPREAD * rounds * round_bytes), 1, share_bytes)
    })
}

/// Each step sets a new view past the end of the file. Blocks are an odd number of words, so none is page-aligned.
pub fn append(share_bytes: u64, ranks: u64) -> Design {
    const STEPS: u64 = 64;
    let words = share_bytes / WORD_BYTES / STEPS;
    let block_bytes = words.saturating_sub(1 - words % 2) * WORD_BYTES;
    Design::new(STEPS * ranks * block_bytes, STEPS, Tiling::RankOrder, move |rank| {
        RankPart::through_views(
            (0..STEPS).map(|step| (step * ranks + rank) * block_bytes),
            Layout::Word,
            1,
            block_bytes,
        )
    })
}

/// Each rank holds a stretch of a pseudo-random permutation of the file's words.
pub fn shuffled(words: u64, ranks: u64) -> Design {
    let bits = words.next_power_of_two().ilog2().max(2);
    // Odd multipliers and right shifts each permute the numbers of `bits` bits. Applying a permutation until the
    // result is below `words` permutes those too.
    let scramble = move |number: u64| {
        (0..3).fold(number, |number, _| {
            let mixed = (number + 1).wrapping_mul(0x2545_F491_4F6C_DD1D) % (1 << bits);
            mixed ^ (mixed >> (bits / 2))
        })
    };
    let element = move |slot| std::iter::successors(Some(scramble(slot)), |&n| Some(scramble(n))).find(|&n| n < words);
    Design::new(words * WORD_BYTES, 1, Tiling::Dense, move |rank| {
        RankPart::mapped(Variables {
            count: 1,
            elements: words,
            indices: share(words, ranks, rank).map(element).collect(),
        })
    })
}
