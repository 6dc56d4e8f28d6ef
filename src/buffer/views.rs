//! `ndarray` arrays and views of any strides as sources and sinks. Elements travel in logical order, last axis fastest.
#![allow(unsafe_code)]

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::memory::{Memory, Typing};
use super::{Element, Sink, Source};
use crate::error::Result;

/// Names exactly the elements of `array`, whose first element is at `first`.
fn memory_of<T: Element, D: Dimension>(first: *const T, array: &ArrayRef<T, D>) -> Result<Memory> {
    if array.is_standard_layout() {
        return Memory::elements(std::ptr::slice_from_raw_parts(first, array.len()));
    }
    // The stride of an axis of length 1 is arbitrary, and may overflow.
    let axes = array.shape().iter().zip(array.strides()).filter(|(len, _)| **len != 1);
    let shape: Vec<u64> = axes.clone().map(|(&len, _)| len as u64).collect();
    let strides_bytes: Vec<i64> = axes.map(|(_, &stride)| stride as i64 * size_of::<T>() as i64).collect();
    Memory::strided_around(first.cast(), &T::datatype(), Typing::of::<T>(), &shape, &strides_bytes)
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
