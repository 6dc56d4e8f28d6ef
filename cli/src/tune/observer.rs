//! Finds out how a run's largest call was planned. A file's statistics describe only its last call, which in a real
//! program is often a small header.

use std::sync::{Arc, Mutex};

use fcoll::Hints;
use fcoll::strategies::{
    Bid, Direction, Facts, Individual, Machine, Parameter, Plan, Settings, Strategy, TwoPhase, Ylib,
};

/// How a call was planned.
#[derive(Clone, Copy)]
pub struct Planned {
    bytes: u64,
    pub strategy: &'static str,
    pub aggregators: usize,
}

#[derive(Clone)]
pub struct Observer {
    direction: Direction,
    largest: Arc<Mutex<Option<Planned>>>,
}

/// A strategy that does as the one inside it, and tells the observer.
struct Observed(&'static dyn Strategy, Observer);

impl Observer {
    pub fn of(direction: Direction) -> Self {
        Self { direction, largest: Arc::default() }
    }

    pub fn attach(&self, hints: Hints) -> Hints {
        let strategies: [&'static dyn Strategy; 3] = [&Ylib, &TwoPhase, &Individual];
        strategies.into_iter().fold(hints, |hints, strategy| hints.register(Observed(strategy, self.clone())))
    }

    /// `None` if every call was too small to be planned.
    pub fn largest(&self) -> Option<Planned> {
        *self.largest.lock().expect("nothing panics under this lock")
    }
}

impl Strategy for Observed {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn parameters(&self) -> &[Parameter] {
        self.0.parameters()
    }

    fn bid(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Bid {
        self.0.bid(facts, machine, settings)
    }

    fn plan(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan> {
        let (plan, observer) = (self.0.plan(facts, machine, settings), &self.1);
        let mut largest = observer.largest.lock().expect("nothing panics under this lock");
        if facts.direction == observer.direction && largest.is_none_or(|largest| largest.bytes < facts.bytes) {
            *largest =
                Some(Planned { bytes: facts.bytes, strategy: self.name(), aggregators: plan.aggregators().len() });
        }
        plan
    }
}
