//! Finding out where a dataset's bytes lie and what they mean, and refusing those that only the library can decode.

use hdf5_metno as library;
use library::dataset::Layout;
use library::types::{FloatSize, IntSize, TypeDescriptor};

use crate::formats::{ByteOrder, StoredArray};
use crate::{Datatype, Error, ErrorKind, Order, Primitive, Result};

pub(super) fn dataset(file: &library::File, name: &str) -> Result<StoredArray> {
    let dataset =
        file.dataset(name).map_err(|error| Error::invalid(format!("there is no dataset '{name}': {error}")))?;
    let refuse = |reason: &str| Error::new(ErrorKind::Unsupported, format!("the dataset '{name}' {reason}"));
    if let Some(obstacle) = obstacle(file, &dataset).map_err(failed)? {
        return Err(refuse(&format!("{obstacle}; fcoll moves only datasets that are contiguous in this file")));
    }
    let (element, byte_order) = element(&dataset.dtype().map_err(failed)?)
        .map_err(|error| refuse(&format!("has a type that fcoll cannot move: {}", error.cause())))?;
    let shape = dataset.shape().into_iter().map(|len| len as u64).collect();
    let array = StoredArray { offset_bytes: 0, shape, element, byte_order, order: Order::C };
    // The size comes first: behind a user block, the library gives an offset even for a dataset that has no space.
    match (array.end_bytes()?, dataset.offset()) {
        (0, _) => Ok(array),
        (bytes, Some(offset_bytes)) if bytes == dataset.storage_size() => Ok(StoredArray { offset_bytes, ..array }),
        _ => Err(refuse("has no space in the file: it was never written, and not created with `hdf5::contiguous`")),
    }
}

fn obstacle(file: &library::File, dataset: &library::Dataset) -> library::Result<Option<&'static str>> {
    let properties = dataset.create_plist()?;
    Ok(match properties.get_layout()? {
        Layout::Chunked if properties.has_filters() => Some("is chunked and compressed or filtered"),
        Layout::Chunked => Some("is chunked"),
        Layout::Compact => Some("is compact, stored inside its header"),
        Layout::Contiguous if !properties.get_external()?.is_empty() => Some("keeps its data in external files"),
        Layout::Contiguous if dataset.loc_info()?.fileno != file.loc_info()?.fileno => {
            Some("is a link to another file")
        }
        Layout::Contiguous => None,
        _ => Some("is virtual"),
    })
}

fn element(stored: &library::Datatype) -> Result<(Datatype, ByteOrder)> {
    use library::datatype::ByteOrder::{BigEndian, LittleEndian};
    let descriptor = stored.to_descriptor().map_err(failed)?;
    let element = datatype(&descriptor)?;
    // A descriptor omits byte order, precision and bit fields: the type must be the one that it stands for.
    let usual = library::Datatype::from_descriptor(&descriptor).map_err(failed)?;
    let is_text = matches!(descriptor, TypeDescriptor::FixedAscii(_) | TypeDescriptor::FixedUnicode(_));
    if is_text || *stored == usual {
        return Ok((element, ByteOrder::NATIVE));
    }
    [(LittleEndian, ByteOrder::Little), (BigEndian, ByteOrder::Big)]
        .into_iter()
        .find(|(order, _)| usual.with_byte_order(*order).is_ok_and(|ordered| *stored == ordered))
        .map(|(_, byte_order)| (element, byte_order))
        .ok_or_else(|| Error::invalid(format!("{descriptor} with mixed byte orders or an unusual encoding")))
}

fn datatype(descriptor: &TypeDescriptor) -> Result<Datatype> {
    use Primitive::*;
    let integer = |size: &IntSize, signed: bool| {
        let sizes = if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
        Ok(Datatype::primitive(sizes[(*size as usize).ilog2() as usize]))
    };
    match descriptor {
        TypeDescriptor::Integer(size) => integer(size, true),
        TypeDescriptor::Unsigned(size) => integer(size, false),
        TypeDescriptor::Enum(members) => integer(&members.size, members.signed),
        TypeDescriptor::Boolean => Ok(Datatype::primitive(Bool)),
        TypeDescriptor::Float(FloatSize::U2) => Ok(Datatype::primitive(F16)),
        TypeDescriptor::Float(FloatSize::U4) => Ok(Datatype::primitive(F32)),
        TypeDescriptor::Float(FloatSize::U8) => Ok(Datatype::primitive(F64)),
        TypeDescriptor::FixedAscii(len) | TypeDescriptor::FixedUnicode(len) => {
            Datatype::primitive(U8).contiguous(*len as u64)
        }
        TypeDescriptor::FixedArray(item, len) => datatype(item)?.contiguous(*len as u64),
        TypeDescriptor::Compound(compound) => {
            let members = compound.fields.iter().map(|field| Ok((1, field.offset as i64, datatype(&field.ty)?)));
            let mut members = members.collect::<Result<Vec<_>>>()?;
            members.sort_by_key(|&(_, offset, _)| offset);
            Datatype::structure(&members)?.resized(0, compound.size as i64)
        }
        other => Err(Error::invalid(other.to_string())),
    }
}

pub(super) fn failed(error: library::Error) -> Error {
    Error::new(ErrorKind::Io, format!("HDF5: {error}"))
}
