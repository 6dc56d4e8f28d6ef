//! HDF5 files, checked with the serial library.

use fcoll::formats::hdf5::{Hdf5File, contiguous, library};
use fcoll::{ErrorKind, Hyperslab, WriteBatch};

use crate::support::*;

const SHAPE: [u64; 3] = [9, 34, 71];

#[test]
fn one_batch_fills_several_datasets_that_the_library_then_reads() {
    let (_guard, path) = scratch();
    std::fs::write(&path, vec![9; 1 << 20]).unwrap();
    run(4, |comm| {
        let mut file = Hdf5File::create(comm, &path, |root| {
            let (group, shape) = (root.create_group("step")?, SHAPE.map(|len| len as usize));
            group.new_attr::<f64>().create("time")?.write_scalar(&0.5)?;
            contiguous::<f64>(&group).shape(shape).create("double")?;
            contiguous::<f32>(&group).shape(shape).create("single")?;
            contiguous::<i32>(&group).fill_value(-1).shape(6).create("sparse")?;
            contiguous::<i32>(&group).shape([0, 3]).create("empty")?;
            Ok(())
        })?;
        let ((slab, values), mut batch) = (own_block(comm, &SHAPE), WriteBatch::new());
        file.dataset("step/double")?.push_write(&mut batch, &slab, &values);
        file.dataset("step/single")?.push_write(&mut batch, &slab, &values);
        file.file().write_batch_all(batch)?;
        file.write_all("step/sparse", &Hyperslab::block(&[comm.rank() as u64], &[1]), &[comm.rank() as i32])?;
        file.write_all("step/empty", &Hyperslab::all(&[0, 3]), &[0; 0])?;
        file.file().sync()?;
        file.close()
    });
    let file = library::File::open(&path).unwrap();
    let values = |name| file.dataset(name).unwrap().read_raw::<f64>().unwrap();
    let indices: Vec<f64> = (0..SHAPE.iter().product()).map(|index: u64| index as f64).collect();
    assert!(values("step/double") == indices && values("step/single") == indices);
    assert_eq!(values("step/sparse"), [0.0, 1.0, 2.0, 3.0, -1.0, -1.0]);

    run(3, |comm| {
        let ((slab, values), mut file) = (own_block(comm, &SHAPE), Hdf5File::open(comm, &path)?);
        assert_eq!(file.inspect(|root| root.group("step")?.attr("time")?.read_scalar::<f64>())?, 0.5);
        assert_eq!(file.dataset("step/single")?.shape, SHAPE);
        let mut read = vec![0.0; values.len()];
        file.read_all("step/single", &slab, &mut read)?;
        assert!(read == values);
        file.close()
    });
}

#[test]
fn steps_can_be_added_one_after_another() {
    let (_guard, path) = scratch();
    run(2, |comm| {
        Hdf5File::create(comm, &path, |_| Ok(()))?.close()?;
        for name in ["0", "1", "2"] {
            let mut file =
                Hdf5File::update(comm, &path, |root| contiguous::<u8>(root).shape(2).create(name).map(drop))?;
            file.write_all(name, &Hyperslab::block(&[comm.rank() as u64], &[1]), name.as_bytes())?;
            file.close()?;
        }
        Ok(())
    });
    let file = library::File::open(&path).unwrap();
    for name in ["0", "1", "2"] {
        assert_eq!(file.dataset(name).unwrap().read_raw::<u8>().unwrap(), name.repeat(2).as_bytes());
    }
}

#[test]
fn metadata_calls_wait_for_a_nonblocking_write() {
    let (_guard, path) = scratch();
    run(4, |comm| {
        let shape = SHAPE.map(|len| len as usize);
        let mut file =
            Hdf5File::create(comm, &path, |root| contiguous::<f64>(root).shape(shape).create("x").map(drop))?;
        let ((slab, values), dataset) = (own_block(comm, &SHAPE), file.dataset("x")?);
        let request = file.file().start_write_batch_all(values, move |values| {
            let mut batch = WriteBatch::new();
            dataset.push_write(&mut batch, &slab, values);
            batch
        });
        let stored = file.inspect(|root| root.dataset("x")?.read_raw::<f64>())?;
        assert!(stored.into_iter().eq((0..SHAPE.iter().product()).map(|index: u64| index as f64)));
        request.wait().0
    });
}

#[test]
fn datasets_that_are_not_one_stretch_of_the_file_are_refused() {
    let (_guard, path) = scratch();
    let lay_out = |root: &library::File| {
        root.new_dataset::<f64>().shape(8).chunk(4).create("tiles")?;
        root.new_dataset::<f64>().shape(8).chunk(4).deflate(1).create("small")?;
        root.new_dataset::<f64>().shape(8).layout(library::dataset::Layout::Compact).create("tiny")?;
        root.new_dataset::<f64>().shape(8).create("lazy").map(drop)
    };
    let cases = [
        ("tiles", "is chunked"),
        ("small", "compressed"),
        ("tiny", "compact"),
        ("lazy", "no space"),
        ("x", "no dataset"),
    ];
    for (name, words) in cases {
        let write =
            |comm: &_| Hdf5File::create(comm, &path, lay_out)?.write_all(name, &Hyperslab::all(&[8]), &[0.0; 8]);
        assert_mentions(&verdict(2, write), words);
    }
    let differing = verdict(2, |comm| Hdf5File::open(comm, &path)?.dataset(["tiles", "lazy"][comm.rank()]));
    assert_eq!(differing.kind(), ErrorKind::Mismatch);
}

#[test]
fn a_failure_on_rank_zero_is_everybodys() {
    let (_guard, path) = scratch();
    assert_mentions(
        &verdict(3, |comm| Hdf5File::create(comm, &path, |_| Err("no layout today".into()))),
        "no layout today",
    );
    std::fs::write(&path, [7; 4096]).unwrap();
    assert_mentions(&verdict(3, |comm| Hdf5File::open(comm, &path)), "signature");
    assert_mentions(&verdict(3, |comm| Hdf5File::update(comm, &path, |_| Ok(()))), "signature");
    assert_eq!(std::fs::read(&path).unwrap(), [7; 4096]);
}
