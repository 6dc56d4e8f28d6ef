//! Dataloops as bytes. Decoding rebuilds every node through its checking constructor, so any input is safe.
//!
//! A shape is a tag and little-endian fields, with its children in line. Below a sequence a subtree can occur more
//! than once: it is sent once after `KEEP`, and as `KEPT` with its number from then on.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cursor::Span;
use super::shape::{Kind, List, Placed, Shape};
use super::table::{Columns, Table, Word, with_columns};
use super::{Datatype, Layout, Placement, normalise};
use crate::{Error, ErrorKind, Result};

const DENSE: u8 = 0;
const REPEAT: u8 = 1;
const NARROW_LIST: u8 = 2;
const WIDE_LIST: u8 = 3;
const SEQUENCE: u8 = 4;
const KEEP: u8 = 5;
const KEPT: u8 = 6;

/// A range starts with one of these: a placement and the whole shape follow, or only the range's spans.
const PLACED_RANGE: u8 = 7;
const CUT_RANGE: u8 = 8;

/// Up to here, sending a whole shape is cheaper than cutting it.
const SMALL_DESCRIPTION_BYTES: usize = 512;

/// A cut range wraps its spans in a sequence, and some of them in a loop.
const MAX_DEPTH: usize = Datatype::MAX_NESTING + 2;

impl Layout {
    /// About the size of [`encode_shape`](Self::encode_shape)'s output.
    pub(crate) fn description_bytes(&self) -> usize {
        self.shape().summary().description_bytes
    }

    /// Appends the dataloop, for [`Shape::decode`] and [`place`](Self::place).
    pub(crate) fn encode_shape(&self, out: &mut Vec<u8>) {
        match self.shape() {
            Shape::Dense(_) => Shape::EMPTY.encode(out),
            shape => shape.encode(out),
        }
    }

    /// Appends a description of `stream` alone, with only the index entries that it touches.
    pub(crate) fn encode_range(&self, stream: Range<u64>, out: &mut Vec<u8>) {
        if self.description_bytes() <= SMALL_DESCRIPTION_BYTES {
            out.push(PLACED_RANGE);
            out.extend_from_slice(bytemuck::bytes_of(&self.placement_of(stream)));
            return self.encode_shape(out);
        }
        out.push(CUT_RANGE);
        let mut encoder = Encoder { out, kept: BTreeMap::new() };
        self.split(stream, &mut |offset, span| encoder.span(offset, span));
    }

    /// The range that [`encode_range`](Self::encode_range) described, renumbered from 0.
    pub(crate) fn decode_range(bytes: &[u8]) -> Result<Self> {
        let mut decoder = Decoder { bytes, kept: Vec::new() };
        match decoder.tag()? {
            PLACED_RANGE => {
                let placement: Placement = bytemuck::pod_read_unaligned(decoder.take(size_of::<Placement>())?);
                Self::place(&Shape::decode(decoder.bytes)?, placement)
            }
            CUT_RANGE => {
                let mut spans = Vec::new();
                while !decoder.bytes.is_empty() {
                    spans.push(decoder.member(1)?);
                }
                let Placed { offset, shape } = normalise::members(spans)?;
                Self::tiled(&shape, offset, 0, 0, shape.size())
            }
            _ => Err(malformed("it does not describe a range")),
        }
    }
}

impl Shape {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        Encoder { out, kept: BTreeMap::new() }.shape(self, false);
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let mut decoder = Decoder { bytes, kept: Vec::new() };
        let shape = decoder.shape(0)?;
        if decoder.bytes.is_empty() { Ok(shape) } else { Err(malformed("bytes follow its end")) }
    }
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    /// The number of each kept node, by address.
    kept: BTreeMap<usize, usize>,
}

