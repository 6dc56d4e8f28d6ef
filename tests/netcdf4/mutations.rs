//! Fuzzing: files are changed at random, and their checksums made to match again.

use std::ops::Range;

use fcoll::Communicator;
use fcoll::dataset::{Part, Restore};

use crate::checksum::lookup3;
use crate::support::{holding, on};

const PATH: &str = "mutated.h5";
const WITH_CHECKSUM: [&[u8]; 14] = [
    b"\x89HDF", b"OHDR", b"OCHK", b"BTHD", b"BTIN", b"BTLF", b"FRHP", b"FHIB", b"FAHD", b"FADB", b"EAHD", b"EAIB",
    b"EASB", b"EADB",
];

/// The structures that are followed by their checksum, as far as a quick search finds them.
fn checked_structures(file: &[u8]) -> Vec<Range<usize>> {
    let starts = (0..file.len()).filter(|&start| WITH_CHECKSUM.iter().any(|it| file[start..].starts_with(it)));
    let structure_at = |start: usize| {
        let looks_random = |word: &[u8]| !word.contains(&0) && !word.is_ascii() && word != [0xFF; 4];
        let mut words = file[start..].windows(4).enumerate().take(2048).filter(|(_, word)| looks_random(word));
        let (len_bytes, _) =
            words.find(|(len_bytes, word)| lookup3(&file[start..][..*len_bytes]).to_le_bytes() == *word)?;
        Some(start..start + len_bytes)
    };
    starts.filter_map(structure_at).collect()
}

/// Opens, reads and cuts back `count` damaged copies of a file, or `FUZZ_FACTOR` times as many. Any error is fine; a
/// panic or a hang is not.
pub fn survives_mutations(sound: &[u8], count: u64) {
    let factor: u64 = std::env::var("FUZZ_FACTOR").map_or(1, |text| text.parse().unwrap());
    let structures = checked_structures(sound);
    let in_use: Vec<usize> = (0..sound.len()).filter(|&position| sound[position] != 0).collect();
    for seed in 0..count * factor {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = sound.to_vec();
        for _ in 0..random.usize(1..10) {
            let value = [0, 1, 0x7F, 0xFF, random.u8(..)][random.usize(..5)];
            match random.choice(&structures).filter(|_| random.bool()) {
                Some(structure) => {
                    bytes[random.usize(structure.clone())] = value;
                    let checksum = lookup3(&bytes[structure.clone()]);
                    bytes[structure.end..][..4].copy_from_slice(&checksum.to_le_bytes());
                }
                // Fields are short, so the high bytes of one follow its last byte that is not zero.
                None => bytes[(random.choice(&in_use).unwrap() + random.usize(..4)).min(sound.len() - 1)] = value,
            }
        }
        exercise(&bytes);
    }
}

fn exercise(file: &[u8]) {
    let (comm, storage) = (Communicator::solo(), holding(PATH, file));
    let Ok(mut dataset) = on(&storage).open(&comm, PATH) else { return };
    for variable in dataset.schema().variables().to_vec() {
        let shape = variable.shape(dataset.steps());
        let elements = shape.iter().copied().fold(1, u64::saturating_mul);
        if elements < 1500 {
            let mut values = vec![0.0; elements as usize];
            let _ = dataset.read(Restore::new().array::<f64>(variable.name(), &Part::all(&shape), &mut values));
        }
    }
    if let Ok(mut dataset) = on(&storage).open_to_append(&comm, PATH) {
        let _ = dataset.truncate(dataset.steps() / 2);
        let _ = dataset.close();
    }
}
