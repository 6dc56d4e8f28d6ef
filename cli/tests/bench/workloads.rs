//! Every kernel, interface and transport writes and reads the documented bytes.

use crate::{Place, expected};

/// What each dense kernel makes of 600 KiB (76,800 words) on four ranks: its bytes and calls.
const DENSE: [(&str, u64, u64); 18] = [
    ("contiguous", 614_400, 1),
    ("records", 4 * 3 * 47_008, 1),
    ("cube", 42 * 42 * 42 * 8, 1),
    ("tiles", 277 * 277 * 8, 1),
    ("cells", 614_400, 1),
    ("cyclic", 614_400, 1),
    ("amr", 4 * 24 * 512 * 8, 1),
    ("irregular", 614_400, 1),
    ("fields", 614_400, 4),
    ("small", 4 * 37 * 4096, 37),
    ("pieces --piece 7", 4 * 21_942 * 7, 1),
    ("structs", 4 * 5 * 1024 * 29, 1),
    ("transposed", 277 * 277 * 8, 1),
    ("btio", 24 * 24 * 24 * 40, 1),
    ("skewed", 614_400, 1),
    ("idle", 614_400, 1),
    ("append", 64 * 4 * 299 * 8, 64),
    ("shuffled", 614_400, 1),
];

#[test]
fn dense_kernels_fill_the_file_and_read_it_back() {
    let place = Place::new();
    for (kernel, bytes, calls) in DENSE {
        let report = place.report(&format!("--kernel {kernel} --size 600K -n 4 --read --file out --force --keep"));
        assert_eq!((&report["bytes"], &report["calls"]), (&bytes.into(), &calls.into()), "{kernel}");
        assert!(place.read("out") == expected(bytes, |_| true), "{kernel}");
    }
}

#[test]
fn kernels_take_awkward_rank_counts() {
    let place = Place::new();
    for (kernel, ..) in DENSE.iter().filter(|(kernel, ..)| !["amr", "records"].contains(kernel)) {
        for ranks in [1, 9] {
            place.report(&format!("--kernel {kernel} --size 40K -n {ranks}"));
        }
    }
    // More ranks than rows, columns or cells along an axis.
    for flags in ["cube -n 11", "tiles -n 6", "transposed -n 30", "btio -n 25", "irregular -n 100"] {
        place.report(&format!("--size 4K --read --kernel {flags}"));
    }
}

#[test]
fn a_displacement_shifts_the_layout_and_not_the_values() {
    let place = Place::new();
    for kernel in ["cyclic", "shuffled", "contiguous --interface ordered"] {
        let file = place.written(&format!("--kernel {kernel} --size 4K -n 2 --displacement 70001"));
        assert!(file == expected(70_001 + 4096, |offset| offset >= 70_001), "{kernel}");
    }
}

#[test]
fn the_sparse_kernel_leaves_gaps() {
    let place = Place::new();
    let file = place.written("--kernel sparse --size 8K -n 2 --read");
    assert!(file == expected(65 * 4096, |offset| offset / 4096 % 64 == 0));
    let overwritten = place.written("--kernel sparse --size 8K -n 2 --overwrite");
    assert!(overwritten[4096..64 * 4096].iter().all(|&byte| byte == 0xA5));
}

#[test]
fn every_interface_writes_and_reads() {
    let place = Place::new();
    for (interface, kernels) in [
        ("batch", "cube fields small"),
        ("hyperslab", "cube"),
        ("ndarray", "cube"),
        ("npy --displacement 128", "cube"),
        ("independent", "cube fields small shuffled"),
        ("nonblocking", "cube fields small shuffled"),
        ("ordered", "contiguous append"),
    ] {
        for kernel in kernels.split(' ') {
            let report = place.report(&format!("--kernel {kernel} --size 48K -n 3 --interface {interface} --read"));
            assert_eq!(report["interface"].as_str(), interface.split(' ').next());
            assert_eq!(report["runs"][0]["strategy"] == "independent", interface == "independent");
        }
    }
}

#[test]
fn ior_sizes_mean_what_they_mean_in_ior() {
    let place = Place::new();
    let report = place.report("-b 12k -t 4k -s 5 -n 3 --file out --keep");
    assert_eq!((&report["bytes"], &report["calls"]), (&(3 * 5 * 12_288).into(), &15.into()));
    assert!(place.read("out") == expected(3 * 5 * 12_288, |_| true));

    stdout_of_export(&place, "-b 16 -t 8 -s 2 -n 2");
    let file = expected(64, |_| true);
    assert_eq!(place.read("export/1.data"), [&file[16..32], &file[48..]].concat());
}

#[test]
fn an_export_holds_the_ghost_cells() {
    let place = Place::new();
    assert_eq!(stdout_of_export(&place, "--kernel cube --size 64 -n 2"), "{\"bytes\":64,\"ranks\":2}\n");
    // Rank 1 has the words at x = 1 of a 2 x 2 x 2 cube, inside two layers of ghosts.
    let (data, file) = (place.read("export/1.data"), expected(64, |_| true));
    assert_eq!(data.len(), 6 * 6 * 5 * 8);
    let inner: Vec<_> = data.chunks(8).enumerate().filter(|(_, word)| *word != [0xEE; 8]).collect();
    assert_eq!(inner, [(72, &file[8..16]), (77, &file[24..32]), (102, &file[40..48]), (107, &file[56..])]);
    place.refuses("--size 64 -n 2 --export export", "exists");
}

fn stdout_of_export(place: &Place, flags: &str) -> String {
    crate::stdout(&mut place.bench(&format!("{flags} --export export")))
}

#[test]
fn processes_write_the_same_file() {
    let place = Place::new();
    let report = place.report("--kernel cells --size 300K -n 3 --transport processes --read --file out --keep");
    assert_eq!((&report["transport"], &report["ranks"]), (&"processes".into(), &3.into()));
    assert!(place.read("out") == expected(300 << 10, |_| true));
}

#[test]
fn impossible_requests_name_their_cause() {
    let place = Place::new();
    for (flags, cause) in [
        ("--kernel amr --size 4K -n 2", "too small for amr on 2 ranks"),
        ("--size 0", "too small"),
        ("--kernel btio -n 2", "square number of ranks"),
        ("--size 2048T", "1 PiB"),
        ("--piece 3", "--kernel pieces"),
        ("--kernel pieces --piece 0", "at least 1 byte"),
        ("--variables 3", "--pio-map"),
        ("-b 10 -t 4", "multiple of the transfer size"),
        ("-b 8 -t 0", "multiple of the transfer size"),
        ("-b 1T -t 1T -s 99999999", "1 PiB"),
        ("-b 8 --kernel cube", "cannot be used with"),
        ("--size 4K -n 0", "zero"),
        ("--size 4K -n 1000000", "at most"),
        ("--size 4K --transport mpi", if cfg!(feature = "mpi") { "mpiexec" } else { "--features mpi" }),
        ("--size 4K --interface ordered", "one block per rank"),
        ("--size 4K --kernel cells --interface hyperslab", "--kernel cube"),
        ("--size 4K --interface npy", "--displacement 128"),
        ("--size 4K --kernel shuffled --interface view", "--interface batch"),
        ("--size 4K --strategy ylob", "`ylib`"),
        ("--size 4K --hint strip_size=1M", "`stripe_size`"),
        ("--size 4K --dir missing", "missing"),
    ] {
        place.refuses(flags, cause);
    }
    #[cfg(target_os = "linux")]
    place.refuses("--kernel irregular --size 900T -n 2", "of memory");
    assert!(place.names().is_empty());
}
