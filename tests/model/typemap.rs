//! The MPI standard's definition of a datatype, taken literally: a list with one entry for each primitive.
//!
//! A module that includes this one imports the library's `Datatype`, `Distribution`, `Order` and `Primitive`.

use fastrand::Rng;

use super::{Datatype, Distribution, Order, Primitive};

/// A datatype beside the type map that it should have.
#[derive(Clone)]
pub struct Typemap {
    pub datatype: Datatype,
    pub entries: Vec<(i64, Primitive)>,
    markers: Option<(i64, i64)>,
    /// The calls that built it, for failure messages.
    pub recipe: String,
}

impl Typemap {
    pub fn primitive(primitive: Primitive) -> Self {
        let (datatype, recipe) = (Datatype::primitive(primitive), format!("{primitive:?}"));
        Self { datatype, entries: vec![(0, primitive)], markers: None, recipe }
    }

    /// The lowest byte and one past the highest.
    pub fn true_bounds(&self) -> (i64, i64) {
        let low = self.entries.iter().map(|entry| entry.0).min();
        let high = self.entries.iter().map(|(offset, primitive)| offset + primitive.size() as i64).max();
        (low.unwrap_or(0), high.unwrap_or(0))
    }

    pub fn bounds(&self) -> (i64, i64) {
        let (low, high) = self.true_bounds();
        let alignment = self.entries.iter().map(|entry| entry.1.alignment()).max().unwrap_or(1);
        self.markers.unwrap_or((low, low + high.abs_diff(low).next_multiple_of(alignment) as i64))
    }

    pub fn extent(&self) -> i64 {
        let (lower, upper) = self.bounds();
        upper - lower
    }

    /// The offset of every byte of `count` copies, in stream order.
    pub fn bytes(&self, count: u64) -> Vec<i64> {
        let extent = self.extent();
        let one = || self.entries.iter().flat_map(|&(offset, primitive)| offset..offset + primitive.size() as i64);
        (0..count as i64).flat_map(|copy| one().map(move |offset| offset + copy * extent)).collect()
    }

    pub fn resized(&self, lower: i64, extent: i64) -> Self {
        Self {
            datatype: self.datatype.resized(lower, extent).unwrap(),
            entries: self.entries.clone(),
            markers: Some((lower, lower + extent)),
            recipe: format!("{}.resized({lower}, {extent})", self.recipe),
        }
    }

    pub fn hvector(&self, count: u64, len: u64, stride: i64) -> Self {
        let blocks = (0..count as i64).map(|block| (len, block * stride, self));
        let recipe = format!("{}.hvector({count}, {len}, {stride})", self.recipe);
        Self::of_blocks(self.datatype.hvector(count, len, stride).unwrap(), recipe, blocks)
    }

    pub fn hindexed(&self, lens: &[u64], offsets: &[i64]) -> Self {
        let blocks = lens.iter().zip(offsets).map(|(&len, &offset)| (len, offset, self));
        let recipe = format!("{}.hindexed({lens:?}, {offsets:?})", self.recipe);
        Self::of_blocks(self.datatype.hindexed(lens, offsets).unwrap(), recipe, blocks)
    }

    pub fn hindexed_block(&self, len: u64, offsets: &[i64]) -> Self {
        let recipe = format!("{}.hindexed_block({len}, {offsets:?})", self.recipe);
        let blocks = offsets.iter().map(|&offset| (len, offset, self));
        Self::of_blocks(self.datatype.hindexed_block(len, offsets).unwrap(), recipe, blocks)
    }

    pub fn structure(members: &[(u64, i64, Self)]) -> Self {
        let real: Vec<_> = members.iter().map(|(len, offset, it)| (*len, *offset, it.datatype.clone())).collect();
        let recipes: Vec<_> =
            members.iter().map(|(len, offset, it)| format!("({len}, {offset}, {})", it.recipe)).collect();
        let blocks = members.iter().map(|(len, offset, it)| (*len, *offset, it));
        Self::of_blocks(Datatype::structure(&real).unwrap(), format!("structure[{}]", recipes.join(", ")), blocks)
    }

