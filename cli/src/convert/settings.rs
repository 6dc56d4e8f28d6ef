//! What the user chose for the output.

use fcoll::Hints;
use fcoll::dataset::{Compression, Format};

pub struct Settings {
    pub format: Format,
    /// `None` follows the input.
    pub compress: Option<bool>,
    pub hints: Hints,
}

impl Settings {
    /// The compression for a variable that the input has with `before`.
    pub fn compression(&self, before: Compression) -> Compression {
        // Another program's codec and level may be slow, or unknown to the readers of the new format.
        match self.compress.unwrap_or(before != Compression::None) {
            true => Compression::Default,
            false => Compression::None,
        }
    }
}
