//! The parameters that strategies declare, and the values that users gave them.

use std::ops::RangeInclusive;

/// What a parameter measures, which decides how it is typed and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A whole number.
    Count,
    /// A size, such as `4M`.
    Bytes,
}

/// One hint that a strategy reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The key. `name` sets it for every strategy that declares it, `strategy.name` for one.
    pub name: &'static str,
    /// What it measures.
    pub unit: Unit,
    /// The value if the user gives none. `None` is shown as `auto`: the strategy decides for each call.
    pub default: Option<u64>,
    /// The values that are accepted.
    pub allowed: RangeInclusive<u64>,
    /// One line for `fcoll info`.
    pub help: &'static str,
}

/// Replaces the priority of a strategy's offers. The [`Registry`](crate::Registry) applies it.
pub const PRIORITY: Parameter = Parameter {
    name: "priority",
    unit: Unit::Count,
    default: None,
    allowed: 0..=1000,
    help: "replaces the strategy's own bid, which is at most 100; 0 switches it off",
};

/// The number of aggregators.
pub const NUM_IO_PROCS: Parameter = Parameter {
    name: "num_io_procs",
    unit: Unit::Count,
    default: None,
    allowed: 1..=u32::MAX as u64,
    help: "aggregators, at most one per rank; auto: what the nodes and the file system can use",
};

/// The unit in which the file is dealt to aggregators, and the length of a request to storage.
pub const STRIPE_SIZE: Parameter = Parameter {
    name: "stripe_size",
    unit: Unit::Bytes,
    default: None,
    allowed: 1..=1 << 40,
    help: "the unit in which the file is dealt out, and the length of a transfer; auto: the file system's, or 1 MiB",
};

/// The depth of a cycle, in stripes.
pub const BLOCKS_PER_CYCLE: Parameter = Parameter {
    name: "blocks_per_cycle",
    unit: Unit::Count,
    default: None,
    allowed: 1..=1 << 20,
    help: "the stripes that one rank has in flight; auto: enough to keep the file system busy",
};

/// The parameter values that the user gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    given: Vec<(&'static str, &'static str, u64)>,
}

impl Settings {
    /// Gives one strategy's parameter a value, moved into the allowed range, or restores its default with `None`.
    pub fn set(&mut self, strategy: &'static str, parameter: &Parameter, value: Option<u64>) {
        self.given.retain(|&(owner, name, _)| (owner, name) != (strategy, parameter.name));
        let value = value.map(|value| value.clamp(*parameter.allowed.start(), *parameter.allowed.end()));
        self.given.extend(value.map(|value| (strategy, parameter.name, value)));
    }

    /// The user's value, or else the default. `None` leaves the choice to the strategy.
    pub fn get(&self, strategy: &str, parameter: &Parameter) -> Option<u64> {
        let given = self.given.iter().find(|&&(owner, name, _)| (owner, name) == (strategy, parameter.name));
        given.map(|&(.., value)| value).or(parameter.default)
    }
}
