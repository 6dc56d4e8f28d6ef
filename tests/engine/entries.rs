//! Random entries of a call, each with a plain list of the bytes that it names in the file and in memory.

use std::ops::Range;

use fastrand::Rng;
use fcoll::{Datatype, IndexMap, Primitive, ReadBatch, Sink, Source, View, WriteBatch};

use crate::typemap::{Typemap, pieces, random_bytes};

/// An odd size, so that windows split elements.
const ELEMENT_BYTES: usize = 12;

pub struct Entry {
    pub place: Place,
    /// The layout of the buffer, unless it is contiguous or mapped.
    memory_type: Option<Datatype>,
    pub buffer: Vec<u8>,
    /// The model: byte `n` of the one list is byte `n` of the other.
    pub in_file: Vec<Range<usize>>,
    in_memory: Vec<Range<usize>>,
}

pub enum Place {
    Viewed { view: View, position: u64 },
    Mapped { offset: u64, map: IndexMap },
}

/// How large a call is.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// About how much of the file it spans.
    pub span_bytes: usize,
    /// The least size of an element, which keeps the model of a large call quick.
    pub grain_bytes: usize,
}

impl Entry {
    pub fn source(&self) -> Source<'_> {
        match &self.memory_type {
            Some(datatype) => Source::with_layout(&self.buffer, datatype, 1),
            None => Source::from(&self.buffer),
        }
    }

    pub fn sink<'a>(&self, buffer: &'a mut [u8]) -> Sink<'a> {
        match &self.memory_type {
            Some(datatype) => Sink::with_layout(buffer, datatype, 1),
            None => Sink::from(buffer),
        }
    }

    pub fn push_write<'a>(&'a self, batch: &mut WriteBatch<'a>) {
        match &self.place {
            Place::Viewed { view, position } => batch.push_view(view, *position, self.source()),
            Place::Mapped { offset, map } => {
                batch.push_mapped(*offset, map, self.buffer.as_chunks::<ELEMENT_BYTES>().0)
            }
        }
    }

    pub fn push_read<'a>(&self, batch: &mut ReadBatch<'a>, buffer: &'a mut [u8]) {
        match &self.place {
            Place::Viewed { view, position } => batch.push_view(view, *position, self.sink(buffer)),
            Place::Mapped { offset, map } => batch.push_mapped(*offset, map, buffer.as_chunks_mut::<ELEMENT_BYTES>().0),
        }
    }

    /// What writing this entry does to a file.
    pub fn write_to(&self, file: &mut Vec<u8>) {
        extend_to(file, self.in_file.iter().map(|piece| piece.end).max().unwrap_or(0));
        self.for_each_pair(|in_file, in_memory| file[in_file].copy_from_slice(&self.buffer[in_memory]));
    }

    /// The buffer after reading this entry from a file.
    pub fn read_from(&self, file: &[u8]) -> Vec<u8> {
        let mut buffer = self.buffer.clone();
        self.for_each_pair(|in_file, in_memory| {
            let found = &file[in_file.start.min(file.len())..in_file.end.min(file.len())];
            buffer[in_memory][..found.len()].copy_from_slice(found);
        });
        buffer
    }

    /// How many bytes of a file of this length the entry names. A map's duplicates count once.
    pub fn bytes_within(&self, file_bytes: usize) -> u64 {
        let mut pieces = self.in_file.clone();
        pieces.sort_by_key(|piece| piece.start);
        pieces.dedup();
        pieces.iter().map(|piece| piece.end.min(file_bytes).saturating_sub(piece.start) as u64).sum()
    }

    fn for_each_pair(&self, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let (mut memory_pieces, mut in_memory) = (self.in_memory.iter().cloned(), 0..0);
        for mut in_file in self.in_file.iter().cloned() {
            while !in_file.is_empty() {
                if in_memory.is_empty() {
                    in_memory = memory_pieces.next().unwrap();
                }
                let len = in_file.len().min(in_memory.len());
                visit(in_file.start..in_file.start + len, in_memory.start..in_memory.start + len);
                in_file.start += len;
                in_memory.start += len;
            }
        }
    }

    /// The bytes `stream` of a file type with the pieces `tile`, from `offset` on.
    fn viewed(random: &mut Rng, scale: Scale, offset: usize, (file_type, tile): &Tile, stream: Range<usize>) -> Self {
        let in_file = tiled(tile, offset as i64, file_type.extent(), stream.clone());
        let (memory_type, in_memory) = random_memory(random, scale, stream.len());
        let buffer = random_bytes(random, in_memory.iter().map(|piece| piece.end).max().unwrap_or(0));
        let place = Place::Viewed { view: View::new(offset as u64, file_type), position: stream.start as u64 };
        Self { place, memory_type, buffer, in_file, in_memory }
    }

    pub fn contiguous(random: &mut Rng, scale: Scale, range: Range<usize>) -> Self {
        let (memory_type, in_memory) = random_memory(random, scale, range.len());
        let buffer = random_bytes(random, in_memory.iter().map(|piece| piece.end).max().unwrap_or(0));
        let place = Place::Viewed { view: View::default(), position: range.start as u64 };
        let in_file = Vec::from_iter((!range.is_empty()).then_some(range));
        Self { place, memory_type, buffer, in_file, in_memory }
    }

    fn mapped(random: &mut Rng, offset: usize, map: &IndexMap, indices: &[Option<u64>]) -> Self {
        let element = |base: usize, index: usize| base + index * ELEMENT_BYTES..base + (index + 1) * ELEMENT_BYTES;
        let used = indices.iter().enumerate().filter_map(|(slot, index)| Some((slot, (*index)? as usize)));
        let (in_memory, in_file) = used.map(|(slot, index)| (element(0, slot), element(offset, index))).unzip();
        let buffer = random_bytes(random, indices.len() * ELEMENT_BYTES);
        Self {
            place: Place::Mapped { offset: offset as u64, map: map.clone() },
            memory_type: None,
            buffer,
            in_file,
            in_memory,
        }
    }
}

