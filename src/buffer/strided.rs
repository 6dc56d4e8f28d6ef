//! Arrays that nested strides describe: slices, hyperslabs, fields and `ndarray` views. Their axes can be reordered.

use crate::datatype::{Datatype, Primitives};
use crate::error::{Error, ErrorKind, Result};

/// Items in nested loops.
#[derive(Clone)]
pub(super) struct Strided {
    pub item: Datatype,
    pub first_byte: i64,
    /// The innermost loop first.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub count: u64,
    pub stride_bytes: i64,
}

impl Strided {
    /// `count` items, one extent apart.
    pub fn row(item: Datatype, count: u64) -> Self {
        Self { steps: vec![Step { count, stride_bytes: item.extent() }], item, first_byte: 0 }
    }

    /// The items, counted from the first.
    pub fn datatype(&self) -> Result<Datatype> {
        let mut loops = self.steps.iter().filter(|step| step.count != 1);
        loops.try_fold(self.item.clone(), |inner, step| inner.hvector(step.count, 1, step.stride_bytes))
    }

    /// The number of items, or `u64::MAX` if there are more.
    pub fn items(&self) -> u64 {
        self.steps.iter().fold(1, |product: u64, step| product.saturating_mul(step.count))
    }

    /// Where the item with this index lies, counted from the first.
    pub fn offset_bytes_of(&self, mut index: u64) -> i64 {
        let mut offset_bytes = 0;
        for step in &self.steps {
            offset_bytes += (index % step.count) as i64 * step.stride_bytes;
            index /= step.count;
        }
        offset_bytes
    }

    /// The distance between neighbours along each axis, if the items are an array of `shape` that is not empty.
    pub fn strides_bytes(&self, shape: &[u64]) -> Result<Vec<i64>> {
        let irregular = || {
            let cause = format!("the buffer's elements are not evenly spaced along each axis of {shape:?}");
            Error::new(ErrorKind::Unsupported, cause)
        };
        let mut unused = merged(self.steps.iter().copied());
        let mut strides_bytes = vec![0; shape.len()];
        for (stride_bytes, &len) in strides_bytes.iter_mut().zip(shape).rev() {
            match take_innermost(&mut unused, len).ok_or_else(irregular)?[..] {
                [] => {}
                [only] => *stride_bytes = only.stride_bytes,
                _ => return Err(irregular()),
            }
        }
        Ok(strides_bytes)
    }

    /// The same bytes, taken as an array of `shape` in C order and visited in Fortran order.
    pub fn transposed(&self, shape: &[u64]) -> Result<Self> {
        let elements = shape.iter().fold(1, |product: u64, &len| product.saturating_mul(len));
        let finest = if self.items() == elements { self.clone() } else { self.number_by_number() };
        let items = finest.items();
        let item = finest.item;
        let mut unused = merged(finest.steps.into_iter());
        if items == 0 || item.size() == 0 {
            return Ok(self.clone());
        }
        let misfit = || Error::invalid(format!("the buffer cannot be taken as an array of {shape:?} to transpose it"));
        if elements == 0 || items % elements != 0 {
            return Err(misfit());
        }
        // An element can be several items, as a complex number is. Those stay together.
        let mut steps = take_innermost(&mut unused, items / elements).ok_or_else(misfit)?;
        let axes: Option<Vec<_>> = shape.iter().rev().map(|&len| take_innermost(&mut unused, len)).collect();
        steps.extend(axes.ok_or_else(misfit)?.into_iter().rev().flatten());
        Ok(Self { item, first_byte: self.first_byte, steps })
    }

    /// The same stream with single numbers as items, if an item is adjacent numbers of one type.
    fn number_by_number(&self) -> Self {
        let mut finer = self.clone();
        if let Primitives::Uniform(number) = *self.item.primitives()
            && self.item.flatten(1).is_ok_and(|mut pieces| pieces.next() == Some((0, self.item.size())))
        {
            finer.steps.insert(0, Step { count: self.item.size() / number.size(), stride_bytes: number.size() as i64 });
            finer.item = Datatype::primitive(number);
        }
        finer
    }
}

/// The fewest loops that do what `innermost_first` do, the outermost first.
fn merged(innermost_first: impl Iterator<Item = Step>) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for step in innermost_first.filter(|step| step.count != 1) {
        match steps.last_mut() {
            Some(inner) if inner.stride_bytes.checked_mul(inner.count as i64) == Some(step.stride_bytes) => {
                inner.count *= step.count;
            }
            _ => steps.push(step),
        }
    }
    steps.reverse();
    steps
}

/// Removes loops over `count` items from the end of `steps`, splitting one if need be. Returns the innermost first.
fn take_innermost(steps: &mut Vec<Step>, mut count: u64) -> Option<Vec<Step>> {
    let mut taken = Vec::new();
    while count > 1 {
        let step = steps.pop()?;
        if count.is_multiple_of(step.count) {
            taken.push(step);
            count /= step.count;
        } else if step.count.is_multiple_of(count) {
            taken.push(Step { count, ..step });
            steps.push(Step { count: step.count / count, stride_bytes: step.stride_bytes * count as i64 });
            count = 1;
        } else {
            return None;
        }
    }
    Some(taken)
}