impl Encoder<'_> {
    fn number(&mut self, number: u64) {
        self.out.extend_from_slice(&number.to_le_bytes());
    }

    fn header<const N: usize>(&mut self, tag: u8, fields: [u64; N]) {
        self.out.push(tag);
        fields.into_iter().for_each(|field| self.number(field));
    }

    fn shape(&mut self, shape: &Shape, may_recur: bool) {
        let Shape::Loop(node) = shape else {
            return self.header(DENSE, [shape.size()]);
        };
        if let Some(&number) = self.kept.get(&shape.id()) {
            return self.header(KEPT, [number as u64]);
        }
        if may_recur {
            self.out.push(KEEP);
        }
        match node.kind() {
            &Kind::Repeat { count, stride, ref body } => {
                self.header(REPEAT, [count, stride as u64]);
                self.shape(body, may_recur);
            }
            Kind::List(list) => self.entries(list, 0..list.len(), may_recur),
            Kind::Sequence(members) => {
                self.header(SEQUENCE, [members.len() as u64]);
                for member in members {
                    self.number(member.offset as u64);
                    self.shape(&member.shape, true);
                }
            }
        }
        if may_recur {
            self.kept.insert(shape.id(), self.kept.len());
        }
    }

    fn entries(&mut self, list: &List, entries: Range<usize>, may_recur: bool) {
        let tag = if matches!(list.table, Table::Narrow(_)) { NARROW_LIST } else { WIDE_LIST };
        let starts = if list.is_uniform() { 0..0 } else { entries.start..entries.end + 1 };
        self.header(tag, [list.step as u64, entries.len() as u64, starts.len() as u64]);
        with_columns!(&list.table, |columns| {
            self.column(&columns.offsets[entries]);
            self.column(&columns.starts[starts]);
        });
        self.shape(&list.unit, may_recur);
    }

    fn column<W: Word>(&mut self, words: &[W]) {
        if cfg!(target_endian = "little") {
            self.out.extend_from_slice(bytemuck::cast_slice(words));
        } else {
            words.iter().for_each(|word| self.out.extend_from_slice(bytemuck::bytes_of(&word.little_endian())));
        }
    }

    fn span(&mut self, offset: i64, span: Span<'_>) {
        match span {
            Span::Piece { len } => {
                self.number(offset as u64);
                self.header(DENSE, [len]);
            }
            Span::Copies { shape, count, stride } => {
                self.number(offset as u64);
                self.header(REPEAT, [count, stride as u64]);
                self.shape(shape, true);
            }
            Span::Entries { list, entries } => {
                self.number((offset + list.offset(entries.start)) as u64);
                self.entries(list, entries, true);
            }
        }
    }
}

struct Decoder<'a> {
    bytes: &'a [u8],
    kept: Vec<Shape>,
}

impl<'a> Decoder<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..len).ok_or_else(|| malformed("it ends early"))
    }

    fn tag(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    fn number(&mut self) -> Result<u64> {
        Ok(u64::from_le(bytemuck::pod_read_unaligned(self.take(8)?)))
    }

    /// A number that counts or indexes things in memory.
    fn index(&mut self) -> Result<usize> {
        Ok(usize::try_from(self.number()?).unwrap_or(usize::MAX))
    }

    fn shape(&mut self, depth: usize) -> Result<Shape> {
        if depth > MAX_DEPTH {
            Datatype::check_nesting(depth)?;
        }
        let first_tag = self.tag()?;
        let shape = match if first_tag == KEEP { self.tag()? } else { first_tag } {
            DENSE => Shape::dense(self.number()?),
            REPEAT => {
                let (count, stride) = (self.number()?, self.number()? as i64);
                self.shape(depth + 1)?.repeat(count, stride)
            }
            NARROW_LIST => self.list::<i32>(depth),
            WIDE_LIST => self.list::<i64>(depth),
            SEQUENCE => self.sequence(depth),
            KEPT => {
                let number = self.index()?;
                self.kept.get(number).cloned().ok_or_else(|| malformed("it refers to a loop that it does not hold"))
            }
            _ => Err(malformed("it has an unknown tag")),
        }?;
        // References to kept subtrees can build a deep shape without deep recursion, so the result is checked too.
        if shape.summary().depth > MAX_DEPTH {
            Datatype::check_nesting(shape.summary().depth)?;
        }
        if first_tag == KEEP {
            self.kept.push(shape.clone());
        }
        Ok(shape)
    }

    fn list<W: Word>(&mut self, depth: usize) -> Result<Shape> {
        let (step, entries, starts) = (self.number()? as i64, self.index()?, self.index()?);
        let table = W::table(Columns { offsets: self.column(entries)?, starts: self.column(starts)? });
        let list = List { unit: self.shape(depth + 1)?, step, table };
        Shape::list(list).map_err(|_| malformed("an index list is inconsistent"))
    }

    fn column<W: Word>(&mut self, len: usize) -> Result<Vec<W>> {
        let mut words: Vec<W> = bytemuck::pod_collect_to_vec(self.take(len.saturating_mul(size_of::<W>()))?);
        if cfg!(target_endian = "big") {
            words.iter_mut().for_each(|word| *word = word.little_endian());
        }
        Ok(words)
    }

    fn sequence(&mut self, depth: usize) -> Result<Shape> {
        let members = (0..self.number()?).map(|_| self.member(depth + 1)).collect::<Result<_>>()?;
        Ok(normalise::members(members)?.shape)
    }

    fn member(&mut self, depth: usize) -> Result<Placed> {
        Ok(Placed { offset: self.number()? as i64, shape: self.shape(depth)? })
    }
}

pub(super) fn malformed(cause: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("the description of a datatype is malformed: {cause}"))
}
