//! PIO's decomposition maps.

use crate::{Place, expected};

const UNSORTED: &str = include_str!("../../../fixtures/pio/unsorted.dat");
const HOLES_AND_DUPLICATES: &str = include_str!("../../../fixtures/pio/holes-and-duplicates.dat");

#[test]
fn maps_give_the_right_file_under_every_strategy() {
    let place = Place::new();
    place.write("full", UNSORTED);
    place.write("holes", HOLES_AND_DUPLICATES);
    let named = |offset: u64| [2, 3, 5, 8].contains(&(offset / 8 % 10 + 1));
    for strategy in ["auto", "ylib", "two_phase", "individual"] {
        let flags = format!("--variables 3 --strategy {strategy} --read --pio-map");
        assert_eq!(place.written(&format!("{flags} full")), expected(3 * 12 * 8, |_| true));
        // The file ends with the last element that is named.
        assert_eq!(place.written(&format!("{flags} holes")), expected((2 * 10 + 8) * 8, named));
    }
    let report = place.report("--pio-map holes --variables 3 --overwrite --transport processes");
    assert_eq!((&report["ranks"], &report["calls"], &report["bytes"]), (&4.into(), &1.into(), &(3 * 5 * 8).into()));
    place.refuses("--pio-map holes -n 2", "is for 4 ranks, not 2");
}

#[test]
fn a_filled_hole_is_a_fault() {
    let place = Place::new();
    place.write("map", HOLES_AND_DUPLICATES);
    place.write("out", expected(8 * 8, |_| true));
    place.refuses("--pio-map map --check out", "the byte at offset 0 is 0x15 instead of 0x00");
    assert!(place.bench("--pio-map map --check out --any-holes").output().unwrap().status.success());
    place.write("out", expected(8 * 8, |offset| offset != 33));
    place.refuses("--pio-map map --check out --any-holes", "the byte at offset 33 is 0x00");
}

#[test]
fn the_way_a_map_was_saved_makes_no_difference() {
    let place = Place::new();
    for clean in [UNSORTED, HOLES_AND_DUPLICATES] {
        place.write("map", clean);
        let right = place.written("--pio-map map");
        for saved in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
            format!("\n \n{}", clean.replace('\n', "\n\t\n")),
            clean.replace("\n\n", "\n").replace(' ', " \t").trim_end().to_owned(),
        ] {
            place.write("map", saved);
            assert_eq!(place.written("--pio-map map"), right);
        }
    }
}

#[test]
fn errors_name_the_file_and_line() {
    let place = Place::new();
    for (from, to, cause) in [
        (UNSORTED, "", "line 1: the file is empty"),
        ("npes", "ranks", "line 1: a PIO map starts with"),
        ("2001", "2002", "line 1: the map has version `2002`"),
        ("npes 3", "npes 0", "line 1: npes and ndims must be at least 1"),
        ("npes 3", "npes three", "line 1: `three` in npes"),
        ("npes 3", "npes 2", "line 7: numbers follow the last of the 2 ranks"),
        ("npes 3", "npes 99999999999999", "line 10: `Obtained` in the line `RANK COUNT` of rank 3"),
        ("4 3 \n", "12\n", "line 2: expected 2 numbers for the dimensions, found 1"),
        ("4 3 \n", "4 0\n", "line 2: the dimensions must give"),
        ("4 3 \n", "99999999999 99999999999\n", "line 2: the dimensions must give"),
        ("1 4\n", "2 4\n", "line 5: expected rank 1, found rank 2"),
        ("1 4\n", "1 99999999999999\n", "line 6: expected 99999999999999 numbers for the indices of rank 1, found 4"),
        ("2 11 5", "2 13 5", "line 6: index 13 of rank 1 is past the array's 12 elements"),
        ("2 11 5", "2 -1 5", "line 6: `-1` in the indices of rank 1"),
        (UNSORTED, "version 2001 npes 1 ndims 1\n4\n0 2\n", "line 3: the file ends before the indices of rank 0"),
    ] {
        place.write("bad.dat", UNSORTED.replacen(from, to, 1));
        place.refuses("--pio-map bad.dat", &format!("bad.dat: {cause}"));
    }
    place.write("bad.dat", "version 2001 npes 1 ndims 1\n4\n0 2\n0 0\n");
    place.refuses("--pio-map bad.dat", "names no element");
    place.refuses("--pio-map absent.dat", "absent.dat");
}
