//! The strategies on offer, and the choice among them.

use std::fmt;
use std::sync::Arc;

use crate::{Bid, Facts, Individual, Machine, PRIORITY, Settings, Strategy, TwoPhase, Ylib};

/// The strategies that may serve a call. The default holds `ylib`, `two_phase` and `individual`.
#[derive(Clone)]
pub struct Registry {
    strategies: Vec<Arc<dyn Strategy>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self { strategies: vec![Arc::new(Ylib), Arc::new(TwoPhase), Arc::new(Individual)] }
    }
}

impl Registry {
    /// Adds a strategy, in place of any with the same name.
    pub fn register(&mut self, strategy: Arc<dyn Strategy>) {
        match self.strategies.iter_mut().find(|known| known.name() == strategy.name()) {
            Some(known) => *known = strategy,
            None => self.strategies.push(strategy),
        }
    }

    /// The strategies, in the order of registration.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Strategy> {
        self.strategies.iter().map(|strategy| &**strategy)
    }

    /// The strategy called `name`, or a message that lists the known names.
    pub fn find(&self, name: &str) -> Result<&dyn Strategy, String> {
        self.iter().find(|strategy| strategy.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.iter().map(Strategy::name).collect();
            format!("there is no strategy `{name}`; choose from {}", names.join(", "))
        })
    }

    /// Every strategy with its bid, after the user's priorities.
    pub fn bids<'a>(
        &'a self,
        facts: &Facts,
        machine: &Machine,
        settings: &Settings,
    ) -> impl Iterator<Item = (&'a dyn Strategy, Bid)> {
        self.iter().map(|strategy| {
            let bid = match (strategy.bid(facts, machine, settings), settings.get(strategy.name(), &PRIORITY)) {
                (Bid::Offer(..), Some(0)) => Bid::Decline("its priority hint is 0"),
                (Bid::Offer(..), Some(priority)) => Bid::Offer(priority as u32, "set by its priority hint"),
                (Bid::Offer(0, reason), None) => Bid::Decline(reason),
                (bid, _) => bid,
            };
            (strategy, bid)
        })
    }

    /// The strategy called `name` unless it is unable to serve the call, or else the highest bidder.
    /// Of equal bidders, the one registered last wins.
    pub fn choose(
        &self,
        name: Option<&str>,
        facts: &Facts,
        machine: &Machine,
        settings: &Settings,
    ) -> Result<&dyn Strategy, String> {
        if let Some(name) = name {
            let named = self.find(name)?;
            if !matches!(named.bid(facts, machine, settings), Bid::Unable(_)) {
                return Ok(named);
            }
        }
        let bids = || self.bids(facts, machine, settings);
        let offers = bids().filter_map(|(strategy, bid)| Some((strategy, bid.priority()?)));
        offers.max_by_key(|&(_, priority)| priority).map(|(strategy, _)| strategy).ok_or_else(|| {
            let reasons: Vec<_> =
                bids().map(|(strategy, bid)| format!("{}: {}", strategy.name(), bid.reason())).collect();
            format!("no strategy bids for this call ({})", reasons.join("; "))
        })
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(Strategy::name)).finish()
    }
}
