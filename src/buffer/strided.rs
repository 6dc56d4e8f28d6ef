//! Arrays that nested strides describe: slices, hyperslabs, fields and `ndarray` views. Their axes can be reordered.

use crate::datatype::{Datatype, Primitives};
use crate::error::{Error, Result};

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

    /// The same bytes, taken as an array of `shape` in C order and visited in Fortran order.
    pub fn transposed(&self, shape: &[u64]) -> Result<Self> {
        let (item, mut unused) = self.merged();
        let items = unused.iter().fold(1, |product: u64, step| product.saturating_mul(step.count));
        let elements = shape.iter().fold(1, |product: u64, &len| product.saturating_mul(len));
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

    /// The smallest item and the fewest loops that name the same stream, the outermost loop first.
    fn merged(&self) -> (Datatype, Vec<Step>) {
        let (mut item, mut steps) = (self.item.clone(), Vec::new());
        if let Primitives::Uniform(number) = *item.primitives()
            && item.flatten(1).is_ok_and(|mut pieces| pieces.next() == Some((0, item.size())))
        {
            steps.push(Step { count: item.size() / number.size(), stride_bytes: number.size() as i64 });
            item = Datatype::primitive(number);
        }
        for step in self.steps.iter().filter(|step| step.count != 1) {
            match steps.last_mut() {
                Some(inner) if inner.stride_bytes.checked_mul(inner.count as i64) == Some(step.stride_bytes) => {
                    inner.count *= step.count;
                }
                _ => steps.push(*step),
            }
        }
        steps.retain(|step| step.count != 1);
        steps.reverse();
        (item, steps)
    }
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
