//! A strategy with a bug gives every rank one error: no hang, and no success with bytes missing.

use fcoll::strategies::{Bid, Facts, Machine, Parameter, Plan, Settings, Strategy, Window};
use fcoll::{Datatype, Error, File, WriteBatch};

use crate::harness::{Scratch, hints};

const WINDOW_BYTES: u64 = 1 << 16;
const WINDOWS: u64 = 8;

/// Deals windows to two aggregators in turn, if `next_window` is [`dealt`].
#[derive(Clone, Copy)]
struct Custom {
    aggregators: [usize; 2],
    next_window: fn(usize, u64) -> Option<Window>,
}

fn window(number: u64) -> Window {
    let range = number * WINDOW_BYTES..(number + 1) * WINDOW_BYTES;
    Window { range, aggregator: number as usize % 2, step: number / 2 }
}

fn dealt(aggregator: usize, offset: u64) -> Option<Window> {
    (offset / WINDOW_BYTES..WINDOWS).map(window).find(|window| window.aggregator == aggregator)
}

impl Strategy for Custom {
    fn name(&self) -> &'static str {
        "custom"
    }

    fn parameters(&self) -> &[Parameter] {
        &[]
    }

    fn bid(&self, _: &Facts, _: &Machine, _: &Settings) -> Bid {
        Bid::Decline("only by name")
    }

    fn plan(&self, _: &Facts, _: &Machine, _: &Settings) -> Box<dyn Plan> {
        Box::new(*self)
    }
}

impl Plan for Custom {
    fn aggregators(&self) -> &[usize] {
        &self.aggregators
    }

    fn window_at(&self, offset: u64) -> Window {
        window(offset / WINDOW_BYTES)
    }

    fn next_window(&self, aggregator: usize, offset: u64) -> Option<Window> {
        (self.next_window)(aggregator, offset)
    }

    fn windows_per_cycle(&self) -> u64 {
        1
    }
}

/// The error that all ranks get from writing every window, with entries or only with a fill. The file stays usable.
fn verdict(scratch: &Scratch, strategy: Custom, only_fills: bool) -> Option<Error> {
    let options = File::options().write(true).create(true).hints(hints("custom").register(strategy));
    let errors = fcoll::threads::run(2, |comm| -> fcoll::Result<_> {
        let mut file = options.open(&comm, &scratch.path)?;
        let (data, mut batch) = (vec![1u64; (WINDOWS * WINDOW_BYTES / 16) as usize], WriteBatch::new());
        match only_fills {
            true => batch.fill(0..WINDOWS * WINDOW_BYTES, &1u64.to_ne_bytes()),
            false => batch.push(8 * comm.rank() as u64, &Datatype::of::<u64>().resized(0, 16)?, &data),
        }
        let error = file.write_batch_all(batch).err();
        file.close().map(|()| error)
    });
    let [first, second] = errors.unwrap().try_into().unwrap();
    assert_eq!(first, second);
    first
}

#[test]
fn a_sound_plan_works() {
    for only_fills in [false, true] {
        let scratch = Scratch::new();
        assert_eq!(verdict(&scratch, Custom { aggregators: [1, 0], next_window: dealt }, only_fills), None);
        assert!(scratch.bytes() == 1u64.to_ne_bytes().repeat((WINDOWS * WINDOW_BYTES / 8) as usize));
    }
}

#[test]
fn impossible_aggregators_leave_the_file_untouched() {
    for aggregators in [[1, 1], [0, 2]] {
        let scratch = Scratch::new();
        let error = verdict(&scratch, Custom { aggregators, next_window: dealt }, false).unwrap();
        assert!(error.cause().contains("not distinct ranks"), "{error}");
        assert_eq!(scratch.bytes().len(), 0);
    }
}

#[test]
fn windows_that_do_not_tile_are_refused() {
    let bugs: [fn(usize, u64) -> Option<Window>; 5] = [
        // Half of the bytes twice and the others never: the total is right.
        |aggregator, offset| dealt(0, offset).map(|window| Window { aggregator, ..window }),
        |aggregator, offset| dealt(aggregator, offset).filter(|window| window.step < 3),
        |aggregator, offset| dealt(aggregator, offset.max(WINDOW_BYTES)),
        |aggregator, _| dealt(aggregator, 0),
        |aggregator, offset| dealt(aggregator, offset).map(|window| Window { step: 0, ..window }),
    ];
    let mut unnoticed = Vec::new();
    for (number, next_window) in bugs.into_iter().enumerate() {
        for only_fills in [false, true] {
            match verdict(&Scratch::new(), Custom { aggregators: [0, 1], next_window }, only_fills) {
                Some(error) => assert!(error.cause().contains("`custom` made an impossible plan"), "{error}"),
                None => unnoticed.push((number, only_fills)),
            }
        }
    }
    assert_eq!(unnoticed, []);
}
