//! `fcoll info`.

use crate::{Place, json, stdout};

#[test]
fn hints_come_with_value_default_and_source() {
    let place = Place::new();
    place.write("profile.toml", "\nqueue_depth = 3\n");
    let info = json(place.fcoll("info --json").env("FCOLL_HINTS", "profile.toml").env("FCOLL_STRIPE_SIZE", "4m"));
    let hint = |key: &str| {
        let hint = info["hints"].as_array().unwrap().iter().find(|hint| hint["key"] == key).unwrap();
        ["value", "default", "source"].map(|field| hint[field].as_str().unwrap())
    };
    assert_eq!(hint("queue_depth"), ["3", "auto", "profile.toml:2"]);
    assert_eq!(hint("ylib.stripe_size"), ["4MiB", "auto", "FCOLL_STRIPE_SIZE"]);
    assert_eq!(hint("ylib.blocks_per_cycle"), ["auto", "auto", "default"]);
    assert_eq!(info["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn examining_changes_nothing() {
    let place = Place::new();
    place.write("data", "abc");
    let [of_directory, of_file] = [".", "data"].map(|path| json(&mut place.fcoll(&format!("info --json {path}"))));
    assert!(of_file["file_system"]["block_bytes"].as_u64().unwrap() > 0);
    assert_eq!(of_directory["file_system"]["file_system"], of_file["file_system"]["file_system"]);
    let text = stdout(&mut place.fcoll("info"));
    for heading in ["io_uring", "direct I/O", "strategy ylib", "strategy two_phase", "strategy individual"] {
        assert!(text.contains(heading), "{heading}: {text}");
    }
    assert_eq!((place.names(), place.read("data")), (vec!["data".to_owned()], b"abc".to_vec()));

    let missing = place.fcoll("info absent").output().unwrap();
    assert!(!missing.status.success() && String::from_utf8_lossy(&missing.stderr).contains("absent"));
}
