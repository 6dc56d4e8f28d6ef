//! Whether the winner is really faster than the baseline, judged from pairs of runs that played no part in choosing it.

use std::fmt;

use serde::Serialize;

use crate::measure::Spread;

/// With fewer pairs, a winner is ahead in all of them too often by chance.
pub const MIN_PAIRS: usize = 4;
/// The chance of missing the true gain that the interval allows on each side, given enough pairs.
const TAIL: f64 = 0.025;
/// A smaller gain is not worth a profile.
const LEAST_GAIN: f64 = 0.02;

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing beat the baseline during the search.
    Unbeaten,
    /// Time ran out before the winner could be measured again.
    Unconfirmed,
    NoDifference(Comparison),
    Gain(Comparison),
}

#[derive(Clone, Serialize)]
pub struct Comparison {
    pub pairs: usize,
    pub baseline_mib_per_s: Spread,
    pub winner_mib_per_s: Spread,
    /// The median over the pairs: 0.1 is 10% faster.
    pub gain: f64,
    /// The sign test's interval for that median, which assumes nothing about the shape of the noise.
    pub gain_interval: [f64; 2],
    pub confidence: f64,
}

impl Verdict {
    /// Each pair holds the baseline's speed and the winner's.
    pub fn of(pairs: &[(f64, f64)]) -> Self {
        if pairs.len() < MIN_PAIRS {
            return Self::Unconfirmed;
        }
        let (baseline, winner): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let mut gains: Vec<_> = pairs.iter().map(|(baseline, winner)| winner / baseline - 1.0).collect();
        gains.sort_by(f64::total_cmp);
        let (trimmed, tail) = sign_test(pairs.len());
        let comparison = Comparison {
            pairs: pairs.len(),
            baseline_mib_per_s: Spread::of(&baseline),
            winner_mib_per_s: Spread::of(&winner),
            gain: Spread::of(&gains).median,
            gain_interval: [gains[trimmed], gains[gains.len() - 1 - trimmed]],
            confidence: 1.0 - 2.0 * tail,
        };
        let is_real = comparison.gain_interval[0] > 0.0 && comparison.gain >= LEAST_GAIN;
        if is_real { Self::Gain(comparison) } else { Self::NoDifference(comparison) }
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        match self {
            Self::NoDifference(comparison) | Self::Gain(comparison) => Some(comparison),
            Self::Unbeaten | Self::Unconfirmed => None,
        }
    }
}

/// How many of `count` sorted values can be left off each end, and the chance that the median lies beyond one end.
fn sign_test(count: usize) -> (usize, f64) {
    let mut term = 0.5_f64.powi(count as i32);
    let (mut trimmed, mut tail) = (0, term);
    loop {
        term *= (count - trimmed) as f64 / (trimmed + 1) as f64;
        if tail + term > TAIL {
            return (trimmed, tail);
        }
        (trimmed, tail) = (trimmed + 1, tail + term);
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unbeaten => f.write_str("No measurable difference: nothing beat the defaults."),
            Self::Unconfirmed => {
                f.write_str("Unconfirmed: the best so far was not measured again against the defaults.")
            }
            Self::NoDifference(it) if it.gain_interval[1] < 0.0 => write!(f, "The defaults won the rematch: {it}."),
            Self::NoDifference(it) => write!(f, "No measurable difference from the defaults: {it}."),
            Self::Gain(it) => write!(f, "Faster than the defaults: {it}."),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [gain, low, high] = [self.gain, self.gain_interval[0], self.gain_interval[1]].map(|gain| 100.0 * gain);
        let (confidence, pairs) = ((100.0 * self.confidence).floor(), self.pairs);
        write!(f, "{gain:+.0}% ({low:+.0}% to {high:+.0}% with {confidence}% confidence, {pairs} pairs of runs)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(winner_speeds: &[f64]) -> Verdict {
        Verdict::of(&winner_speeds.iter().map(|&speed| (100.0, speed)).collect::<Vec<_>>())
    }

    #[test]
    fn intervals_match_the_binomial_table() {
        assert_eq!([4, 6, 9, 15, 20].map(|count| sign_test(count).0), [0, 0, 1, 3, 5]);
        assert_eq!(sign_test(9).1, 10.0 / 512.0);
    }

    #[test]
    fn a_gain_must_stand_out_of_the_noise() {
        let one_hiccup = verdict(&[120.0, 118.0, 60.0, 125.0, 121.0, 119.0, 122.0, 117.0, 130.0]);
        assert_eq!(
            one_hiccup.to_string(),
            "Faster than the defaults: +20% (+17% to +25% with 96% confidence, 9 pairs of runs)."
        );
        assert!(matches!(verdict(&[120.0, 90.0, 110.0, 95.0, 115.0, 108.0]), Verdict::NoDifference(_)));
        assert!(matches!(verdict(&[100.5; 9]), Verdict::NoDifference(_)));
        assert!(matches!(verdict(&[200.0; 3]), Verdict::Unconfirmed));
    }
}
