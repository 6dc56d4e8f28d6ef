//! The kernels by name, and the ten that stand for common simulation output.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use clap::ValueEnum;
use fcoll::Grid;

use super::layout::{Layout, WORD_BYTES};
use super::sizes::{GHOSTS, cube_side, round_down, share};
use super::{Deal, Design, RankPart, Tiling, corners};

/// A built-in access pattern.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kernel {
    /// One block per rank
    Contiguous,
    /// 47,008-byte records in turn (IO500's hard case)
    Records,
    /// 3-D blocks, with ghost cells in memory
    Cube,
    /// A 2-D block-cyclic matrix, with 128-byte rows
    Tiles,
    /// 40-byte records in turn
    Cells,
    /// 8-byte words in turn
    Cyclic,
    /// Mesh blocks with guard cells and 24 interleaved variables, as in FLASH
    Amr,
    /// Runs of 8 to 128 bytes, dealt at random
    Irregular,
    /// Four calls, each leaving holes
    Fields,
    /// Many calls of 4 KiB per rank
    Small,
    /// Pieces of --piece bytes in turn
    Pieces,
    /// 29-byte records, held in 40-byte structs with padding
    Structs,
    /// Column blocks of a matrix that memory holds transposed
    Transposed,
    /// The diagonal blocks of the NAS BT-IO benchmark, on a square number of ranks
    Btio,
    /// Rank 0 holds 90% of the data
    Skewed,
    /// Only every eighth rank has data
    Idle,
    /// Islands of 256 KiB, with gaps 63 times as long
    Sparse,
    /// 64 steps that each append a block per rank
    Append,
    /// Single words in random order, through an index map
    Shuffled,
}

impl Kernel {
    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// The largest instance that moves at most `size_bytes`.
    pub(super) fn design(self, size_bytes: u64, piece_bytes: u64, ranks: u64) -> Result<Design> {
        let words = size_bytes / WORD_BYTES;
        let share_bytes = words / ranks * WORD_BYTES;
        let in_one_call = |piece_bytes| in_turn(ranks, piece_bytes, 1, round_down(share_bytes, piece_bytes));
        Ok(match self {
            Self::Contiguous => in_one_call(share_bytes),
            Self::Records => in_one_call(47_008),
            Self::Cube => cube(words, ranks),
            Self::Tiles => tiles(words, ranks),
            Self::Cells => in_one_call(40),
            Self::Cyclic => in_one_call(8),
            Self::Amr => amr(words, ranks),
            Self::Irregular => irregular(words, ranks),
            Self::Fields => fields(share_bytes, ranks),
            Self::Small => {
                let calls = share_bytes / 4096;
                in_turn(ranks, 256, calls, round_down(share_bytes / calls.max(1), 256))
            }
            Self::Pieces => in_one_call(piece_bytes),
            Self::Structs => corners::structs(share_bytes, ranks),
            Self::Transposed => corners::transposed(words, ranks),
            Self::Btio => corners::btio(words, ranks)?,
            Self::Skewed => corners::skewed(size_bytes, ranks),
            Self::Idle => corners::idle(size_bytes, ranks),
            Self::Sparse => corners::sparse(share_bytes, ranks),
            Self::Append => corners::append(share_bytes, ranks),
            Self::Shuffled => corners::shuffled(words, ranks),
        })
    }
}

/// The ranks take turns with pieces of `piece_bytes`, and each moves `call_bytes` per call.
pub(super) fn in_turn(ranks: u64, piece_bytes: u64, calls: u64, call_bytes: u64) -> Design {
    let tiling = if call_bytes == piece_bytes { Tiling::RankOrder } else { Tiling::Dense };
    Design::new(ranks * calls * call_bytes, calls, tiling, move |rank| {
        RankPart::through_view(
            rank * piece_bytes,
            Layout::run(piece_bytes).every(ranks * piece_bytes),
            calls,
            call_bytes,
        )
    })
}

/// The most even factors of `ranks`, smallest first: the fastest axis is cut most often.
fn ways<const AXES: usize>(ranks: u64) -> [u64; AXES] {
    let grid = Grid::balanced(ranks as usize, AXES);
    let mut ways = std::array::from_fn(|axis| grid.shape()[axis]);
    ways.sort_unstable();
    ways
}

