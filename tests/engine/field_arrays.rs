//! Arrays of structs that the file holds as one long array per field.

use fcoll::{Conversion, Datatype, ReadBatch, Sink, Source, WriteBatch};

use crate::harness::{STRATEGIES, Scratch, assert_same_bytes, hints};

/// More than are taken at once, and no multiple of that.
const FIELDS: usize = 10;
/// Makes each rank's part of a field a little over 1 MiB, and ends it inside a page.
const RECORDS: usize = 131_131;
const PART_BYTES: usize = 8 * RECORDS;
const HEADER_BYTES: usize = 1234;

fn records(rank: usize) -> Vec<u64> {
    (0..(RECORDS * FIELDS) as u64).map(|word| word << 8 | (rank as u64 + 1)).collect()
}

fn column() -> Datatype {
    Datatype::of::<u64>().vector(RECORDS as u64, 1, FIELDS as i64).unwrap()
}

/// The file after rank `r` has put its part of field `f` at `r * rank_pitch + f * field_pitch`.
fn expected(rank_pitch: usize, field_pitch: usize, encode: fn(u64) -> [u8; 8]) -> Vec<u8> {
    let mut file = vec![0; HEADER_BYTES + rank_pitch + (FIELDS - 1) * field_pitch + PART_BYTES];
    for rank in 0..2 {
        for (word, value) in records(rank).into_iter().enumerate() {
            let offset = HEADER_BYTES + rank * rank_pitch + word % FIELDS * field_pitch + word / FIELDS * 8;
            file[offset..][..8].copy_from_slice(&encode(value));
        }
    }
    file
}

#[test]
fn ranks_move_their_own_field_arrays_unless_they_overlap() {
    let columns = column().hvector(FIELDS as u64, 1, 8).unwrap();
    let field_pitch = 2 * PART_BYTES;
    let file_type = Datatype::byte().hvector(FIELDS as u64, PART_BYTES as u64, field_pitch as i64).unwrap();
    for (rank_pitch, strategy) in [(PART_BYTES, "individual"), (PART_BYTES - 1, "ylib")] {
        let scratch = Scratch::new();
        scratch.run(2, &hints("auto"), |rank, file| {
            file.set_view((HEADER_BYTES + rank * rank_pitch) as u64, &file_type)?;
            let (own, mut back) = (records(rank), vec![0_u64; RECORDS * FIELDS]);
            assert_eq!(file.write_at_all(0, Source::with_layout(&own, &columns, 1))?.strategy, strategy);
            file.read_at_all(0, Sink::with_layout(&mut back, &columns, 1))?;
            assert!(back == own || (strategy, rank) == ("ylib", 0));
            Ok(())
        });
        assert_same_bytes(&scratch.bytes(), &expected(rank_pitch, field_pitch, u64::to_ne_bytes), strategy);
    }
}

#[test]
fn each_field_may_be_an_entry_of_its_own() {
    let field_pitch = 2 * PART_BYTES + 4099;
    let contents = expected(PART_BYTES, field_pitch, u64::to_be_bytes);
    for strategy in STRATEGIES {
        let scratch = Scratch::new();
        scratch.run(2, &hints(strategy), |rank, file| {
            let offset = |field| (HEADER_BYTES + rank * PART_BYTES + field * field_pitch) as u64;
            let (own, mut batch) = (records(rank), WriteBatch::new());
            for field in (0..FIELDS).rev() {
                let source = Source::with_layout(&own[field..], &column(), 1);
                batch.push_at(offset(field), source.converted(Conversion::BigEndian));
            }
            let chosen = file.write_batch_all(batch)?.strategy;
            assert_eq!(chosen, if strategy == "auto" { "individual" } else { strategy });

            // The second entry of rank 1 runs past the end of the file.
            let (mut backs, mut batch) = ([vec![0_u64; RECORDS * FIELDS], vec![0; RECORDS * FIELDS]], ReadBatch::new());
            for (back, start) in backs.iter_mut().zip([offset(0), offset(FIELDS - 1) + 80]) {
                batch.push_at(start, Sink::with_layout(back, &column(), 1).converted(Conversion::BigEndian));
            }
            assert_eq!(file.read_batch_all(batch)?.bytes, (2 * PART_BYTES - 80 * rank) as u64);
            assert!(backs[0].iter().step_by(FIELDS).eq(own.iter().step_by(FIELDS)));
            let last_field = own[11 * FIELDS - 1..].iter().step_by(FIELDS);
            assert!(backs[1].iter().step_by(FIELDS).take(RECORDS - 10).eq(last_field));
            Ok(())
        });
        assert_same_bytes(&scratch.bytes(), &contents, strategy);
    }
}
