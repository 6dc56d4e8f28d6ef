//! `ndarray` arrays and views of any strides as sources and sinks. Elements travel in logical order, last axis fastest.
#![allow(unsafe_code)]

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::memory::Memory;
use super::strided::{Step, Strided};
use super::{Element, Sink, Source};
use crate::error::Result;

/// Names exactly the elements of `array`, whose first element is at `first`.
fn memory_of<T: Element, D: Dimension>(first: *const T, array: &ArrayRef<T, D>) -> Result<Memory> {
    if array.is_standard_layout() {
        return Memory::elements(std::ptr::slice_from_raw_parts(first, array.len()));
    }
    // The stride of an axis of length 1 is arbitrary, and may overflow.
    let axes = array.shape().iter().zip(array.strides()).rev().filter(|(len, _)| **len != 1);
    let steps =
        axes.map(|(&len, &stride)| Step { count: len as u64, stride_bytes: stride as i64 * size_of::<T>() as i64 });
    Memory::strided_around(first.cast(), Strided { item: T::datatype(), first_byte: 0, steps: steps.collect() })
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Source<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        // SAFETY: the view lends its elements for `'a`, and the memory names nothing else.
        unsafe { Self::new(memory_of(view.as_ptr(), &view)) }
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for Sink<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        // SAFETY: the view lends its elements exclusively for `'a`, and the memory names nothing else.
        unsafe { Self::new(memory_of(view.as_mut_ptr(), &view)) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Source<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>> for Sink<'a> {
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for Source<'a> {
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for Sink<'a> {
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        array.view_mut().into()
    }
}
