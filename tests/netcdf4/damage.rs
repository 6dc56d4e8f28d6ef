//! Files that are cut short, damaged, or absurd.

use fcoll::dataset::Schema;
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Communicator, ErrorKind, Result, threads};

use crate::mutations::survives_mutations;
use crate::support::{check_values, holding, on, write_steps};

const PATH: &str = "run.h5";

fn sound_file() -> Result<Vec<u8>> {
    let schema = Schema::new().attribute("names", ["a", "b"]).unlimited("time").dimension("x", 50);
    let schema = schema.variable::<u8>("field", ["time", "x"]).chunks([1, 25]).attribute("units", "K");
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    let mut dataset = on(&storage).create(&comm, PATH, &schema.variable::<f32>("g/packed", ["time"]).compressed())?;
    write_steps(&comm, &mut dataset, 0..40)?;
    dataset.close()?;
    Ok(storage.contents(PATH)?)
}

#[test]
fn mutated_files_give_errors_and_never_panic() -> Result<()> {
    survives_mutations(&sound_file()?, 200);
    Ok(())
}

#[test]
fn a_damaged_chunk_is_named_on_every_rank() -> Result<()> {
    let mut bytes = sound_file()?;
    let chunk: Vec<u8> = (75..100).map(crate::support::number).collect();
    let position = bytes.windows(chunk.len()).position(|window| window == chunk).unwrap();
    bytes[position + 3] ^= 1;
    let storage = holding(PATH, &bytes);
    threads::run(3, |comm| {
        let error = check_values(&mut on(&storage).open(&comm, PATH)?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.cause().contains("the chunk of \"field\" at [1, 25]: it does not match its checksum"), "{error}");
        Ok::<_, fcoll::Error>(())
    })?;
    Ok(())
}

#[test]
fn absurd_lengths_and_addresses_in_an_index_are_refused() -> Result<()> {
    const FIRST_KEY: usize = 24;
    const KEY_BYTES: usize = 32;
    let sound = sound_file()?;
    let find = |start: &[u8]| sound.windows(start.len()).position(|window| window == start).unwrap();
    let (leaf, root) = (find(b"TREE\x01\x00\x40"), find(b"TREE\x01\x01"));
    let cases = [
        (leaf + FIRST_KEY, u32::MAX.to_le_bytes().to_vec(), "at [0, 0]: the index gives it 4294967295 bytes"),
        (leaf + FIRST_KEY + KEY_BYTES, (1_u64 << 50).to_le_bytes().to_vec(), "at [0, 0]: it lies past the end"),
        (leaf + FIRST_KEY + KEY_BYTES, (u64::MAX - 9).to_le_bytes().to_vec(), "at [0, 0]: it lies past the end"),
        (leaf + FIRST_KEY + 16, vec![25], "lists the chunk at [0, 25] twice"),
        (leaf + FIRST_KEY + 16, vec![7], "where none can start"),
        (leaf + 6, vec![0xFF, 0xFF], "past the end of the file"),
        (root + FIRST_KEY + KEY_BYTES, (root as u64).to_le_bytes().to_vec(), "does not belong to its tree"),
    ];
    for (position, patch, cause) in cases {
        let mut bytes = sound.clone();
        bytes[position..][..patch.len()].copy_from_slice(&patch);
        let (comm, storage) = (Communicator::solo(), holding(PATH, &bytes));
        let error = check_values(&mut on(&storage).open(&comm, PATH)?).unwrap_err();
        assert!(error.kind() == ErrorKind::Damaged && error.cause().contains(cause), "{error}, not {cause}");
        assert_eq!(on(&storage).open_to_append(&comm, PATH).unwrap_err().kind(), ErrorKind::Damaged);
        assert_eq!(storage.contents(PATH)?, bytes);
    }
    Ok(())
}

#[test]
fn a_file_that_is_cut_short_says_so() -> Result<()> {
    let sound = sound_file()?;
    for len_bytes in [sound.len() - 1, 5000, 64] {
        let error = on(&holding(PATH, &sound[..len_bytes])).open(&Communicator::solo(), PATH).unwrap_err();
        assert!(error.kind() == ErrorKind::Damaged && error.cause().contains("cut short"), "{error}");
    }
    Ok(())
}
