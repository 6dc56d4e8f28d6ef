//! The array model, through checkpoints: any memory, any element type, any decomposition.

use fcoll::ErrorKind::InvalidInput;
use fcoll::array::{Complex, Part, Restore, State, bf16, f16};
use fcoll::checkpoint::Series;
use fcoll::{Block, Communicator, Datatype, ElementType, Hyperslab, IndexMap, Primitive, Sink, Source, field};
use tempfile::tempdir;

use crate::{assert_error, failure, indices, names_in, on_ranks};

const WHOLE: [u64; 2] = [24, 36];

/// The 4 x 6 patches that fall to a rank, in no particular order. The last rank has none.
fn patches(comm: &Communicator) -> Vec<Block> {
    let own = (0..36_u64).rev().filter(|patch| (patch * 7) as usize % (comm.size() - 1) == comm.rank());
    own.map(|patch| Block { start: vec![patch / 6 * 4, patch % 6 * 6], shape: vec![4, 6] }).collect()
}

/// A patch's flat indices with one layer of `ghost` around them.
fn ghosted(block: &Block, ghost: u64) -> Vec<u64> {
    let mut cells = vec![ghost; 6 * 8];
    let interior = indices(&[6, 8], &Block { start: vec![1, 1], shape: vec![4, 6] });
    for (slot, index) in interior.into_iter().zip(indices(&WHOLE, block)) {
        cells[slot as usize] = index;
    }
    cells
}

