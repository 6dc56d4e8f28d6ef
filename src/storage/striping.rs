//! How a new file should be spread over storage targets.

/// The layout that a program asks for. `None` leaves a choice to the directory's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Striping {
    /// The length of one stripe.
    pub unit_bytes: Option<u64>,
    /// How many targets take turns.
    pub count: Option<StripeCount>,
    /// The index of the target that gets the first stripe.
    pub first_target: Option<u16>,
}

/// How many targets a file is spread over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StripeCount {
    /// Every target that the file system has.
    All,
    /// This many, as far as there are targets.
    Targets(u16),
}
