//! Where an entry's bytes lie in memory, and how they change on the way to the file. Nothing here touches them.

use super::convert::{Conversion, Pattern, Scheme};
use super::signature;
use super::strided::{Step, Strided};
use super::{Element, Field, Hyperslab, IndexMap};
use crate::datatype::{Datatype, Layout};
use crate::error::{Error, ErrorKind, Result};

/// A stretch of memory, and which of its bytes make up the stream. The named bytes always lie inside the stretch.
pub(super) struct Memory {
    pub start: *mut u8,
    pub len_bytes: usize,
    pub form: Form,
}

pub(super) enum Form {
    /// Every byte, in order. The elements' datatype is built only if a conversion needs it.
    Dense(fn() -> Datatype),
    Described(Box<Described>),
}

pub(super) struct Described {
    pub layout: Layout,
    /// The layout's offset of the first byte of the stretch.
    pub base: i64,
    /// The layout's stream is a whole number of streams of this type.
    pub element: Datatype,
    /// The layout as loops, if it was made from them.
    strided: Option<Strided>,
    scheme: Scheme,
    /// `None` if the file holds the bytes as memory does.
    pub pattern: Option<Pattern>,
}

impl Memory {
    #[inline]
    pub fn elements<T: Element>(data: *const [T]) -> Result<Self> {
        if !T::DENSE {
            return Self::strided(data, Strided::row(T::datatype(), data.len() as u64));
        }
        Ok(Self { start: data as *mut u8, len_bytes: data.len() * size_of::<T>(), form: Form::Dense(T::datatype) })
    }

    /// `count` copies of `datatype`, whose offsets count from `origin_bytes` into `data` and must stay inside it.
    pub fn within<T>(data: *const [T], origin_bytes: u64, datatype: &Datatype, count: u64) -> Result<Self> {
        let len_bytes = data.len() * size_of::<T>();
        let origin = i64::try_from(origin_bytes)
            .map_err(|_| Error::invalid(format!("the origin {origin_bytes} lies beyond any buffer")))?;
        let layout = Layout::new(datatype, count, origin)?;
        let bounds = layout.bounds();
        if layout.size() > 0 && bounds.start < 0 {
            let before = bounds.start.unsigned_abs();
            return Err(Error::invalid(format!("the memory layout starts {before} bytes before the buffer")));
        }
        if layout.size() > 0 && bounds.end as u64 > len_bytes as u64 {
            return Err(Error::invalid(format!(
                "the buffer is too short: the memory layout needs {} bytes, and it has {len_bytes}",
                bounds.end
            )));
        }
        Ok(Self { start: data as *mut u8, len_bytes, form: Form::described(layout, 0, datatype) })
    }

    /// `count` copies of `datatype`, whose offsets count from `origin` and may go anywhere.
    pub fn around(origin: *const u8, datatype: &Datatype, count: u64) -> Result<Self> {
        let layout = Layout::new(datatype, count, 0)?;
        let bounds = if layout.size() > 0 { layout.bounds() } else { 0..0 };
        // A null origin has no provenance: the offsets are then addresses that the caller has exposed.
        let start = match origin.is_null() {
            true => std::ptr::with_exposed_provenance_mut(bounds.start as usize),
            false => origin.cast_mut().wrapping_offset(bounds.start as isize),
        };
        let len_bytes = bounds.end.abs_diff(bounds.start) as usize;
        Ok(Self { start, len_bytes, form: Form::described(layout, bounds.start, datatype) })
    }

    pub fn hyperslab<T: Element>(data: *const [T], shape: &[u64], slab: &Hyperslab) -> Result<Self> {
        let selected = slab.select(T::datatype(), shape)?;
        let elements = shape.iter().fold(1, |product: u64, &len| product.saturating_mul(len));
        if elements != data.len() as u64 {
            let cause = format!("an array of {shape:?} has {elements} elements, but the buffer has {}", data.len());
            return Err(Error::invalid(cause));
        }
        Self::strided(data, selected)
    }

