//! Regular selections from n-dimensional arrays, as in HDF5.

use super::strided::{Step, Strided};
use crate::datatype::Datatype;
use crate::error::{Error, Result};

/// A selection from an array in C order: along each axis, `count` blocks of `block` elements, `stride` apart, from
/// `start`. It is checked when it meets an array.
///
/// ```
/// use fcoll::{Datatype, Hyperslab};
///
/// // Every second column of rows 1 and 2, in an array of 4 x 6.
/// let slab = Hyperslab::new(&[1, 0], &[1, 2], &[2, 3], &[1, 1]);
/// assert_eq!(slab.shape()?, [2, 3]);
/// assert_eq!(slab.datatype(&Datatype::of::<f64>(), &[4, 6])?.size(), 48);
/// # Ok::<(), fcoll::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hyperslab {
    axes: Result<Vec<Axis>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axis {
    start: u64,
    stride: u64,
    count: u64,
    block: u64,
}

impl Hyperslab {
    /// The general selection. All four lists have one entry per axis, counted in elements.
    pub fn new(start: &[u64], stride: &[u64], count: &[u64], block: &[u64]) -> Self {
        let lens = [start.len(), stride.len(), count.len(), block.len()];
        if lens != [start.len(); 4] {
            let cause = format!("a hyperslab's start, stride, count and block have different lengths: {lens:?}");
            return Self { axes: Err(Error::invalid(cause)) };
        }
        let axis = |i: usize| Axis { start: start[i], stride: stride[i], count: count[i], block: block[i] };
        Self { axes: Ok((0..start.len()).map(axis).collect()) }
    }

    /// One box of the given shape, whose first element is at `start`.
    pub fn block(start: &[u64], shape: &[u64]) -> Self {
        if start.len() != shape.len() {
            let cause = format!("a hyperslab's start {start:?} and shape {shape:?} have different lengths");
            return Self { axes: Err(Error::invalid(cause)) };
        }
        let axis = |(&start, &block)| Axis { start, stride: 1, count: 1, block };
        Self { axes: Ok(start.iter().zip(shape).map(axis).collect()) }
    }

    /// All of an array of this shape.
    pub fn all(shape: &[u64]) -> Self {
        Self::block(&vec![0; shape.len()], shape)
    }

    /// The same selection in the transposed array, whose axes come in the opposite order.
    #[must_use]
    pub fn transposed(&self) -> Self {
        Self { axes: self.axes().map(|axes| axes.iter().rev().copied().collect()) }
    }

    /// The shape of the selected elements once they are put side by side: `count * block` along each axis.
    pub fn shape(&self) -> Result<Vec<u64>> {
        self.axes()?.iter().map(|axis| axis.count.checked_mul(axis.block).ok_or_else(too_large)).collect()
    }

    /// The datatype that selects these elements from an array of `shape`. Its extent is the whole array.
    pub fn datatype(&self, element: &Datatype, shape: &[u64]) -> Result<Datatype> {
        let selected = self.select(element.clone(), shape)?;
        selected.datatype()?.hindexed_block(1, &[selected.first_byte])?.resized(0, array_bytes(element, shape)?)
    }

    /// Like [`datatype`](Self::datatype), if neighbours along the first axis lie `pitch_bytes` apart. There is an axis.
    pub(crate) fn spread_datatype(&self, element: &Datatype, shape: &[u64], pitch_bytes: u64) -> Result<Datatype> {
        if self.is_empty_in(shape)? {
            return element.contiguous(0);
        }
        let (first_axis, other_axes) = self.axes()?.split_at(1);
        let layer = Self { axes: Ok(other_axes.to_vec()) }.datatype(element, &shape[1..])?;
        let spread_layer = layer.resized(0, times(pitch_bytes, 1)?)?;
        Self { axes: Ok(first_axis.to_vec()) }.datatype(&spread_layer, &shape[..1])
    }

    /// The start and the shape of the selection, if it is a single box.
    pub(crate) fn as_box(&self) -> Option<(Vec<u64>, Vec<u64>)> {
        let axes = self.axes().ok()?;
        let is_box = axes.iter().all(|axis| axis.count <= 1 || axis.stride == axis.block);
        is_box.then_some((axes.iter().map(|axis| axis.start).collect(), self.shape().ok()?))
    }

