//! Filters: HDF5's names for the codecs of a dataset.

use serde::{Deserialize, Serialize};

use super::bytes::{Fields, Put, unsupported};
use crate::Result;
use crate::codec::{Blosc, BloscCompressor, BloscShuffle, Checksum, Deflate, Pipeline, Shuffle, Zstd};
use crate::schema::Compression;

const DEFLATE: u16 = 1;
const SHUFFLE: u16 = 2;
const FLETCHER_32: u16 = 3;
const BLOSC: u16 = 32001;
const ZSTD: u16 = 32015;
/// Filters from here on come from plugins, and carry a name.
const FIRST_PLUGIN: u16 = 256;
/// The filters that fcoll lacks and that users are likely to meet.
const OTHERS: [(u16, &str); 8] = [
    (4, "szip"),
    (5, "n-bit"),
    (6, "scale-offset"),
    (307, "bzip2"),
    (32000, "LZF"),
    (32004, "LZ4"),
    (32008, "bitshuffle"),
    (32026, "Blosc2"),
];

/// A writer may leave such a filter out of a chunk that it does not make smaller.
const IS_OPTIONAL: u64 = 1;

// The positions and values of Blosc's settings.
const BLOSC_LEVEL: usize = 4;
const BLOSC_SHUFFLE: usize = 5;
const BLOSC_COMPRESSOR: usize = 6;
const BLOSC_ZSTD: u32 = 5;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    identifier: u16,
    settings: Vec<u32>,
}

impl Filter {
    /// The filters of a new dataset.
    pub fn choose(compression: Compression, checksum: bool, element_bytes: u32, chunk_bytes: u32) -> Vec<Self> {
        let filter = |identifier, settings: &[u32]| Self { identifier, settings: settings.into() };
        let shuffle = filter(SHUFFLE, &[element_bytes]);
        let mut filters = match compression {
            Compression::None => vec![],
            Compression::Default => vec![shuffle, filter(DEFLATE, &[1])],
            Compression::Deflate(level) => vec![shuffle, filter(DEFLATE, &[level])],
            Compression::Zstd(level) => vec![shuffle, filter(ZSTD, &[level as u32])],
            // The first two settings are the versions of the filter and of Blosc's format.
            Compression::Blosc(level) => vec![filter(BLOSC, &[2, 2, element_bytes, chunk_bytes, level, 1, BLOSC_ZSTD])],
        };
        filters.extend(checksum.then(|| filter(FLETCHER_32, &[])));
        filters
    }

    /// The nearest that a schema can say.
    pub fn compression(filters: &[Self]) -> Compression {
        let compression = |filter: &Self| match filter.identifier {
            DEFLATE => Some(Compression::Deflate(filter.setting(0, 1).clamp(1, 9))),
            ZSTD => Some(Compression::Zstd((filter.setting(0, 3) as i32).clamp(1, 22))),
            BLOSC => Some(Compression::Blosc(filter.setting(BLOSC_LEVEL, 5).clamp(1, 9))),
            _ => None,
        };
        filters.iter().find_map(compression).unwrap_or_default()
    }

    pub fn has_checksum(filters: &[Self]) -> bool {
        filters.iter().any(|filter| filter.identifier == FLETCHER_32)
    }

    /// One codec for each filter.
    pub fn pipeline(filters: &[Self], element_bytes: usize) -> Result<Pipeline> {
        let mut pipeline = Pipeline::new();
        let mut planes = 1;
        for filter in filters {
            pipeline = match filter.identifier {
                SHUFFLE => {
                    planes = filter.setting(0, element_bytes as u32) as usize;
                    pipeline.then(Shuffle::new(planes))
                }
                DEFLATE => pipeline.then(Deflate::zlib(filter.setting(0, 1)).after_shuffle(planes)),
                ZSTD => pipeline.then(Zstd::new((filter.setting(0, 3) as i32).clamp(1, 22))),
                BLOSC => pipeline.then(filter.blosc(element_bytes)),
                FLETCHER_32 => pipeline.then(Checksum::Fletcher32),
                identifier => {
                    let name = OTHERS.iter().find(|(known, _)| *known == identifier).map(|(_, name)| *name);
                    let name = name.map_or(format!("number {identifier}"), String::from);
                    return Err(unsupported(format!("it needs the filter {name}, which fcoll does not have")));
                }
            };
        }
        Ok(pipeline)
    }

    /// Each chunk says how it was compressed, so the settings matter only to a writer.
    fn blosc(&self, element_bytes: usize) -> Blosc {
        let compressor = match self.setting(BLOSC_COMPRESSOR, 0) {
            BLOSC_ZSTD => BloscCompressor::Zstd,
            _ => BloscCompressor::Lz4,
        };
        let shuffle = match self.setting(BLOSC_SHUFFLE, 1) {
            0 => BloscShuffle::None,
            _ => BloscShuffle::Bytes,
        };
        Blosc::new(compressor, self.setting(BLOSC_LEVEL, 5), shuffle, element_bytes)
    }

    fn setting(&self, position: usize, default: u32) -> u32 {
        self.settings.get(position).copied().unwrap_or(default)
    }

    pub fn parse_all(body: &[u8]) -> Result<Vec<Self>> {
        let mut fields = Fields::new(body, "a list of filters");
        let is_version_1 = fields.version(1..=2)? == 1;
        let count = fields.byte()?;
        fields.skip(if is_version_1 { 6 } else { 0 })?;
        let mut filters = Vec::new();
        for _ in 0..count {
            let identifier = fields.number(2)? as u16;
            let name_bytes = if is_version_1 || identifier >= FIRST_PLUGIN { fields.number(2)? } else { 0 };
            fields.skip(2)?;
            let setting_count = fields.number(2)?;
            fields.skip(name_bytes)?;
            let settings = (0..setting_count).map(|_| Ok(fields.number(4)? as u32)).collect::<Result<_>>()?;
            fields.skip(if is_version_1 { 4 * (setting_count % 2) } else { 0 })?;
            filters.push(Self { identifier, settings });
        }
        Ok(filters)
    }

    pub fn encode_all(filters: &[Self]) -> Vec<u8> {
        let mut bytes = vec![2, filters.len() as u8];
        for filter in filters {
            let name: &[u8] = match filter.identifier {
                BLOSC => b"blosc\0",
                ZSTD => b"zstd\0",
                _ => b"",
            };
            bytes.put(filter.identifier.into(), 2);
            if filter.identifier >= FIRST_PLUGIN {
                bytes.put(name.len() as u64, 2);
            }
            bytes.put(if filter.identifier == FLETCHER_32 { 0 } else { IS_OPTIONAL }, 2);
            bytes.put(filter.settings.len() as u64, 2);
            bytes.extend(name);
            filter.settings.iter().for_each(|&setting| bytes.put(setting.into(), 4));
        }
        bytes
    }
}
