//! Random parts of every kind, each with the plain list of the elements that it stands for.

use fastrand::Rng;
use fcoll::dataset::Part;
use fcoll::{Block, Grid, Hyperslab, IndexMap};

pub struct Listed {
    pub part: Part,
    /// For each element in memory, its flat index in the array, or `None` for a ghost cell.
    pub slots: Vec<Option<u64>>,
}

/// A part for each rank. They may overlap and leave holes, or else tile the array.
pub fn decomposition(random: &mut Rng, whole: &[u64], ranks: usize, is_read: bool) -> Vec<Listed> {
    if whole.is_empty() {
        return (0..ranks).map(|_| Listed { part: Part::all(&[]), slots: vec![Some(0)] }).collect();
    }
    if random.u8(..3) == 0 {
        let (grid, ghosts) = (Grid::balanced(ranks, whole.len()), random.u64(..3));
        return (0..ranks).map(|rank| of_blocks(whole, &[grid.block(rank, whole)], ghosts)).collect();
    }
    let any_part = |_| match random.u8(..8) {
        _ if whole.contains(&0) => of_blocks(whole, &[], 0),
        0 => of_blocks(whole, &[], 0),
        1 => of_slab(random, whole),
        2 => of_map(random, whole, is_read),
        3 => of_blocks(whole, &[block(random, whole), block(random, whole), block(random, whole)], random.u64(..2)),
        _ => of_blocks(whole, &[block(random, whole)], random.u64(..2)),
    };
    (0..ranks).map(any_part).collect()
}

fn block(random: &mut Rng, whole: &[u64]) -> Block {
    let start: Vec<u64> = whole.iter().map(|&length| if random.bool() { 0 } else { random.u64(..length) }).collect();
    let length =
        |(whole, start): (&u64, &u64)| if random.bool() { whole - start } else { random.u64(1..=whole - start) };
    Block { shape: whole.iter().zip(&start).map(length).collect(), start }
}

/// The flat index of every combination of positions along the axes, in C order.
fn flatten(whole: &[u64], axes: impl Iterator<Item = Vec<Option<u64>>>) -> Vec<Option<u64>> {
    let mut slots = vec![Some(0)];
    for (positions, length) in axes.zip(whole) {
        let extend = |outer: Option<u64>| positions.iter().map(move |&inner| Some(outer? * length + inner?));
        slots = slots.into_iter().flat_map(extend).collect();
    }
    slots
}

fn of_blocks(whole: &[u64], blocks: &[Block], ghosts: u64) -> Listed {
    let margin = || (0..ghosts).map(|_| None);
    let axis =
        |(&start, &length): (&u64, &u64)| margin().chain((start..start + length).map(Some)).chain(margin()).collect();
    let slots =
        blocks.iter().flat_map(|block| flatten(whole, block.start.iter().zip(&block.shape).map(axis))).collect();
    let part = Part::blocks(whole, blocks);
    Listed { part: if ghosts > 0 { part.with_ghosts(ghosts) } else { part }, slots }
}

fn of_slab(random: &mut Rng, whole: &[u64]) -> Listed {
    let (mut starts, mut strides, mut counts, mut blocks, mut axes) = (vec![], vec![], vec![], vec![], vec![]);
    for &length in whole {
        let start = random.u64(..length.min(3));
        let block = random.u64(1..=(length - start).min(3));
        let stride = block + random.u64(..3);
        let count = (length - start - block) / stride + 1;
        axes.push((0..count * block).map(|at| Some(start + at / block * stride + at % block)).collect());
        starts.push(start);
        strides.push(stride);
        counts.push(count);
        blocks.push(block);
    }
    let part = Part::slab(whole, &Hyperslab::new(&starts, &strides, &counts, &blocks));
    Listed { part, slots: flatten(whole, axes.into_iter()) }
}

fn of_map(random: &mut Rng, whole: &[u64], may_repeat: bool) -> Listed {
    let elements: u64 = whole.iter().product();
    let mut slots: Vec<Option<u64>> = (0..elements.min(5000)).map(|_| Some(random.u64(..elements))).collect();
    if !may_repeat {
        slots.sort_unstable();
        slots.dedup();
    }
    slots.push(None);
    random.shuffle(&mut slots);
    Listed { part: Part::mapped(whole, &IndexMap::new(slots.iter().copied()).unwrap()), slots }
}
