//! An array's `zarr.json`: writing one for a variable, and understanding anybody's.

use serde::Deserialize;
use serde_json::{Value, json};

use super::index::IndexFormat;
use super::json::{Object, damaged, unsupported};
use super::keys::KeyEncoding;
use super::values;
use crate::chunks::{ChunkGrid, ChunkedArray};
use crate::codec::{Blosc, BloscCompressor, BloscShuffle, Checksum, Deflate, Pipeline, Zstd};
use crate::schema::{Compression, MAX_AXES, Variable, split_name};
use crate::{ByteOrder, Result};

/// Each codec may enlarge the buffers of those before it, and no real array has more than three.
const MAX_CODECS: usize = 8;

/// An array that fcoll can write and read.
pub(super) struct Array {
    /// Its dimensions and their lengths are left to the hierarchy.
    pub variable: Variable,
    pub chunked: ChunkedArray,
    pub byte_order: ByteOrder,
    pub keys: KeyEncoding,
    /// `None` if each chunk is a plain file.
    pub index: Option<IndexFormat>,
}

/// The axes of an array, which can be known even if its elements cannot be read.
#[derive(Deserialize)]
pub(super) struct Axes {
    pub shape: Vec<u64>,
    pub dimension_names: Option<Vec<Option<String>>>,
}

#[derive(Deserialize)]
struct Fields {
    data_type: Value,
    fill_value: Value,
    chunk_grid: Value,
    chunk_key_encoding: Value,
    codecs: Vec<Value>,
    #[serde(default)]
    attributes: Option<Object>,
    #[serde(default)]
    storage_transformers: Option<Vec<Value>>,
}

const KNOWN_FIELDS: [&str; 11] = [
    "zarr_format",
    "node_type",
    "shape",
    "dimension_names",
    "data_type",
    "fill_value",
    "chunk_grid",
    "chunk_key_encoding",
    "codecs",
    "attributes",
    "storage_transformers",
];