/// Adds zeros. `Vec::resize` goes byte by byte in an unoptimised build.
pub fn extend_to(file: &mut Vec<u8>, len: usize) {
    file.extend_from_slice(&vec![0; len.saturating_sub(file.len())]);
}

/// A datatype, and the (offset, length) pieces that it should have.
type Tile = (Datatype, Vec<(i64, u64)>);

/// Where the bytes `stream` of the endless tiling lie.
fn tiled(tile: &[(i64, u64)], offset: i64, extent: i64, stream: Range<usize>) -> Vec<Range<usize>> {
    let (mut ranges, mut position) = (Vec::new(), 0);
    for (number, &(start, len)) in tile.iter().cycle().enumerate() {
        if position >= stream.end {
            break;
        }
        let (start, len) = ((offset + (number / tile.len()) as i64 * extent + start) as usize, len as usize);
        let (skip, keep) = (stream.start.saturating_sub(position), len.min(stream.end - position));
        ranges.extend((skip < keep).then(|| start + skip..start + keep));
        position += len;
    }
    ranges
}

fn random_tile(random: &mut Rng, scale: Scale) -> Tile {
    if scale.grain_bytes == 1 {
        let depth = random.u32(1..3);
        let model = Typemap::random_ascending(random, depth);
        return (model.datatype.clone(), pieces(&model.bytes(1)));
    }
    let runs: Vec<_> = (0..random.i64(1..4)).map(|run| (4 * run + random.i64(0..2), random.u64(1..4))).collect();
    let grain = scale.grain_bytes as u64;
    let runs: Vec<_> = runs.iter().map(|&(start, len)| (start * grain as i64, len * grain)).collect();
    tile_of(runs, 13 * scale.grain_bytes)
}

fn tile_of(runs: Vec<(i64, u64)>, extent: usize) -> Tile {
    let datatype = Datatype::primitive(Primitive::U8).hindexed_from(runs.iter().map(|&(start, len)| (len, start)));
    (datatype.unwrap().resized(0, extent as i64).unwrap(), runs)
}

/// Contiguous memory, or copies of a random type, forwards or backwards, and then a few plain bytes.
fn random_memory(random: &mut Rng, scale: Scale, len: usize) -> (Option<Datatype>, Vec<Range<usize>>) {
    if random.bool() {
        return (None, Vec::from_iter((len > 0).then_some(0..len)));
    }
    let (unit, tile) = random_tile(random, scale);
    let (count, rest) = (len / unit.size() as usize, len % unit.size() as usize);
    let end = count as i64 * unit.extent();
    let (first, stride) = if random.bool() { (0, unit.extent()) } else { (end - unit.extent(), -unit.extent()) };
    let mut ranges = tiled(&tile, first, stride, 0..len - rest);
    ranges.extend((rest > 0).then(|| end as usize..end as usize + rest));
    let members = [(count as u64, first, unit.resized(0, stride).unwrap()), (rest as u64, end, Datatype::byte())];
    (Some(Datatype::structure(&members).unwrap()), ranges)
}

