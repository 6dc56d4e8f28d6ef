//! The command leaves other people's files alone, cleans up its own, and notices any wrong byte.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Place, expected, stdout};

#[test]
fn an_existing_file_is_replaced_only_on_request() {
    let place = Place::new();
    place.write("thesis", "precious");
    for flags in ["", "--read", "--overwrite", "--transport processes"] {
        place.refuses(&format!("--size 4K -n 2 --file thesis {flags}"), "--force");
    }
    std::os::unix::fs::symlink("thesis", place.path("link")).unwrap();
    place.refuses("--size 4K --file link", "exists");
    place.refuses("--size 4K --file link --force", "not a regular file");
    assert_eq!(place.read("thesis"), b"precious");

    place.report("--size 4K --file thesis --force --keep");
    assert_eq!(place.read("thesis"), expected(4096, |_| true));
}

#[test]
fn nothing_is_left_unless_it_is_kept() {
    let place = Place::new();
    place.report("--size 4K --repeats 2");
    place.report("--size 4K --file out --transport processes");
    assert!(place.names().is_empty());
    let report = place.report("--size 4K --keep");
    assert!(report["kept"].as_str().unwrap().ends_with(&place.names()[0]));
}

#[test]
fn a_signal_leaves_nothing() {
    for transport in ["threads", "processes"] {
        let place = Place::new();
        let flags = format!("--size 4K -n 2 --repeats 100000000 --file out --transport {transport}");
        let mut child = place.bench(&flags).stderr(std::process::Stdio::null()).spawn().unwrap();
        let started = Instant::now();
        while !place.path("out").metadata().is_ok_and(|file| file.len() > 0) && started.elapsed().as_secs() < 60 {
            std::thread::sleep(Duration::from_millis(1));
        }
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        let status = child.wait().unwrap();
        assert!(status.signal() == Some(15) || status.code() == Some(128 + 15), "{transport}: {status}");
        assert_eq!(place.names(), [""; 0], "{transport}");
    }
}

#[test]
fn the_check_finds_any_wrong_byte_and_any_wrong_length() {
    let place = Place::new();
    for (flags, offsets) in [
        ("--kernel cells --size 200K -n 2", &[0, 65_535, 65_536, 204_799][..]),
        ("--kernel cells --size 4000 -n 2 --displacement 200001", &[0, 100_000, 200_000, 200_001]),
        ("--kernel sparse --size 8K -n 2", &[4095, 4096, 150_000, 262_143, 262_144]),
    ] {
        let (right, check) = (place.written(flags), format!("{flags} --check out"));
        assert!(stdout(&mut place.bench(&check)).contains("every byte is right"));
        for &offset in offsets {
            let mut wrong = right.clone();
            wrong[offset] ^= 1;
            place.write("out", wrong);
            place.refuses(&check, &format!("the byte at offset {offset} is"));
        }
        for wrong in [right[1..].to_vec(), [&right[..], &[0]].concat()] {
            place.write("out", &wrong);
            place.refuses(&check, &format!("has {} bytes instead of {}", wrong.len(), right.len()));
        }
    }
}

#[test]
fn a_terabyte_gap_is_checked_without_reading_it() {
    use std::os::unix::fs::FileExt;
    let (place, flags) = (Place::new(), "--size 4K -n 2 --displacement 1T");
    place.report(&format!("{flags} --file out --keep"));
    std::fs::File::options().write(true).open(place.path("out")).unwrap().write_all_at(&[1], 1 << 39).unwrap();
    place.refuses(&format!("{flags} --check out"), &format!("offset {}", 1_u64 << 39));
}
