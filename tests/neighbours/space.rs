//! Calls take no space that they do not need, and reach the last offsets that a file can have.

use std::os::unix::fs::{FileExt, MetadataExt};

use fcoll::Communicator;

use crate::place::{MIB, Place, default_options, every, open_alone};

#[test]
fn reading_a_sparse_file_in_memory_allocates_nothing() {
    const FILE_BYTES: usize = 800 * MIB;
    let memory = std::fs::File::from(rustix::fs::memfd_create("sparse", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    memory.set_len(FILE_BYTES as u64).unwrap();
    let mut file = default_options().adopt(&Communicator::solo(), memory.try_clone().unwrap()).unwrap();
    file.set_view(0, &every(256, 2048)).unwrap();
    let mut back = vec![1_u8; FILE_BYTES / 8];
    assert_eq!(file.read_all(&mut back).unwrap().bytes, back.len() as u64);
    assert!(back == vec![0; back.len()]);
    assert_eq!(memory.metadata().unwrap().blocks(), 0);
}

#[test]
#[ignore = "needs a nearly empty XFS of 300 MiB to itself"]
fn allocated_space_can_be_written_on_a_nearly_full_disk() {
    let place = Place::new();
    let mut file = open_alone(&place.path).unwrap();
    let status = rustix::fs::statvfs(&place.path).unwrap();
    let free_bytes = status.f_bavail * status.f_frsize;
    assert!(free_bytes < 300 << 20, "the file system has {free_bytes} bytes free");
    let len_bytes = (free_bytes * 2 / 3) as usize;
    file.preallocate(len_bytes as u64).unwrap();
    for letter in *b"AB" {
        let data = vec![letter; len_bytes];
        file.write_at_all(0, &data).unwrap();
        file.sync().unwrap();
        assert!(std::fs::read(&place.path).unwrap() == data);
    }
    file.set_view(0, &every(64, 128)).unwrap();
    file.write_all(&vec![b'C'; len_bytes / 128 * 64]).unwrap();
    file.sync().unwrap();
    let record = [[b'C'; 64], [b'B'; 64]].concat();
    assert!(std::fs::read(&place.path).unwrap().chunks_exact(128).all(|stored| stored == record));
}

#[test]
#[ignore = "needs XFS, whose files can be as long as offsets go"]
fn dense_reads_reach_the_largest_offset() {
    const END: u64 = i64::MAX as u64;
    let data: Vec<u8> = (0..5 * MIB).map(|index| (index % 251) as u8).collect();
    let start = END - data.len() as u64;
    let place = Place::new();
    let plain = std::fs::File::create(&place.path).unwrap();
    plain.write_all_at(&data, start).unwrap();
    plain.sync_all().unwrap();
    for ranks in [1, 2] {
        rustix::fs::fadvise(&plain, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        let parts = fcoll::threads::run(ranks, |comm| -> fcoll::Result<_> {
            let mut file = default_options().read(true).open(&comm, &place.path)?;
            let mut back = vec![0_u8; data.len() / ranks];
            file.read_at_all(start + (comm.rank() * back.len()) as u64, &mut back)?;
            Ok(back)
        });
        assert!(parts.unwrap().concat() == data);
    }
}
