//! What the user chose for the output.

use fcoll::dataset::{Compression, Format};
use fcoll::{ElementType, Hints, Primitive};

pub struct Settings {
    pub format: Format,
    /// `None` follows the input.
    pub compress: Option<bool>,
    pub hints: Hints,
}

impl Settings {
    /// The type for a variable that the input has with elements of `before`. It holds all their values.
    pub fn element(&self, before: &ElementType) -> ElementType {
        let is_netcdf = matches!(self.format, Format::NetcdfClassic | Format::Netcdf4);
        match before {
            ElementType::Number(Primitive::F16 | Primitive::BF16) if is_netcdf => ElementType::of::<f32>(),
            _ => before.clone(),
        }
    }

    /// The compression for a variable that the input has with `before`.
    pub fn compression(&self, before: Compression) -> Compression {
        // Another program's codec and level may be slow, or unknown to the readers of the new format.
        match self.compress.unwrap_or(before != Compression::None) {
            true => Compression::Default,
            false => Compression::None,
        }
    }
}
