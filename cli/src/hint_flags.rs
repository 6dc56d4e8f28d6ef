//! The flags that set hints.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fcoll::Hints;

/// Hints from the command line, which win over `FCOLL_HINTS` and `FCOLL_*`.
#[derive(clap::Args)]
#[command(next_help_heading = "Hints (see `fcoll info`)")]
pub struct HintArgs {
    /// ylib, two_phase or individual [default: the highest bidder]
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// How many ranks access storage
    #[arg(long, value_name = "N", alias = "num-io-procs")]
    aggregators: Option<String>,
    /// The length of a storage request; ylib deals these to the aggregators in turn
    #[arg(long, value_name = "SIZE")]
    stripe_size: Option<String>,
    /// The stripes that a rank has in flight
    #[arg(long, value_name = "N")]
    blocks_per_cycle: Option<String>,
    /// The most transfers that one rank has in flight
    #[arg(long, value_name = "N")]
    queue_depth: Option<String>,
    /// auto, io_uring or pwritev
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Whether to bypass the page cache: auto, true or false
    #[arg(long, value_name = "WHETHER", num_args = 0..=1, default_missing_value = "true")]
    direct: Option<String>,
    /// Set any hint; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    hint: Vec<(String, String)>,
    /// Start from this profile, such as one that `fcoll tune` wrote
    #[arg(long = "hints", value_name = "FILE")]
    profile: Option<PathBuf>,
}

pub fn key_and_value(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl HintArgs {
    /// The hints, checked.
    pub fn hints(&self) -> Result<Hints> {
        let flags = [
            ("strategy", &self.strategy),
            ("aggregators", &self.aggregators),
            ("stripe_size", &self.stripe_size),
            ("blocks_per_cycle", &self.blocks_per_cycle),
            ("queue_depth", &self.queue_depth),
            ("backend", &self.backend),
            ("direct", &self.direct),
        ];
        let given = flags.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let given = given.chain(self.hint.iter().map(|(key, value)| (key.as_str(), value)));
        let profile = self.profile.as_ref().map(Hints::from_toml).transpose()?.unwrap_or_default();
        let hints = given.fold(profile, |hints, (key, value)| hints.set(key, value)).overriding_environment();
        hints.resolve()?;
        Ok(hints)
    }
}
