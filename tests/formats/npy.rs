//! npy files, without numpy.

use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Error, ErrorKind, File, Hyperslab, Order, Sink};

use crate::support::*;

const SHAPE: [u64; 3] = [9, 34, 71];

fn with_header(text: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), data].concat()
}

fn refusal(bytes: &[u8]) -> Error {
    let (_guard, path) = scratch();
    std::fs::write(&path, bytes).unwrap();
    let error = verdict(2, |comm| NpyFile::open(comm, &path));
    assert_eq!(error.path(), Some(&*path));
    error
}

#[test]
fn a_small_file_has_exactly_the_expected_bytes() {
    let (_guard, path) = scratch();
    std::fs::write(&path, [9; 999]).unwrap();
    run(2, |comm| {
        let mut file = NpyFile::create(comm, &path, &Header::new(">i2", &[2, 3])?.with_order(Order::Fortran))?;
        let rank = comm.rank() as i16;
        file.write_all(&Hyperslab::block(&[rank as u64, 0], &[1, 2]), &[10 * rank + 1, 10 * rank + 2])?;
        file.close()
    });
    let text = format!("{:117}\n", "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }");
    let expected = [b"\x93NUMPY\x01\0\x76\0", text.as_bytes(), &[0, 1, 0, 11, 0, 2, 0, 12, 0, 0, 0, 0]].concat();
    assert_eq!(std::fs::read(&path).unwrap(), expected);
}

#[test]
fn other_ranks_read_back_any_order_and_type() {
    for (dtype, order) in [("<f8", Order::C), (">f8", Order::Fortran), ("<f4", Order::Fortran), (">f4", Order::C)] {
        let (_guard, path) = scratch();
        run(4, |comm| {
            let (slab, values) = own_block(comm, &SHAPE);
            NpyFile::create(comm, &path, &Header::new(dtype, &SHAPE)?.with_order(order))?.write_all(&slab, &values)
        });
        run(3, |comm| {
            let ((slab, values), mut file) = (own_block(comm, &SHAPE), NpyFile::open(comm, &path)?);
            let header = file.header();
            assert_eq!((header.dtype(), header.shape(), header.array().order), (dtype, &SHAPE[..], order));
            // Into every second slot, so that the memory has a layout of its own to transpose.
            let (mut read, len) = (vec![[-1.0; 2]; values.len()], values.len() as u64);
            file.read_all(
                &slab,
                Sink::hyperslab(read.as_flattened_mut(), &[len, 2], &Hyperslab::block(&[0, 1], &[len, 1])),
            )?;
            assert!(read.into_iter().eq(values.into_iter().map(|value| [-1.0, value])), "{dtype} {order:?}");
            Ok(())
        });
    }
}

#[test]
fn an_open_file_can_be_changed_in_place() {
    let (_guard, path) = scratch();
    let text = "{\"shape\": (3,), \"fortran_order\": False, \"descr\": \"|u1\"}\r\n";
    std::fs::write(&path, with_header(text, b"abc")).unwrap();
    run(1, |comm| {
        let file = File::options().adopt(comm, std::fs::File::options().read(true).write(true).open(&path)?)?;
        NpyFile::open_in(file)?.write_all(&Hyperslab::block(&[1], &[1]), b"X")
    });
    assert_eq!(std::fs::read(&path).unwrap(), with_header(text, b"aXc"));
}

#[test]
fn data_that_does_not_fit_the_array_is_refused() {
    let (_guard, path) = scratch();
    let header = Header::new("<f8", &[4]).unwrap();
    let create = |comm: &_| NpyFile::create(comm, &path, &header);
    let half = Hyperslab::block(&[0], &[2]);
    assert_mentions(
        &verdict(2, |comm| create(comm)?.write_all(&half, &[1i64, 2])),
        "I64 numbers where the file has F64",
    );
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&half, &[1.0])), "takes 16 bytes, but the data 8");
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&half, &[1.0; 3])), "takes 16 bytes, but the data 24");
    assert_mentions(&verdict(2, |comm| create(comm)?.read_all(&half, &mut [0f32; 4])), "F32 numbers");
    let beyond = |comm: &fcoll::Communicator| Hyperslab::block(&[3 * comm.rank() as u64], &[2]);
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&beyond(comm), &[1.0; 2])), "rank 1");
    assert_eq!(std::fs::read(&path).unwrap()[128..], [0; 32]);
    assert_eq!(Header::new("double", &[1]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn ranks_that_disagree_on_the_header_leave_the_old_file() {
    let (_guard, path) = scratch();
    std::fs::write(&path, b"precious").unwrap();
    let error = verdict(2, |comm| NpyFile::create(comm, &path, &Header::new("<f8", &[4 + comm.rank() as u64])?));
    assert_eq!((error.kind(), &std::fs::read(&path).unwrap()[..]), (ErrorKind::Mismatch, &b"precious"[..]));
}

#[test]
fn a_file_that_shrinks_after_opening_fails_the_read_everywhere() {
    let (_guard, path) = scratch();
    let error = verdict(2, |comm| {
        let mut file = NpyFile::create(comm, &path, &Header::new("|u1", &[8])?)?;
        file.file().set_size(128 + 7)?;
        file.read_all(&Hyperslab::block(&[4 * comm.rank() as u64], &[4]), &mut [0u8; 4])
    });
    assert_eq!(error.kind(), ErrorKind::Damaged);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let header = |descr: &str, shape: &str| format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
    let cases = [
        (Vec::new(), "not an npy file"),
        (b"1,2,3\n4,5,6\n7,8,9\n".to_vec(), "not an npy file"),
        (b"\x93NUMPY\x04\0\0\0\0\0".to_vec(), "version 4.0"),
        (b"\x93NUMPY\x01\0\x76\0{'descr'".to_vec(), "ends inside"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "too long"),
        (with_header(&"[".repeat(20), b""), "deeply nested"),
        (with_header(&"{".repeat(15), b""), "nested dictionary"),
        (with_header(&header(r"'\N{x}\ud800'", "()"), b""), "not a Python literal"),
        (with_header("{'descr': '<f8'", b""), "not a Python literal"),
        (with_header("{'descr': '<f8', 'shape': ()}", b""), "lacks 'fortran_order'"),
        (with_header(&header("'<f8'", "(3,)"), &[0; 23]), "cut short"),
        (with_header(&header("'<f8'", "(-1,)"), b""), "not a shape"),
        (with_header(&header("'<f8'", "(4294967296, 4294967296)"), b""), "larger than any file"),
        (with_header(&header("'<q8'", "()"), b""), "not a numpy type"),
        (with_header(&header("'é'", "()"), b""), "not a numpy type"),
        (with_header(&header("[('a', '<i4'), ('b', '>i4')]", "()"), &[0; 8]), "different byte orders"),
    ];
    for (bytes, words) in cases {
        assert_mentions(&refusal(&bytes), words);
    }
}
