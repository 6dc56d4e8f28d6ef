//! All ranks write compressed chunks, and the index, of one Zarr v3 shard: `cargo run --example zarr -- field.zarr 8`.
//!
//! A shard is its chunks in any order, then an (offset, length) pair for each chunk, then a checksum of those pairs.
//! Nobody knows the offsets until everybody has compressed, which is what an ordered write is for.

mod field;

use std::io::{self, Write};
use std::path::Path;

use clap::Parser;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
use fcoll::{Conversion, Error, File, Grid, Result, Source};
use field::{Arguments, SHAPE};
use flate2::Compression;
use flate2::write::GzEncoder;

const CHUNK: [u64; 3] = [8, 16, 8];
const GZIP_LEVEL: u32 = 1;

fn main() -> Result<()> {
    let Arguments { path, ranks } = Arguments::parse();
    let shard = path.join("c/0/0/0");
    std::fs::create_dir_all(path.join("c/0/0"))
        .map_err(|error| Error::io("create the array", &error).in_file(&path))?;
    fcoll::run(ranks.get(), |comm| -> Result<_> {
        // Ranks take runs of chunks in the order of the index, so their parts of the index follow one another too.
        let chunks = Grid::new(&[0, 1, 2].map(|axis| SHAPE[axis] / CHUNK[axis]))?;
        let own = Grid::balanced(comm.size(), 1).block(comm.rank(), &[chunks.ranks() as u64]);
        let (mut compressed, mut places) = (Vec::new(), Vec::new());
        for number in own.start[0]..own.start[0] + own.shape[0] {
            let (chunk, start) = (chunks.block(number as usize, &SHAPE), compressed.len());
            compress(&field::values(&chunk.start, &chunk.shape), &mut compressed)?;
            places.push([start as u64, (compressed.len() - start) as u64]);
        }

        let mut file = File::create(&comm, &shard)?;
        let data = file.write_ordered(0, 1, &compressed)?;
        places.iter_mut().for_each(|[offset, _]| *offset += data.position);
        let index = file.write_ordered(data.end, 1, Source::from(&places).converted(Conversion::LittleEndian))?;
        let own_index: Vec<u8> = places.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
        let own_checksum = (crc_fast::checksum(Crc32Iscsi, &own_index), own_index.len() as u64);
        let (checksum, _) = comm.allreduce(own_checksum, |(lower, lower_len), (higher, higher_len)| {
            (crc_fast::checksum_combine(Crc32Iscsi, lower, higher, higher_len), lower_len + higher_len)
        })?;
        let trailer = (checksum as u32).to_le_bytes();
        file.write_at_all(index.end, if comm.rank() == 0 { &trailer[..] } else { &[] })?;
        file.close()?;

        if comm.rank() == 0 {
            write_metadata(&path)?;
            println!("wrote {SHAPE:?} as {} chunks in {} bytes to {}", chunks.ranks(), index.end + 4, shard.display());
        }
        Ok(())
    })?;
    Ok(())
}

fn compress(values: &[f64], to: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = GzEncoder::new(to, Compression::new(GZIP_LEVEL));
    encoder.write_all(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())?;
    encoder.try_finish()
}

fn write_metadata(array: &Path) -> Result<()> {
    let bytes = serde_json::json!({ "name": "bytes", "configuration": { "endian": "little" } });
    let metadata = serde_json::json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": SHAPE,
        "data_type": "float64",
        "fill_value": 0.0,
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": SHAPE } },
        "chunk_key_encoding": { "name": "default" },
        "codecs": [{
            "name": "sharding_indexed",
            "configuration": {
                "chunk_shape": CHUNK,
                "codecs": [bytes, { "name": "gzip", "configuration": { "level": GZIP_LEVEL } }],
                "index_codecs": [bytes, { "name": "crc32c" }],
                "index_location": "end",
            },
        }],
    });
    let path = array.join("zarr.json");
    std::fs::write(&path, format!("{metadata:#}\n")).map_err(|error| Error::io("write", &error).in_file(&path))
}
