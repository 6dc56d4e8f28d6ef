//! Dividing arrays among a grid of ranks.

use fcoll::Grid;

#[test]
fn balanced_grids_have_the_most_equal_sides() {
    let cases: [(usize, &[u64]); 8] = [
        (1, &[]),
        (1, &[1, 1]),
        (7, &[7, 1, 1]),
        (12, &[3, 2, 2]),
        (72, &[9, 8]),
        (360, &[9, 8, 5]),
        (1024, &[16, 8, 8]),
        (1 << 24, &[16; 6]),
    ];
    for (ranks, shape) in cases {
        assert_eq!(Grid::balanced(ranks, shape.len()).shape(), shape);
    }
}

#[test]
fn blocks_cover_an_array_exactly_once() {
    for ranks in 1..=30 {
        let grid = Grid::balanced(ranks, 2);
        let mut owners = [[0; 5]; 11];
        for rank in 0..ranks {
            assert_eq!(grid.rank_at(&grid.coordinates(rank)), Some(rank));
            let block = grid.block(rank, &[11, 5]);
            let span = |axis: usize| block.start[axis] as usize..(block.start[axis] + block.shape[axis]) as usize;
            owners[span(0)].iter_mut().flat_map(|row| &mut row[span(1)]).for_each(|owners| *owners += 1);
        }
        assert_eq!(owners, [[1; 5]; 11], "{ranks} ranks");
    }
}

#[test]
fn the_longest_arrays_do_not_overflow() {
    let block = Grid::new(&[7]).unwrap().block(6, &[u64::MAX]);
    assert_eq!(block.start[0] + block.shape[0], u64::MAX);
}

#[test]
fn impossible_grids_and_places_are_refused() {
    assert!(Grid::new(&[2, 0]).is_err());
    assert!(Grid::new(&[1 << 40, 1 << 40]).is_err());
    let grid = Grid::new(&[2, 3]).unwrap();
    assert_eq!([&[1, 2][..], &[2, 0], &[1]].map(|place| grid.rank_at(place)), [Some(5), None, None]);
}