    pub fn mapped<T: Element>(data: *const [T], map: &IndexMap) -> Result<Self> {
        if data.len() != map.slots() {
            let cause = format!("the index map has {} slots, but the buffer has {} elements", map.slots(), data.len());
            return Err(Error::invalid(cause));
        }
        Self::within(data, 0, &map.memory_type(&T::datatype())?, 1)
    }

    pub fn field<S, F: Element>(data: *const [S], field: Field<S, F>) -> Result<Self> {
        let steps = vec![Step { count: data.len() as u64, stride_bytes: size_of::<S>() as i64 }];
        Self::strided(data, Strided { item: F::datatype(), first_byte: field.offset_bytes() as i64, steps })
    }

    fn strided<T>(data: *const [T], strided: Strided) -> Result<Self> {
        Ok(Self::within(data, strided.first_byte as u64, &strided.datatype()?, 1)?.made_from(strided))
    }

    #[cfg(feature = "ndarray")]
    pub fn strided_around(first: *const u8, strided: Strided) -> Result<Self> {
        Ok(Self::around(first, &strided.datatype()?, 1)?.made_from(strided))
    }

    fn made_from(mut self, strided: Strided) -> Self {
        if let Form::Described(described) = &mut self.form {
            described.element = strided.item.clone();
            described.strided = Some(strided);
        }
        self
    }

    pub fn converted(self, conversion: Conversion) -> Result<Self> {
        self.changed(|described| {
            described.scheme = described.scheme.and(conversion)?;
            described.pattern = described.scheme.pattern(&described.element)?;
            Ok(())
        })
    }

    pub fn transposed(self, shape: &[u64]) -> Result<Self> {
        if shape.iter().filter(|&&len| len != 1).count() < 2 {
            return Ok(self);
        }
        self.changed(|described| {
            let cause =
                "only slices, hyperslabs, fields and ndarray views can be transposed, not datatypes or index maps";
            let strided = described.strided.as_ref().ok_or_else(|| Error::new(ErrorKind::Unsupported, cause))?;
            let strided = strided.transposed(shape)?;
            described.layout = Layout::new(&strided.datatype()?, 1, strided.first_byte)?;
            described.strided = Some(strided);
            Ok(())
        })
    }

    fn changed(self, change: impl FnOnce(&mut Described) -> Result<()>) -> Result<Self> {
        let mut described = match self.form {
            Form::Described(described) => described,
            Form::Dense(element) => {
                let element = element();
                let count = (self.len_bytes as u64).checked_div(element.size()).unwrap_or(0);
                let mut described = Described::new(Layout::new(&element, count, 0)?, 0, &element);
                described.strided = Some(Strided::row(element, count));
                described
            }
        };
        change(&mut described)?;
        Ok(Self { form: Form::Described(described), ..self })
    }

    /// The length of the stream in the file.
    #[inline]
    pub fn stored_bytes(&self) -> u64 {
        match &self.form {
            Form::Dense(_) => self.len_bytes as u64,
            Form::Described(described) => described.stored_bytes_of(described.layout.size()),
        }
    }

    pub fn strand_bytes(&self) -> Option<u64> {
        let Form::Described(described) = &self.form else { return None };
        described.layout.strand_bytes().map(|native_bytes| described.stored_bytes_of(native_bytes))
    }

    pub fn check_numbers(&self, stored: &Datatype) -> Result<()> {
        match &self.form {
            Form::Dense(element) => signature::check(&element(), Scheme::default(), stored, self.stored_bytes()),
            Form::Described(it) => signature::check(&it.element, it.scheme, stored, self.stored_bytes()),
        }
    }
}

impl Form {
    fn described(layout: Layout, base: i64, element: &Datatype) -> Self {
        Self::Described(Described::new(layout, base, element))
    }
}

impl Described {
    #[inline]
    fn stored_bytes_of(&self, native_bytes: u64) -> u64 {
        self.pattern.as_ref().map_or(native_bytes, |pattern| pattern.stored_bytes_of(native_bytes))
    }

    fn new(layout: Layout, base: i64, element: &Datatype) -> Box<Self> {
        Box::new(Self {
            layout,
            base,
            element: element.clone(),
            strided: None,
            scheme: Scheme::default(),
            pattern: None,
        })
    }
}
