//! Tests that need gigabytes of disk, or the process to themselves. `.ci/engine.sh` runs them.

use std::os::unix::fs::FileExt;

use crate::harness::{STRATEGIES, Scratch, assert_same_bytes, hints};

/// Zeros, which take no memory, with a counter at a prime distance, so that a misplaced or missing stretch shows.
fn marked_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for offset in (0..len - 8).step_by(65_521).chain([len - 8]) {
        bytes[offset..offset + 8].copy_from_slice(&(!offset as u64).to_le_bytes());
    }
    bytes
}

/// Rank 1 brings all of `data`, and rank 0 is the only aggregator.
fn write_from_one_rank(strategy: &str, data: &[u8]) -> Scratch {
    const CHUNK_BYTES: usize = 1 << 20;
    let scratch = Scratch::new();
    let counts = scratch.run(2, &hints(strategy).set("num_io_procs", 1), |rank, file| {
        Ok(file.write_all(&data[..rank * data.len()])?.bytes)
    });
    assert_eq!(counts, [0, data.len() as u64]);
    let (file, mut read) = (std::fs::File::open(&scratch.path).unwrap(), vec![0; CHUNK_BYTES]);
    assert_eq!(file.metadata().unwrap().len(), data.len() as u64);
    for (number, expected) in data.chunks(CHUNK_BYTES).enumerate() {
        file.read_exact_at(&mut read[..expected.len()], (number * CHUNK_BYTES) as u64).unwrap();
        assert_same_bytes(&read[..expected.len()], expected, &format!("{strategy}, MiB {number}"));
    }
    scratch
}

#[test]
#[ignore = "writes 2 GiB files"]
fn counts_above_one_system_call() {
    let data = marked_bytes((1 << 31) + 4096);
    let mut read = vec![0u8; data.len()];
    for strategy in STRATEGIES {
        write_from_one_rank(strategy, &data[..(1 << 31) - 1]);
        let scratch = write_from_one_rank(strategy, &data);
        read.fill(0xEE);
        let read = std::sync::Mutex::new(&mut read);
        let counts = scratch.run(2, &hints(strategy), |rank, file| match rank {
            0 => file.read_all(&mut [0u8; 0]),
            _ => file.read_all(&mut read.lock().unwrap()[..]),
        });
        assert_eq!(counts[1].bytes, data.len() as u64);
        assert_same_bytes(&read.lock().unwrap(), &data, strategy);
    }
}

#[test]
#[ignore = "writes 4 GiB files"]
fn one_rank_sends_more_than_32_bits_count() {
    let data = marked_bytes((1 << 32) + 16);
    STRATEGIES.into_iter().for_each(|strategy| drop(write_from_one_rank(strategy, &data)));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "measures the whole process, so no other test may run beside it"]
fn memory_and_descriptors_stay_flat() {
    use fcoll::{Datatype, Source};

    /// Resident KiB, descriptors and mappings.
    fn usage() -> [usize; 3] {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        [resident.trim_end_matches("kB").trim().parse().unwrap(), descriptors, mappings]
    }

    for strategy in STRATEGIES {
        // A named strategy runs the whole exchange, which is slow unoptimised. A leak of 32 bytes still shows.
        let total_calls = if strategy == "auto" || !cfg!(debug_assertions) { 100_000 } else { 15_000 };
        let scratch = Scratch::new();
        let usages = scratch.run(2, &hints(strategy), |rank, file| {
            let mut write = |calls: std::ops::Range<u32>| {
                for call in calls {
                    // New types each time, so that a cache of layouts would show too.
                    let inner = Datatype::of::<f64>().subarray(&[10], &[8], &[1])?;
                    let mut batch = fcoll::WriteBatch::new();
                    let values = [f64::from(call); 10];
                    batch.push(
                        8 * rank as u64,
                        &Datatype::of::<f64>().vector(8, 1, 2)?,
                        Source::with_layout(&values, &inner, 1),
                    );
                    file.write_batch_all(batch)?;
                }
                let usage = (rank == 0).then(usage);
                file.communicator().barrier().map(|()| usage)
            };
            Ok([write(0..1000)?, write(1000..total_calls)?].map(Option::unwrap_or_default))
        });
        let [[kib_before, descriptors_before, mappings_before], [kib, descriptors, mappings]] = usages[0];
        assert!(kib < kib_before + 512, "{strategy}: from {kib_before} to {kib} KiB");
        assert!(descriptors == descriptors_before && mappings < mappings_before + 8, "{strategy}: {:?}", usages[0]);
        assert_eq!(scratch.bytes(), f64::from(total_calls - 1).to_ne_bytes().repeat(16));
    }
}