    fn of_blocks<'a>(datatype: Datatype, recipe: String, blocks: impl Iterator<Item = (u64, i64, &'a Self)>) -> Self {
        let mut all = Self { datatype, entries: Vec::new(), markers: None, recipe };
        for (len, offset, member) in blocks {
            let extent = member.extent();
            for shift in (0..len as i64).map(|copy| offset + copy * extent) {
                all.entries.extend(member.entries.iter().map(|&(offset, primitive)| (offset + shift, primitive)));
                if let Some((lower, upper)) = member.markers {
                    let (least, most) = all.markers.unwrap_or((i64::MAX, i64::MIN));
                    all.markers = Some((least.min(lower + shift), most.max(upper + shift)));
                }
            }
        }
        all
    }

    /// The elements of an array for which `is_held(axis, index)` on every axis.
    fn of_array(
        &self,
        datatype: Datatype,
        call: String,
        whole: &[u64],
        order: Order,
        is_held: impl Fn(usize, u64) -> bool,
    ) -> Self {
        let mut fastest_first: Vec<usize> = (0..whole.len()).collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let holds = |&element: &u64| {
            let step = |rest: u64, &axis: &usize| is_held(axis, rest % whole[axis]).then(|| rest / whole[axis]);
            fastest_first.iter().try_fold(element, step).is_some()
        };
        let (elements, extent) = (whole.iter().product::<u64>(), self.extent());
        let blocks = (0..elements).filter(holds).map(|element| (1, element as i64 * extent, self));
        let held = Self::of_blocks(datatype, format!("{}.{call}", self.recipe), blocks);
        Self { markers: Some((0, elements as i64 * extent)), ..held }
    }

    /// Any constructors, with empty blocks, overlaps and negative strides.
    pub fn random(random: &mut Rng, depth: u32) -> Self {
        if depth == 0 {
            return Self::random_primitive(random);
        }
        let inner = Self::random(random, depth - 1);
        if inner.entries.len() > 300 {
            return inner;
        }
        let extent = inner.extent();
        let reach = 4 * extent.abs() + 8;
        let lens = |random: &mut Rng, blocks| (0..blocks).map(|_| random.u64(0..4)).collect::<Vec<_>>();
        let places =
            |random: &mut Rng, blocks, reach: i64| (0..blocks).map(|_| random.i64(-reach..reach)).collect::<Vec<_>>();
        let (count, len, blocks) = (random.u64(0..40).div_ceil(8), random.u64(0..24).div_ceil(8), random.usize(0..7));
        let (real, in_bytes) =
            (&inner.datatype, |steps: &[i64]| steps.iter().map(|it| it * extent).collect::<Vec<_>>());
        match random.u32(0..12) {
            0 => Self { datatype: real.contiguous(count).unwrap(), ..inner.hvector(1, count, 0) },
            1 => {
                let stride = random.i64(-4..7);
                Self {
                    datatype: real.vector(count, len, stride).unwrap(),
                    ..inner.hvector(count, len, stride * extent)
                }
            }
            2 => inner.hvector(count, len, random.i64(-reach..reach)),
            3 => {
                let (lens, steps) = (lens(random, blocks), places(random, blocks, 6));
                Self { datatype: real.indexed(&lens, &steps).unwrap(), ..inner.hindexed(&lens, &in_bytes(&steps)) }
            }
            4 => inner.hindexed(&lens(random, blocks), &places(random, blocks, reach)),
            5 => {
                let steps = places(random, blocks, 4);
                Self {
                    datatype: real.indexed_block(len, &steps).unwrap(),
                    ..inner.hindexed_block(len, &in_bytes(&steps))
                }
            }
            6 => inner.hindexed_block(len, &places(random, blocks, reach)),
            7 | 8 => {
                let mut member = |_| {
                    let depth = random.u32(0..depth);
                    let member = if random.bool() { inner.clone() } else { Self::random(random, depth) };
                    (random.u64(0..3), random.i64(-reach..reach), member)
                };
                Self::structure(&(0..count).map(&mut member).collect::<Vec<_>>())
            }
            9 => inner.resized(random.i64(-8..8), random.i64(-reach / 2..reach)),
            _ => inner.random_array_part(random),
        }
    }

    /// A type fit for a file view: it is not empty, and it ascends from offset 0 or later, also when tiled.
    pub fn random_ascending(random: &mut Rng, depth: u32) -> Self {
        if depth == 0 {
            return Self::random_primitive(random);
        }
        let inner = Self::random_ascending(random, depth - 1);
        if inner.entries.len() > 300 {
            return inner;
        }
        let (extent, grain) = (inner.extent(), [1, 8][random.usize(0..2)]);
        let mut end = 0;
        let mut place = |random: &mut Rng, bytes: i64| {
            let start = end + grain * random.i64(-2..6).max(0);
            end = start + bytes;
            start
        };
        let (blocks, len) = (random.u64(1..12), random.u64(1..4));
        let built = match random.u32(0..5) {
            0 => inner.hvector(blocks, len, len as i64 * extent + grain * random.i64(0..9)),
            1 => {
                let lens: Vec<u64> = (0..blocks).map(|_| random.u64(0..5)).collect();
                inner.hindexed(&lens, &lens.iter().map(|&len| place(random, len as i64 * extent)).collect::<Vec<_>>())
            }
            2 => {
                inner.hindexed_block(len, &(0..blocks).map(|_| place(random, len as i64 * extent)).collect::<Vec<_>>())
            }
            3 => {
                let other = Self::random_ascending(random, depth - 1);
                Self::structure(
                    &[&inner, &other, &inner].map(|it| (len, place(random, len as i64 * it.extent()), it.clone())),
                )
            }
            _ => inner.random_array_part(random),
        };
        if built.entries.is_empty() {
            inner
        } else {
            built.resized(0, built.true_bounds().1 + grain * random.i64(0..3))
        }
    }

    fn random_primitive(random: &mut Rng) -> Self {
        use Primitive::{F32, F64, I16, I64, LongDouble, U8};
        Self::primitive(random.choice([U8, U8, I16, F32, F64, I64, LongDouble]).unwrap())
    }

    fn random_array_part(&self, random: &mut Rng) -> Self {
        let dimensions = random.usize(1..4);
        let whole: Vec<u64> = (0..dimensions).map(|_| random.u64(1..=[14, 8, 5][dimensions - 1])).collect();
        let order = if random.bool() { Order::C } else { Order::Fortran };
        if random.bool() {
            let part: Vec<u64> = whole.iter().map(|&len| random.u64(0..=4 * len).div_ceil(4)).collect();
            let start: Vec<u64> = whole.iter().zip(&part).map(|(len, part)| random.u64(0..=len - part)).collect();
            let datatype = self.datatype.subarray_ordered(&whole, &part, &start, order).unwrap();
            let call = format!("subarray({whole:?}, {part:?}, {start:?}, {order:?})");
            let is_held = |axis: usize, index| (start[axis]..start[axis] + part[axis]).contains(&index);
            return self.of_array(datatype, call, &whole, order, is_held);
        }
        let grid: Vec<u64> = whole.iter().map(|_| random.u64(1..4)).collect();
        let place: Vec<u64> = grid.iter().map(|&ranks| random.u64(0..ranks)).collect();
        let rank = grid.iter().zip(&place).fold(0, |rank, (ranks, place)| rank * ranks + place);
        let mut distribute = |(&len, &ranks): (&u64, &u64)| match random.u32(0..4) {
            0 if ranks == 1 => Distribution::None,
            1 => Distribution::Block,
            2 => Distribution::BlockOf(len.div_ceil(ranks) + random.u64(0..3)),
            _ => Distribution::Cyclic(random.u64(1..4)),
        };
        let how: Vec<_> = whole.iter().zip(&grid).map(&mut distribute).collect();
        let datatype = self.datatype.darray(rank as usize, &whole, &how, &grid, order).unwrap();
        let call = format!("darray({rank}, {whole:?}, {how:?}, {grid:?}, {order:?})");
        self.of_array(datatype, call, &whole, order, |axis, index| {
            place[axis]
                == match how[axis] {
                    Distribution::None => 0,
                    Distribution::Block => index / whole[axis].div_ceil(grid[axis]),
                    Distribution::BlockOf(len) => index / len,
                    Distribution::Cyclic(len) => index / len % grid[axis],
                }
        })
    }
}

/// Byte offsets as (offset, length) pairs, with neighbours joined.
pub fn pieces(bytes: &[i64]) -> Vec<(i64, u64)> {
    bytes.chunk_by(|before, after| before + 1 == *after).map(|piece| (piece[0], piece.len() as u64)).collect()
}

/// They repeat after a large prime, because drawing megabytes takes seconds in an unoptimised build.
pub fn random_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut period = vec![0; len.clamp(1, 32_749)];
    random.fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}