    /// For each axis, the ascending stretches that are selected. The selection must have been checked against an array.
    pub(crate) fn stretches(&self) -> Result<Vec<Vec<std::ops::Range<u64>>>> {
        let of_axis = |axis: &Axis| {
            let starts = (0..axis.count).map(|number| axis.start + number * axis.stride);
            starts.map(|start| start..start + axis.block).collect()
        };
        Ok(self.axes()?.iter().map(of_axis).collect())
    }

    /// Selects from elements that lie side by side.
    pub(super) fn select(&self, element: Datatype, shape: &[u64]) -> Result<Strided> {
        if self.is_empty_in(shape)? {
            return Ok(Strided::row(element, 0));
        }
        let mut strides_bytes = vec![0; shape.len()];
        let mut inner_bytes = element.extent();
        for (stride_bytes, &len) in strides_bytes.iter_mut().zip(shape).rev() {
            *stride_bytes = inner_bytes;
            inner_bytes = times(len, inner_bytes)?;
        }
        self.walk(element, 0, &strides_bytes)
    }

    /// Selects from the items of `array`.
    pub(super) fn select_from(&self, array: &Strided, shape: &[u64]) -> Result<Strided> {
        let elements = shape.iter().fold(1, |product: u64, &len| product.saturating_mul(len));
        if elements != array.items() {
            let cause = format!("an array of {shape:?} has {elements} elements, but the buffer has {}", array.items());
            return Err(Error::invalid(cause));
        }
        if self.is_empty_in(shape)? {
            return Ok(Strided::row(array.item.clone(), 0));
        }
        self.walk(array.item.clone(), array.first_byte, &array.strides_bytes(shape)?)
    }

    /// Whether nothing is selected. If something is, it must lie inside `shape`.
    pub(crate) fn is_empty_in(&self, shape: &[u64]) -> Result<bool> {
        let axes = self.axes()?;
        if axes.len() != shape.len() {
            return Err(Error::invalid(format!("the hyperslab has {} axes, but the array is {shape:?}", axes.len())));
        }
        if axes.iter().any(|axis| axis.count == 0 || axis.block == 0) {
            return Ok(true);
        }
        for (number, (axis, &len)) in axes.iter().zip(shape).enumerate().rev() {
            axis.check(number, len)?;
        }
        Ok(false)
    }

    fn walk(&self, item: Datatype, mut first_byte: i64, strides_bytes: &[i64]) -> Result<Strided> {
        let mut steps = Vec::new();
        for (axis, &stride_bytes) in self.axes()?.iter().zip(strides_bytes).rev() {
            steps.push(Step { count: axis.block, stride_bytes });
            if axis.count > 1 {
                steps.push(Step { count: axis.count, stride_bytes: times(axis.stride, stride_bytes)? });
            }
            first_byte += times(axis.start, stride_bytes)?;
        }
        Ok(Strided { item, first_byte, steps })
    }

    fn axes(&self) -> Result<&[Axis]> {
        self.axes.as_deref().map_err(Error::clone)
    }
}

impl Axis {
    fn check(&self, number: usize, len: u64) -> Result<()> {
        let Self { start, stride, count, block } = *self;
        if count > 1 && stride < block {
            return Err(Error::invalid(format!(
                "the hyperslab's blocks overlap along axis {number}: they are {block} long and {stride} apart"
            )));
        }
        let end = u128::from(count - 1) * u128::from(stride) + u128::from(start) + u128::from(block);
        if end > u128::from(len) {
            return Err(Error::invalid(format!(
                "the hyperslab reaches index {} along axis {number}, but the array's length there is {len}",
                end - 1
            )));
        }
        Ok(())
    }
}

fn array_bytes(element: &Datatype, shape: &[u64]) -> Result<i64> {
    shape.iter().rev().try_fold(element.extent(), |bytes, &len| times(len, bytes))
}

fn times(count: u64, bytes: i64) -> Result<i64> {
    i64::try_from(i128::from(count) * i128::from(bytes)).map_err(|_| too_large())
}

fn too_large() -> Error {
    Error::invalid("the hyperslab's array is larger than 2^63 bytes")
}
