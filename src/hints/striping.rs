//! The hints that set the layout of a new file, under the names that MPI and ROMIO gave them.

use super::values::{parse_number, show_number};
use crate::storage::{StripeCount, Striping};
use crate::strategies::{Parameter, Unit};

const UNIT: Parameter = Parameter {
    name: "striping_unit",
    unit: Unit::Bytes,
    default: None,
    allowed: 1..=1 << 40,
    help: "the stripe size of a new file on Lustre or CephFS; it also sets stripe_size",
};

/// Lustre's `LOV_MAX_STRIPE_COUNT` is the upper limit.
const FACTOR: Parameter = Parameter {
    name: "striping_factor",
    unit: Unit::Count,
    default: None,
    allowed: 0..=2000,
    help: "the stripe count of a new file on Lustre or CephFS; -1: every target",
};

/// Lustre keeps the index in 16 bits, and reserves the highest value.
const FIRST_TARGET: Parameter = Parameter {
    name: "start_iodevice",
    unit: Unit::Count,
    default: None,
    allowed: 0..=u16::MAX as u64 - 1,
    help: "the index of the target that holds the first stripe of a new file on Lustre",
};

/// One of the three hints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StripingKey {
    Unit,
    Factor,
    FirstTarget,
}

impl StripingKey {
    pub(super) const ALL: [Self; 3] = [Self::Unit, Self::Factor, Self::FirstTarget];

    pub(super) fn parameter(self) -> &'static Parameter {
        match self {
            Self::Unit => &UNIT,
            Self::Factor => &FACTOR,
            Self::FirstTarget => &FIRST_TARGET,
        }
    }

    /// As for `lfs setstripe`, a count of 0 and a first target of -1 both mean the default.
    pub(super) fn assign(self, striping: &mut Striping, text: &str) -> Result<(), String> {
        let is_minus_one = text.trim() == "-1";
        let number = || parse_number(text, self.parameter());
        match self {
            Self::Unit => striping.unit_bytes = number()?,
            Self::Factor if is_minus_one => striping.count = Some(StripeCount::All),
            Self::Factor => {
                let count = number()?.filter(|&count| count > 0);
                striping.count = count.map(|count| StripeCount::Targets(count as u16));
            }
            Self::FirstTarget if is_minus_one => striping.first_target = None,
            Self::FirstTarget => striping.first_target = number()?.map(|index| index as u16),
        }
        Ok(())
    }

    pub(super) fn show(self, striping: &Striping) -> String {
        let number = match (self, striping.count) {
            (Self::Unit, _) => striping.unit_bytes,
            (Self::Factor, Some(StripeCount::All)) => return "-1".to_owned(),
            (Self::Factor, Some(StripeCount::Targets(count))) => Some(count.into()),
            (Self::Factor, None) => None,
            (Self::FirstTarget, _) => striping.first_target.map(u64::from),
        };
        show_number(number, self.parameter().unit)
    }
}