fn cube(words: u64, ranks: u64) -> Design {
    let (side, ways) = (cube_side(words), ways::<3>(ranks));
    Design::new(side.pow(3) * WORD_BYTES, 1, Tiling::Dense, move |rank| {
        let place = [rank / (ways[1] * ways[2]), rank / ways[2] % ways[1], rank % ways[2]];
        let spans = [0, 1, 2].map(|axis| share(side, ways[axis], place[axis]));
        let (start, block) = (spans.clone().map(|span| span.start), spans.map(|span| span.end - span.start));
        let padded = block.map(|len| len + 2 * GHOSTS);
        let [bytes, memory_bytes] = [block, padded].map(|shape| shape.iter().product::<u64>() * WORD_BYTES);
        let file = Layout::subarray(&[side; 3], &block, &start);
        RankPart::gathered(0, file, Layout::subarray(&padded, &block, &[GHOSTS; 3]), bytes, memory_bytes)
    })
}

fn tiles(words: u64, ranks: u64) -> Design {
    const TILE_SIDE: u64 = 16;
    let (side, grid) = (words.isqrt(), ways::<2>(ranks));
    let lines = move |ways: u64, place: u64| {
        let round = ways * TILE_SIDE;
        side / round * TILE_SIDE + (side % round).saturating_sub(place * TILE_SIDE).min(TILE_SIDE)
    };
    Design::new(side * side * WORD_BYTES, 1, Tiling::Dense, move |rank| {
        let bytes = lines(grid[0], rank / grid[1]) * lines(grid[1], rank % grid[1]) * WORD_BYTES;
        RankPart::through_view(
            0,
            Layout::BlockCyclic { rank: rank as usize, side, tile_side: TILE_SIDE, grid },
            1,
            bytes,
        )
    })
}

/// Memory keeps a cell's variables together; the file keeps a variable's cells together.
fn amr(words: u64, ranks: u64) -> Design {
    const VARIABLES: u64 = 24;
    const INNER: u64 = 8;
    const GUARDS: u64 = 4;
    const OUTER: u64 = INNER + 2 * GUARDS;
    let blocks = words / ranks / (VARIABLES * INNER.pow(3));
    let cells = blocks * INNER.pow(3);
    let variable_bytes = cells * WORD_BYTES;
    Design::new(ranks * VARIABLES * variable_bytes, 1, Tiling::Dense, move |rank| {
        let whole = [blocks, OUTER, OUTER, OUTER, VARIABLES];
        let variable = Layout::subarray(&whole, &[blocks, INNER, INNER, INNER, 1], &[0, GUARDS, GUARDS, GUARDS, 0]);
        RankPart::gathered(
            rank * variable_bytes,
            Layout::Word.strided(VARIABLES, cells, ranks * variable_bytes),
            variable.strided(VARIABLES, 1, WORD_BYTES),
            VARIABLES * variable_bytes,
            whole.iter().product::<u64>() * WORD_BYTES,
        )
    })
}

/// Knuth's MMIX generator, from the seed 1, picks each run's length and owner.
fn irregular(words: u64, ranks: u64) -> Design {
    let deal = move |wanted: Range<usize>| {
        let mut lists = vec![(Vec::new(), Vec::new()); wanted.len()];
        let (mut random, mut next_word) = (1_u64, 0);
        while next_word < words {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let len = (1 + (random >> 60)).min(words - next_word);
            let owner = ((random >> 32) % (1 << 20) % ranks) as usize;
            if wanted.contains(&owner) {
                let (lens, offsets_bytes) = &mut lists[owner - wanted.start];
                lens.push(len);
                offsets_bytes.push((next_word * WORD_BYTES).cast_signed());
            }
            next_word += len;
        }
        let part = |(lens, offsets_bytes): (Vec<u64>, Vec<i64>)| {
            let bytes = lens.iter().sum::<u64>() * WORD_BYTES;
            RankPart::through_view(0, Layout::Indexed { lens, offsets_bytes }, 1, bytes)
        };
        lists.into_iter().map(part).collect()
    };
    Design {
        bytes: words * WORD_BYTES,
        calls: 1,
        tiling: Tiling::Dense,
        declared: BTreeMap::new(),
        deal: Deal::Together(Box::new(deal)),
    }
}

/// Each rank has a block of records, and writes one field of all of them per call.
fn fields(share_bytes: u64, ranks: u64) -> Design {
    const FIELDS: u64 = 4;
    const FIELD_BYTES: u64 = 64;
    const RECORD_BYTES: u64 = FIELDS * FIELD_BYTES;
    let records = share_bytes / RECORD_BYTES;
    Design::new(ranks * records * RECORD_BYTES, FIELDS, Tiling::Dense, move |rank| {
        let one_field = Layout::Word.strided(records, FIELD_BYTES / WORD_BYTES, RECORD_BYTES);
        let offsets = (0..FIELDS).map(|field| rank * records * RECORD_BYTES + field * FIELD_BYTES);
        RankPart::through_views(offsets, one_field, 1, records * FIELD_BYTES)
    })
}
