//! npy files, without numpy.

use fcoll::array::{Complex, Part, f16};
use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Block, ElementType, Error, ErrorKind, File, Hyperslab, IndexMap, Order, ReadBatch, Sink};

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
        &verdict(2, |comm| create(comm)?.write_all(&half, &[1, i64::MAX])),
        "does not fit the file's type, f64",
    );
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&half, &[1.0])), "takes 16 bytes, but the data 8");
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&half, &[1.0; 3])), "takes 16 bytes, but the data 24");
    assert_mentions(
        &verdict(2, |comm| create(comm)?.read_all(&half, &mut [0f32; 4])),
        "takes 16 bytes, but the data 32",
    );
    let beyond = |comm: &fcoll::Communicator| Hyperslab::block(&[3 * comm.rank() as u64], &[2]);
    assert_mentions(&verdict(2, |comm| create(comm)?.write_all(&beyond(comm), &[1.0; 2])), "rank 1");
    assert_eq!(std::fs::read(&path).unwrap()[128..], [0; 32]);
    assert_eq!(Header::new("double", &[1]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn parts_with_ghosts_blocks_and_maps_work_in_either_order() {
    for order in [Order::C, Order::Fortran] {
        let (_guard, path) = scratch();
        run(2, |comm| {
            let row = comm.rank() as u64;
            let halves = [2, 0].map(|column| Block { start: vec![row, column], shape: vec![1, 2] });
            let part = Part::blocks(&[2, 4], &halves).inside(&[1, 3], &[0, 1]);
            let first = 4 * row as i64;
            let mut file = NpyFile::create(comm, &path, &Header::new(">i2", &[2, 4])?.with_order(order))?;
            file.write_all(&part, &[i64::MAX, first + 2, first + 3, i64::MAX, first, first + 1])?;

            let picked = Part::mapped(&[2, 4], &IndexMap::new([6, 1, 4, 6].map(Some))?);
            let mut values = [0.0_f32; 4];
            file.read_all(&picked, &mut values)?;
            assert_eq!(values, [6.0, 1.0, 4.0, 6.0]);
            Ok(())
        });
    }
}

#[test]
fn a_value_that_does_not_fit_the_buffer_fails_the_read_everywhere() {
    let (_guard, path) = scratch();
    let error = verdict(2, |comm| {
        let own = Part::balanced(comm, &[2]);
        let mut file = NpyFile::create(comm, &path, &Header::new("<i4", &[2])?)?;
        file.write_all(&own, &[256 * comm.rank() as i32])?;

        let mut byte = [0_u8];
        let mut batch = ReadBatch::new();
        file.header().array().push_read(&mut batch, &own, &mut byte);
        assert_mentions(&file.file().read_batch_all(batch).unwrap_err(), "`read_all` checks each one");
        file.read_all(&own, &mut byte)
    });
    assert_mentions(&error, "256 does not fit the type u8");
}

#[test]
fn booleans_half_floats_and_complex_numbers_are_read_as_such_or_as_their_bits() {
    fn read_back<T: fcoll::Element, U: fcoll::Element + Default>(dtype: &str, value: T) -> U {
        let (_guard, path) = scratch();
        let (header, all) = (Header::of_type(&ElementType::of::<T>(), &[1]).unwrap(), Part::all(&[1]));
        assert_eq!((header.dtype(), header.element_type()), (dtype, &ElementType::of::<T>()));
        let mut file = NpyFile::create(&fcoll::Communicator::solo(), &path, &header).unwrap();
        let mut read = [U::default()];
        file.write_all(&all, &[value]).and_then(|_| file.read_all(&all, &mut read)).unwrap();
        read[0]
    }
    assert_eq!(read_back::<bool, u8>("|b1", true), 1);
    assert_eq!(read_back::<f16, f64>("<f2", f16::from_f32(1.5)), 1.5);
    assert_eq!(read_back::<f16, u16>("<f2", f16::from_f32(1.5)), 0x3e00);
    assert_eq!(read_back::<Complex<f32>, Complex<f64>>("<c8", Complex::new(1.0, 2.0)), Complex::new(1.0, 2.0));
}

#[test]
fn names_keep_their_quotes_and_escapes() {
    let name = "it's \\ \"ü\"\n中😀";
    let record = ElementType::Record([(name.to_owned(), ElementType::of::<[u8; 2]>())].into());
    let header = Header::of_type(&record, &[]).unwrap();
    assert_eq!(header.dtype(), r#"[('it\'s \\ "\xfc"\x0a\u4e2d\U0001f600', '|u1', (2,))]"#);
    assert_eq!(Header::new(header.dtype(), &[]).unwrap().element_type(), &record);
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
