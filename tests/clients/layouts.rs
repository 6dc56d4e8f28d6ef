//! What is particular to CephFS: layouts, and files that stay closed until a rank needs them.

use std::fs;
use std::path::Path;

use fcoll::storage::{OpenMode, Stripes};

use crate::site::{Site, hints};

fn layout_of(path: &Path) -> String {
    let mut text = [0; 200];
    let len_bytes = rustix::fs::getxattr(path, "ceph.file.layout", &mut text).unwrap();
    String::from_utf8_lossy(&text[..len_bytes]).into_owned()
}

/// How many descriptors of this process have `path` open for transfers, on any client.
fn openings_of(path: &Path) -> usize {
    let is_opening = |descriptor: &fs::DirEntry| {
        let is_on_file = descriptor.path().read_link().is_ok_and(|target| target.file_name() == path.file_name());
        // The link's own mode shows the descriptor's access, and an `O_PATH` one has none.
        let mode = rustix::fs::lstat(descriptor.path()).map_or(0, |status| status.st_mode);
        is_on_file && mode & 0o600 != 0
    };
    fs::read_dir("/proc/self/fd").unwrap().flatten().filter(is_opening).count()
}

#[test]
#[ignore = "needs scripts/rigs/cephfs.sh"]
fn hints_set_the_layout_of_a_new_file_only() {
    let site = Site::new();
    let path = site.path("file");
    for (unit, factor) in [("256K", 3), ("1M", 5)] {
        site.run(2, |rank| {
            let hints =
                hints("auto").set("striping_unit", unit).set("striping_factor", factor).set("start_iodevice", 1);
            let mut file = rank.updating().hints(hints).open(rank, &path)?;
            file.write_at_all(1_000_001 * rank.rank() as u64, &vec![rank.letter(); 1_000_001])?;
            file.close()?;
            let geometry = rank.storage().open(&path, OpenMode::READ)?.geometry().clone();
            assert_eq!(geometry.file_system, "ceph");
            assert_eq!(geometry.stripes, Some(Stripes { bytes: 256 << 10, count: 3 }));
            Ok(())
        });
        assert!(layout_of(&path).starts_with("stripe_unit=262144 stripe_count=3 "), "{}", layout_of(&path));
    }
    site.assert_holds(&path, &[vec![b'A'; 1_000_001], vec![b'B'; 1_000_001]].concat());
}

#[test]
#[ignore = "needs scripts/rigs/cephfs.sh"]
fn an_impossible_stripe_becomes_the_nearest_that_works() {
    let site = Site::new();
    let path = site.path("file");
    site.run(2, |rank| {
        let mut file = rank.updating().hints(hints("auto").set("striping_unit", "1G")).open(rank, &path)?;
        file.write_at_all(rank.rank() as u64, &[rank.letter()])?;
        file.close()
    });
    assert!(layout_of(&path).starts_with("stripe_unit=67108864 "), "{}", layout_of(&path));
    site.assert_holds(&path, b"AB");
}

#[test]
#[ignore = "needs scripts/rigs/cephfs.sh"]
fn only_the_aggregator_opens_the_file() {
    let site = Site::new();
    let path = site.path("opened late");
    site.run(2, |rank| {
        let mut file = rank.updating().hints(hints("auto").set("num_io_procs", 1)).open(rank, &path)?;
        assert_eq!(openings_of(&path), 0);
        file.write_at_all((rank.rank() << 20) as u64, &vec![rank.letter(); 1 << 20])?;
        file.sync()?;
        assert_eq!((file.size()?, openings_of(&path)), (2 << 20, 1));
        rank.barrier()?;

        // The file has been held all along, so it does not matter what has become of its name.
        if rank.rank() == 0 {
            rank.storage().rename(&path, &site.path("renamed"))?;
        }
        rank.barrier()?;
        file.write_at(rank.rank() as u64, &[rank.letter().to_ascii_lowercase()])?;
        file.close()
    });
    site.assert_holds(&site.path("renamed"), &[&b"ab"[..], &vec![b'A'; (1 << 20) - 2], &vec![b'B'; 1 << 20]].concat());
}