/// The entries of each rank for one call.
pub fn random_call(random: &mut Rng, ranks: usize, scale: Scale) -> Vec<Vec<Entry>> {
    let start = [0, 4096, random.usize(..scale.span_bytes / 4)][random.usize(..3)];
    let mut call = match random.u32(0..7) {
        0 | 1 => (0..ranks).map(|_| scattered(random, scale)).collect(),
        2 => blocks(random, ranks, scale, start),
        3 if scale.grain_bytes == 1 => mapped(random, ranks, scale, start),
        _ => interleaved(random, ranks, scale, start),
    };
    if random.u32(0..4) == 0 {
        let offset = random.usize(..scale.span_bytes);
        let header = offset..offset + random.usize(..100);
        call[random.usize(..ranks)].push(Entry::contiguous(random, scale, header));
    }
    call
}

/// Unrelated entries, which overlap and leave holes as they happen to.
fn scattered(random: &mut Rng, scale: Scale) -> Vec<Entry> {
    let entry = |random: &mut Rng| {
        let tile = random_tile(random, scale);
        let (size, offset) = (tile.0.size() as usize, random.usize(..scale.span_bytes / 2));
        let (skip, len) =
            (random.usize(..2 * size), random.usize(..=scale.span_bytes * size / tile.0.extent() as usize / 2));
        Entry::viewed(random, scale, offset, &tile, skip..skip + len)
    };
    (0..random.usize(0..4)).map(|_| entry(random)).collect()
}

/// One block for each rank, in any order, some of them empty.
fn blocks(random: &mut Rng, ranks: usize, scale: Scale, start: usize) -> Vec<Vec<Entry>> {
    let (gap, mut end) = ([0, 0, 3, 5000][random.usize(..4)], start);
    let mut call: Vec<_> = (0..ranks)
        .map(|_| {
            let len = if random.u32(0..6) == 0 { 0 } else { random.usize(..2 * scale.span_bytes / ranks) };
            end += len + gap;
            vec![Entry::contiguous(random, scale, end - gap - len..end - gap)]
        })
        .collect();
    if random.bool() {
        random.shuffle(&mut call);
    }
    call
}

/// A period cut into runs that are dealt out. With flaws, a few go to nobody and as many to two ranks.
fn interleaved(random: &mut Rng, ranks: usize, scale: Scale, start: usize) -> Vec<Vec<Entry>> {
    let (in_turn, has_flaws) = (random.u32(0..3) == 0, random.bool());
    let unit = scale.grain_bytes * [1, 1, 3, 8, 130][random.usize(..5)];
    let wanted_runs =
        if in_turn { ranks + usize::from(has_flaws) } else { [20, 600 * ranks, 3000 * ranks][random.usize(..3)] };
    let (mut runs, mut period) = (vec![Vec::new(); ranks + 1], 0);
    for number in 0..wanted_runs.min((scale.span_bytes / unit / 2).max(1)) {
        let len = if in_turn { unit } else { unit * random.usize(1..4) };
        let (owner, piece) = (if in_turn { number } else { random.usize(..ranks) }, (period as i64, len as u64));
        match random.u32(0..20) {
            0 if has_flaws && !in_turn => {}
            1 if has_flaws && !in_turn && ranks > 1 => {
                [owner, (owner + 1) % ranks].iter().for_each(|&it| runs[it].push(piece))
            }
            _ => runs[owner].push(piece),
        }
        period += len;
    }
    // The periods are one entry, or several that share the type.
    let periods = (scale.span_bytes / period).max(1);
    let cut = random.usize(0..=periods);
    let parts = if random.bool() { vec![(cut, periods), (0, cut)] } else { vec![(0, periods)] };
    let mut entries_of = |runs| {
        let tile = tile_of(runs, period);
        let size = tile.0.size() as usize;
        parts.iter().map(|(from, to)| Entry::viewed(random, scale, start, &tile, from * size..to * size)).collect()
    };
    runs.into_iter().take(ranks).map(&mut entries_of).collect()
}

/// Variables that share each rank's unsorted map, with skipped slots, duplicates and perhaps missing elements.
fn mapped(random: &mut Rng, ranks: usize, scale: Scale, start: usize) -> Vec<Vec<Entry>> {
    let variables = random.usize(1..4);
    let elements = (scale.span_bytes / ELEMENT_BYTES / variables).max(1);
    let mut maps = vec![Vec::new(); ranks];
    for element in 0..elements as u64 {
        let index = match random.u32(0..30) {
            0 => None,
            1 => Some(random.u64(..elements as u64)),
            _ => Some(element),
        };
        maps[random.usize(..ranks)].push(index);
    }
    let mut entries_of = |mut indices: Vec<Option<u64>>| {
        random.shuffle(&mut indices);
        let map = IndexMap::new(indices.iter().copied()).unwrap();
        let offsets = (0..variables).map(|variable| start + variable * elements * ELEMENT_BYTES);
        offsets.map(|offset| Entry::mapped(random, offset, &map, &indices)).collect()
    };
    maps.into_iter().map(&mut entries_of).collect()
}