#[test]
fn many_blocks_go_under_one_name_from_one_buffer_or_from_one_each() {
    let directory = tempdir().unwrap();
    on_ranks(4, |comm| {
        let blocks = patches(comm);
        let part = Part::blocks(&WHOLE, &blocks).with_ghosts(1);
        let separate: Vec<Vec<u64>> = blocks.iter().map(|block| ghosted(block, 9999)).collect();
        let joined = separate.concat();
        let mut series = Series::open(comm, &directory)?;
        series
            .save_in_background(1, State::new().blocks("separate", &part, &separate).array("joined", &part, &joined))?;
        series.close()
    });
    on_ranks(3, |comm| {
        let mut checkpoint = Series::open(comm, &directory)?.checkpoint(1)?;
        assert!(checkpoint.read::<u64>("separate")?.into_iter().eq(0..24 * 36));
        let blocks = patches(comm);
        let part = Part::blocks(&WHOLE, &blocks).with_ghosts(1);
        let mut separate = vec![vec![7777_u64; 6 * 8]; blocks.len()];
        let mut joined = vec![7777_u64; part.memory_elements() as usize];
        checkpoint.restore(Restore::new().blocks("joined", &part, &mut separate).array(
            "separate",
            &part,
            &mut joined,
        ))?;
        let expected: Vec<Vec<u64>> = blocks.iter().map(|block| ghosted(block, 7777)).collect();
        assert!(separate == expected && joined == expected.concat());

        let error = checkpoint.restore(Restore::new().blocks("joined", &part, &mut [[0_u64; 48]])).unwrap_err();
        assert_error(&error, InvalidInput, &["\"joined\"", "1 buffers for 18 blocks"]);
        Ok(())
    });
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Cell {
    label: String,
    density: f32,
}

#[test]
fn one_field_of_a_struct_goes_with_ghosts_maps_and_slabs() {
    let directory = tempdir().unwrap();
    let cell = |density| Cell { label: "kept".into(), density };
    on_ranks(2, |comm| {
        let rank = comm.rank() as u64;
        let every_second = Part::slab(&[6], &Hyperslab::new(&[rank], &[2], &[3], &[1])).with_ghosts(1);
        let cells = [-1.0, rank as f32, rank as f32 + 2.0, rank as f32 + 4.0, -1.0].map(cell);
        let densities = || Source::field(&cells, field!(Cell, density));
        let mut series = Series::open(comm, &directory)?;
        series.save(
            1,
            State::new().array_from("density", &every_second, densities()).per_rank_from("all", densities()),
        )?;

        let mut checkpoint = series.checkpoint(1)?;
        assert_eq!(checkpoint.read::<f32>("density")?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(checkpoint.array("all")?.shape(), [10]);
        let picked = Part::mapped(&[6], &IndexMap::new([Some(5), None, Some(2), Some(5)])?);
        let mut cells = [9.0; 4].map(cell);
        cells[0].label = "another".into();
        checkpoint.restore(Restore::new().array_into(
            "density",
            &picked,
            Sink::field(&mut cells, field!(Cell, density)),
        ))?;
        assert_eq!(cells, [Cell { label: "another".into(), density: 5.0 }, cell(9.0), cell(2.0), cell(5.0)]);
        Ok(())
    });
}

#[test]
#[allow(unsafe_code)]
fn types_and_strides_may_be_known_only_at_run_time() {
    let directory = tempdir().unwrap();
    let mut series = Series::open(&Communicator::solo(), &directory).unwrap();
    let short = ElementType::Number(Primitive::I16);
    // 3 x 4 in Fortran order, of which the inner 1 x 2 are saved.
    let columns: [i16; 12] = std::array::from_fn(|index| index as i16);
    // SAFETY: the strides name exactly the elements of `columns`, which outlives the save.
    let strided =
        unsafe { Source::from_raw_strided(columns.as_ptr().cast(), &short, &Datatype::of::<i16>(), &[3, 4], &[2, 6]) };
    series.save(1, State::new().array_from("inner", &Part::all(&[1, 2]).with_ghosts(1), strided)).unwrap();

    let mut checkpoint = series.checkpoint(1).unwrap();
    let array = checkpoint.array("inner").unwrap();
    let (element_type, part) = (array.element_type().unwrap(), Part::all(&array.shape_in_elements().unwrap()));
    let mut bytes = [0; 4];
    checkpoint.restore(Restore::new().array_into("inner", &part, Sink::of_type(&mut bytes, &element_type))).unwrap();
    assert_eq!((element_type, &bytes[..]), (short, [4_i16, 7].map(i16::to_ne_bytes).as_flattened()));
}

#[test]
fn complex_numbers_booleans_and_half_floats_keep_their_types() {
    let directory = tempdir().unwrap();
    let mut series = Series::open(&Communicator::solo(), &directory).unwrap();
    let (waves, half, brain) = ([Complex::new(1.0_f64, -2.0)], f16::from_f32(0.25), bf16::from_f32(1e30));
    let state = State::new().replicated("waves", &waves).replicated("mask", &[true, false]);
    series.save(1, state.value("half", &half).value("brain", &brain)).unwrap();

    let mut checkpoint = series.checkpoint(1).unwrap();
    let described: Vec<_> = checkpoint.arrays().map(|it| format!("{it} of {}", it.element_type().unwrap())).collect();
    assert_eq!(described, ["BF16 [] of bf16", "F16 [] of f16", "BOOL [2] of bool", "F64 [1, 2] of Complex<f64>"]);
    assert_eq!(checkpoint.read("waves"), Ok(waves.to_vec()));
    assert_eq!(checkpoint.read("mask"), Ok(vec![true, false]));
    assert_eq!((checkpoint.read("half"), checkpoint.read("brain")), (Ok(vec![half]), Ok(vec![brain])));
}

#[test]
fn numbers_are_converted_on_request_and_a_misfit_fails_every_rank() {
    let directory = tempdir().unwrap();
    let save = |comm: &Communicator, last: f64| {
        let part = Part::block(&[5], &Block { start: vec![2 * comm.rank() as u64], shape: vec![2] }).with_ghosts(1);
        // Ghost cells need not fit.
        let field = [1e300, 1.0, if comm.rank() == 1 { last } else { 2.0 }, 1e300];
        let state = State::new().array_with_fill("field", &part, &field, -7.0).stored_as(ElementType::of::<f32>());
        Series::open(comm, &directory)?.save(1, state)
    };
    let error = failure(2, |comm| save(comm, 1e39));
    assert_error(&error, InvalidInput, &["rank 1", "\"field\"", "1e39 does not fit the file's type, f32"]);
    assert!(names_in(directory.path()).is_empty());

    on_ranks(2, |comm| save(comm, 300.0));
    let error = failure(2, |comm| {
        let mut checkpoint = Series::open(comm, &directory)?.checkpoint(1)?;
        let mut whole = Vec::<i16>::new();
        checkpoint.restore(Restore::new().whole("field", &mut whole).converting()).unwrap();
        assert_eq!(whole, [1, 2, 1, 300, -7]);
        let own = Part::block(&[5], &Block { start: vec![2 * comm.rank() as u64], shape: vec![2] });
        checkpoint.restore(Restore::new().array("field", &own, &mut [0_u8; 2]).converting())
    });
    assert_error(&error, InvalidInput, &["rank 1", "\"field\"", "300.0 does not fit the type u8"]);
}

#[test]
fn a_list_in_rank_order_needs_no_scan_by_hand() {
    let directory = tempdir().unwrap();
    on_ranks(4, |comm| {
        let own = vec![comm.rank() as u8; comm.rank()];
        let part = Part::in_rank_order(comm, own.len() as u64)?;
        let mut series = Series::open(comm, &directory)?;
        series.save(1, State::new().array("list", &part, &own))?;
        assert_eq!((part.whole(), series.checkpoint(1)?.read::<u8>("list")?), (&[6][..], vec![1, 2, 2, 3, 3, 3]));
        Ok(())
    });
}

#[test]
fn ghost_cells_are_cut_from_a_bare_datatype_too() {
    let directory = tempdir().unwrap();
    let mut series = Series::open(&Communicator::solo(), &directory).unwrap();
    let every_second = Datatype::of::<u16>().vector(12, 1, 2).unwrap();
    let part = Part::all(&[1, 2]).with_ghosts(1);
    let mut numbers: [u16; 24] = std::array::from_fn(|index| index as u16);
    series.save(1, State::new().array_from("inner", &part, Source::with_layout(&numbers, &every_second, 1))).unwrap();

    let mut checkpoint = series.checkpoint(1).unwrap();
    assert_eq!(checkpoint.read::<u16>("inner").unwrap(), [10, 12]);
    numbers.fill(0);
    checkpoint
        .restore(Restore::new().array_into("inner", &part, Sink::with_layout(&mut numbers, &every_second, 1)))
        .unwrap();
    assert_eq!((numbers[10], numbers[12], numbers.iter().sum()), (10, 12, 22));
}