/// The document of a new variable, without any step. Its shards suit this many ranks.
pub(super) fn describe(variable: &Variable, ranks: usize) -> Result<Object> {
    let bytes = json!({ "name": "bytes", "configuration": { "endian": "little" } });
    let blosc = |level: u32| {
        json!({ "name": "blosc", "configuration": {
            "cname": "zstd", "clevel": level, "shuffle": "shuffle", "blocksize": 0,
            "typesize": variable.element.size_bytes(),
        }})
    };
    let mut codecs = vec![bytes.clone()];
    codecs.extend(match variable.compression {
        Compression::None => None,
        Compression::Default => Some(blosc(1)),
        Compression::Blosc(level) => Some(blosc(level)),
        Compression::Deflate(level) => Some(json!({ "name": "gzip", "configuration": { "level": level } })),
        Compression::Zstd(level) => {
            Some(json!({ "name": "zstd", "configuration": { "level": level, "checksum": false } }))
        }
    });
    codecs.extend(variable.checksum.then(|| json!({ "name": "crc32c" })));

    let (chunk_shape, shard_shape) = (variable.chunk_shape(), variable.shard_shape(ranks));
    if shard_shape != chunk_shape {
        // An index at the start and without a checksum can be updated in place; see `IndexFormat::is_updatable`.
        codecs = vec![json!({ "name": "sharding_indexed", "configuration": {
            "chunk_shape": chunk_shape, "codecs": codecs, "index_codecs": [bytes], "index_location": "start",
        }})];
    }
    let dimension_names: Vec<&str> = variable.dimensions.iter().map(|name| split_name(name).1).collect();
    let [data_type, fill_value, attributes] = values::variable_to_json(variable)?;
    let fields = [
        ("zarr_format", json!(3)),
        ("node_type", json!("array")),
        ("shape", json!(variable.shape(0))),
        ("dimension_names", json!(dimension_names)),
        ("data_type", data_type),
        ("fill_value", fill_value),
        ("chunk_grid", json!({ "name": "regular", "configuration": { "chunk_shape": shard_shape } })),
        // With dots, all of an array's files lie in one directory, and there is only that one to sync.
        ("chunk_key_encoding", json!({ "name": "default", "configuration": { "separator": "." } })),
        ("codecs", codecs.into()),
        ("attributes", attributes),
    ];
    Ok(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

impl Axes {
    pub fn parse(document: &Object) -> Result<Self> {
        let axes = Self::deserialize(document).map_err(|error| damaged(format!("its shape: {error}")))?;
        if axes.dimension_names.as_ref().is_some_and(|names| names.len() != axes.shape.len()) {
            return Err(damaged(format!("its dimension names do not go with its shape {:?}", axes.shape)));
        }
        if axes.shape.len() > MAX_AXES {
            return Err(damaged(format!("it has {} dimensions; the limit is {MAX_AXES}", axes.shape.len())));
        }
        Ok(axes)
    }
}

impl Array {
    /// An `Unsupported` error means that the document may well be sound.
    pub fn parse(name: &str, shape: &[u64], document: &Object) -> Result<Self> {
        let fields = Fields::deserialize(document).map_err(|error| damaged(error.to_string()))?;
        let is_vital = |(name, value): &(&String, &Value)| {
            !KNOWN_FIELDS.contains(&name.as_str()) && value["must_understand"] != false
        };
        if let Some((name, _)) = document.iter().find(is_vital) {
            return Err(unsupported(format!("it needs the extension {name:?}")));
        }
        if fields.storage_transformers.is_some_and(|transformers| !transformers.is_empty()) {
            return Err(unsupported("it needs a storage transformer"));
        }
        if name_of(&fields.chunk_grid) != "regular" {
            return Err(unsupported(format!("its chunk grid is {:?}, not regular", name_of(&fields.chunk_grid))));
        }
        let attributes = fields.attributes.unwrap_or_default();
        let mut variable = values::variable_from_json(name, &fields.data_type, &fields.fill_value, &attributes)?;
        let element = variable.element.clone();

        let file_shape: Vec<u64> = setting(&fields.chunk_grid, "chunk_shape")?;
        let (chunk_shape, codecs, index) = match &fields.codecs[..] {
            [sharding] if name_of(sharding) == "sharding_indexed" => {
                (setting(sharding, "chunk_shape")?, setting(sharding, "codecs")?, Some(parse_index(sharding)?))
            }
            _ => (file_shape.clone(), fields.codecs, None),
        };
        let grid = ChunkGrid::new(shape, &chunk_shape, element.size_bytes()).and_then(|grid| grid.sharded(&file_shape));
        let grid = grid.map_err(|error| damaged(error.cause()))?;
        variable.chunks = Some(chunk_shape);
        variable.shards = index.map(|_| file_shape);

        let (byte_order, byte_codecs) = parse_byte_order(&codecs)?;
        let pipeline = parse_codecs(byte_codecs, &mut variable)?;
        let chunked = ChunkedArray::new(name, grid, &variable.fill.to_bytes(&element, byte_order)?, pipeline)?;
        Ok(Self { variable, chunked, byte_order, keys: parse_keys(&fields.chunk_key_encoding)?, index })
    }
}

/// The name of a codec or other extension, which may be all that is given of it.
fn name_of(extension: &Value) -> &str {
    extension.get("name").unwrap_or(extension).as_str().unwrap_or_default()
}

/// A missing setting is JSON's null, which an `Option` accepts.
fn setting<'de, T: Deserialize<'de>>(extension: &'de Value, key: &str) -> Result<T> {
    let value = &extension["configuration"][key];
    T::deserialize(value).map_err(|error| damaged(format!("the {key} of its {:?}: {error}", name_of(extension))))
}

/// The order that the first codec gives, and the codecs after it.
fn parse_byte_order(codecs: &[Value]) -> Result<(ByteOrder, &[Value])> {
    let (first, rest) = codecs.split_first().ok_or_else(|| damaged("it has no codec"))?;
    if name_of(first) != "bytes" {
        return Err(unsupported(format!("it needs the codec {:?} where fcoll takes only \"bytes\"", name_of(first))));
    }
    match setting(first, "endian")? {
        None | Some("little") => Ok((ByteOrder::Little, rest)),
        Some("big") => Ok((ByteOrder::Big, rest)),
        Some(other) => Err(damaged(format!("its byte order is {other:?}"))),
    }
}

/// Also notes in `variable` what the codecs amount to.
fn parse_codecs(codecs: &[Value], variable: &mut Variable) -> Result<Pipeline> {
    if codecs.len() > MAX_CODECS {
        return Err(unsupported(format!("it has {} codecs; the limit is {MAX_CODECS}", codecs.len())));
    }
    variable.checksum = false;
    let mut pipeline = Pipeline::new();
    for codec in codecs {
        pipeline = match name_of(codec) {
            "crc32c" => {
                variable.checksum = true;
                pipeline.then(Checksum::Crc32c)
            }
            "gzip" => {
                let level: u32 = setting(codec, "level")?;
                variable.compression = Compression::Deflate(level.clamp(1, 9));
                pipeline.then(Deflate::gzip(level))
            }
            "zstd" => {
                let level: i32 = setting(codec, "level")?;
                let with_checksum: Option<bool> = setting(codec, "checksum")?;
                variable.compression = Compression::Zstd(if level == 0 { 3 } else { level.clamp(1, 22) });
                pipeline.then(Zstd::new(level).with_checksum(with_checksum.unwrap_or(false)))
            }
            "blosc" => {
                let level: u32 = setting(codec, "clevel")?;
                variable.compression = Compression::Blosc(level.clamp(1, 9));
                pipeline.then(parse_blosc(codec, level, variable.element.size_bytes() as usize)?)
            }
            other => {
                let cause = format!("it needs the codec {other:?}; fcoll has zstd, gzip, blosc and crc32c");
                return Err(unsupported(cause));
            }
        };
    }
    Ok(pipeline)
}

fn parse_blosc(codec: &Value, level: u32, element_bytes: usize) -> Result<Blosc> {
    let compressor = match setting(codec, "cname")? {
        "zstd" => BloscCompressor::Zstd,
        "lz4" | "lz4hc" => BloscCompressor::Lz4,
        "zlib" => BloscCompressor::Zlib,
        other => return Err(unsupported(format!("it needs Blosc with {other:?}; fcoll has zstd, lz4 and zlib"))),
    };
    // Each chunk's header says how it was shuffled, so readers also take bytes where the array asks for bits.
    let shuffle =
        if codec["configuration"]["shuffle"] == "noshuffle" { BloscShuffle::None } else { BloscShuffle::Bytes };
    let typesize: Option<usize> = setting(codec, "typesize")?;
    Ok(Blosc::new(compressor, level, shuffle, typesize.unwrap_or(element_bytes)))
}

fn parse_index(sharding: &Value) -> Result<IndexFormat> {
    let codecs: Vec<Value> = setting(sharding, "index_codecs")?;
    let has_checksum = match parse_byte_order(&codecs)? {
        (ByteOrder::Little, []) => false,
        (ByteOrder::Little, [only]) if name_of(only) == "crc32c" => true,
        _ => return Err(unsupported("the index of its shards is not little-endian with at most a crc32c")),
    };
    match setting(sharding, "index_location")? {
        Some("start") => Ok(IndexFormat { is_at_start: true, has_checksum }),
        Some("end") | None => Ok(IndexFormat { is_at_start: false, has_checksum }),
        Some(other) => Err(damaged(format!("the index of its shards is at {other:?}"))),
    }
}

fn parse_keys(encoding: &Value) -> Result<KeyEncoding> {
    let (has_prefix, default_separator) = match name_of(encoding) {
        "default" => (true, '/'),
        "v2" => (false, '.'),
        other => return Err(unsupported(format!("it needs the chunk key encoding {other:?}"))),
    };
    match setting::<Option<char>>(encoding, "separator")?.unwrap_or(default_separator) {
        separator @ ('/' | '.') => Ok(KeyEncoding { has_prefix, separator }),
        other => Err(damaged(format!("its chunk keys have the separator {other:?}"))),
    }
}
