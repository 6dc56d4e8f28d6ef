//! The copy kernels and the cursor: `cargo bench --bench datatype`.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use fastrand::Rng;
use fcoll::{Datatype, Pair, Primitive, Result};

/// Each case packs about one of the engine's windows.
const WINDOW_BYTES: u64 = 1 << 20;
const WORD: Datatype = Datatype::primitive(Primitive::U64);

/// Lengths and places, in words, of runs of 1 to 16 words with gaps as long.
fn irregular_runs(runs: usize) -> (Vec<u64>, Vec<i64>) {
    let (mut random, mut end) = (Rng::with_seed(1), 0);
    let run = |_| {
        let (len, start) = (random.u64(1..=16), end + random.i64(0..=16));
        end = start + len as i64;
        (len, start)
    };
    (0..runs).map(run).unzip()
}

fn permutation(len: u64) -> Vec<i64> {
    let mut slots: Vec<i64> = (0..len as i64).collect();
    Rng::with_seed(2).shuffle(&mut slots);
    slots
}

fn cases() -> Result<Vec<(String, Datatype)>> {
    let mut cases = Vec::new();
    for len in [1, 2, 3, 4, 8, 12, 16, 24, 40, 64, 100, 128, 5000] {
        cases.push((format!("pieces of {len}"), Datatype::byte().contiguous(len)?.resized(0, 2 * len as i64)?));
    }
    let (lens, places) = irregular_runs(15_000);
    let padded_struct =
        Datatype::structure(&[(1, 0, Datatype::byte()), (3, 8, WORD), (3, 36, Datatype::byte()), (5, 48, WORD)])?;
    let shapes = [
        ("short_int", Datatype::pair(Pair::ShortInt)),
        ("padded struct", padded_struct),
        ("tiled short list", WORD.indexed(&[1, 2, 1, 3], &[0, 2, 6, 9])?.resized(0, 128)?),
        ("transposed", WORD.vector(4096, 1, 4096)?.resized(0, 8)?),
        ("one variable of mesh blocks", WORD.subarray(&[16, 16, 16, 24], &[8, 8, 8, 1], &[4, 4, 4, 0])?),
        ("irregular", WORD.indexed(&lens, &places)?),
        ("permutation", WORD.indexed_block(1, &permutation(WINDOW_BYTES / 8))?),
    ];
    cases.extend(shapes.map(|(name, datatype)| (name.to_owned(), datatype)));
    Ok(cases)
}

fn copies(criterion: &mut Criterion) -> Result<()> {
    for (name, datatype) in cases()? {
        let count = (WINDOW_BYTES / datatype.size()).max(1);
        let all = datatype.contiguous(count)?;
        let mut memory = vec![1u8; (all.true_lower_bound() + all.true_extent()) as usize];
        let mut packed = vec![2; all.size() as usize];
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(all.size()));
        group.bench_function("pack", |bencher| bencher.iter(|| datatype.pack(count, &memory, 0, &mut packed).unwrap()));
        group.bench_function("unpack", |bencher| {
            bencher.iter(|| datatype.unpack(count, &packed, &mut memory, 0).unwrap())
        });
    }
    Ok(())
}

fn cursor(criterion: &mut Criterion) -> Result<()> {
    const PIECES: usize = 1 << 20;
    let ((lens, places), slots) = (irregular_runs(PIECES), permutation(PIECES as u64));
    let mut group = criterion.benchmark_group("cursor");
    group.throughput(Throughput::Elements(PIECES as u64));
    group.bench_function("build irregular", |bencher| bencher.iter(|| WORD.indexed(&lens, &places).unwrap()));
    group.bench_function("build permutation", |bencher| bencher.iter(|| WORD.indexed_block(1, &slots).unwrap()));
    let subarray = WORD.subarray(&[1030, 1030, 8], &[1024, 1024, 4], &[3, 3, 2])?;
    for (name, datatype) in [("flatten subarray", subarray), ("flatten irregular", WORD.indexed(&lens, &places)?)] {
        group.bench_function(name, |bencher| bencher.iter(|| datatype.flatten(1).unwrap().map(black_box).count()));
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    copies(&mut criterion)?;
    cursor(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
