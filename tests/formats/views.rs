//! `ndarray` views of any strides.

use fcoll::{Datatype, File, Sink, Source};
use ndarray::{Array, Array3, ArrayViewMut3, Axis, s};

use crate::support::*;

#[test]
fn views_travel_in_logical_order() {
    type Select = fn(ArrayViewMut3<'_, u32>) -> ArrayViewMut3<'_, u32>;
    let selections: [Select; 6] = [
        |all| all,
        |all| all.reversed_axes(),
        |all| all.permuted_axes([1, 2, 0]),
        |all| all.slice_move(s![1..;3, ..;-1, 2..30;-2]),
        |all| all.slice_move(s![4..5, .., 7..8]).reversed_axes(),
        |all| all.slice_move(s![.., 3..3, ..]),
    ];
    for select in selections {
        let whole = Array::from_iter(1..=19 * 21 * 37).into_shape_with_order((19, 21, 37)).unwrap();
        let expected: Vec<u32> = select(whole.clone().view_mut()).iter().copied().collect();
        let body = |file: &mut File, _| {
            file.write_all(select(whole.clone().view_mut()).view())?;
            let (mut read, mut wanted) = (Array3::zeros(whole.dim()), Array3::zeros(whole.dim()));
            file.read_at_all(0, select(read.view_mut()))?;
            select(wanted.view_mut()).assign(&select(whole.clone().view_mut()));
            assert_eq!(read, wanted);
            Ok(())
        };
        for_each_strategy(1, body, |bytes| assert!(numbers::<u32>(bytes) == expected));
    }
}

#[test]
fn a_broadcast_view_repeats_its_elements() {
    let row = Array::from_iter([particle(1), particle(2)]);
    let body = |file: &mut File, _| {
        file.write_all(Source::from(row.broadcast((3, 2)).unwrap()).transposed(&[3, 2]))?;
        let mut read = Array::from_elem((2, 3), particle(0));
        file.read_at_all(0, &mut read)?;
        assert_eq!(read.t(), row.broadcast((3, 2)).unwrap());
        Ok(())
    };
    for_each_strategy(1, body, |bytes| assert_eq!(bytes.len(), 6 * 28));
}

#[test]
fn ranks_read_into_interleaved_views_of_one_array() {
    let (_guard, path) = scratch();
    std::fs::write(&path, bytemuck::cast_slice(&Vec::from_iter(0..9000u32))).unwrap();
    let mut shared = Array::<u32, _>::zeros((3000, 3));
    std::thread::scope(|scope| {
        for (column, comm) in shared.axis_iter_mut(Axis(1)).zip(fcoll::threads::communicators(3)) {
            let (sink, path) = (Sink::from(column), &path);
            scope.spawn(move || {
                let mut file = File::open(&comm, path).unwrap();
                file.set_view(4 * comm.rank() as u64, &Datatype::of::<u32>().resized(0, 12).unwrap()).unwrap();
                file.read_all(sink).unwrap();
            });
        }
    });
    assert!(shared.into_iter().eq(0..9000));
}
