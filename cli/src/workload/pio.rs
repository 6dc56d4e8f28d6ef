//! The decomposition maps that the ParallelIO library saves.
//!
//! A line `version 2001 npes P ndims D`, a line of D dimensions, then for each rank a line `RANK COUNT` and a line of
//! COUNT indices. Indices count from 1; 0 marks a memory slot that is not written. A stack trace may follow.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::layout::WORD_BYTES;
use super::{Design, MAX_BYTES, RankPart, Tiling, Variables};

const VERSION: &str = "2001";
const MAX_TEXT_BYTES: u64 = 16 << 30;

/// Which element of an array each memory slot of each rank belongs to.
pub struct PioMap {
    elements: u64,
    indices: Vec<Vec<Option<u64>>>,
}

impl PioMap {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fcoll::read_text(path, MAX_TEXT_BYTES)?;
        let mut lines = Lines { rest: Box::new(text.lines().flat_map(|line| line.split('\r'))), number: 0 };
        parse(&mut lines).map_err(|error| anyhow!("{}: line {}: {error:#}", path.display(), lines.number.max(1)))
    }

    pub fn ranks(&self) -> usize {
        self.indices.len()
    }

    /// `count` arrays with this decomposition, one after another, in one call.
    pub fn design(self: &Arc<Self>, count: u64) -> Result<Design> {
        let slots = self.indices.iter().map(|indices| indices.len() as u64).sum::<u64>();
        ensure!(
            slots.max(self.elements).saturating_mul(count) <= MAX_BYTES / WORD_BYTES,
            "{count} variables of {} elements are more than the limit of 1 PiB",
            self.elements
        );
        let map = Arc::clone(self);
        let part = move |rank: u64| {
            RankPart::mapped(Variables { count, elements: map.elements, indices: map.indices[rank as usize].clone() })
        };
        let bytes = (0..self.ranks() as u64).map(|rank| part(rank).bytes()).sum();
        ensure!(bytes > 0, "the map names no element: all its indices are 0");
        Ok(Design::new(bytes, 1, Tiling::Unknown, part))
    }
}

/// The lines that are not blank, and the number of the one last taken.
struct Lines<'a> {
    rest: Box<dyn Iterator<Item = &'a str> + 'a>,
    number: usize,
}

impl<'a> Lines<'a> {
    fn words(&mut self) -> Option<Vec<&'a str>> {
        let line = self.rest.by_ref().inspect(|_| self.number += 1).find(|line| !line.trim().is_empty())?;
        Some(line.split_whitespace().collect())
    }

    /// A line of exactly `count` numbers, which are `what`.
    fn numbers(&mut self, count: u64, what: &str) -> Result<Vec<u64>> {
        let words = self.words().with_context(|| format!("the file ends before {what}"))?;
        let numbers: Vec<u64> = words.iter().map(|word| number(word, what)).collect::<Result<_>>()?;
        ensure!(numbers.len() as u64 == count, "expected {count} numbers for {what}, found {}", numbers.len());
        Ok(numbers)
    }
}

fn number(word: &str, what: &str) -> Result<u64> {
    word.parse().map_err(|_| anyhow!("{} in {what} is not a whole number of 0 or more", quoted(word)))
}

/// The start of the user's text, safe to print.
fn quoted(text: &str) -> String {
    format!("`{}`", text.chars().take(60).flat_map(char::escape_debug).collect::<String>())
}

fn parse(lines: &mut Lines<'_>) -> Result<PioMap> {
    let header = lines.words().context("the file is empty")?;
    let ["version", version, "npes", ranks, "ndims", dimensions] = header[..] else {
        let found = quoted(&header.join(" "));
        bail!("a PIO map starts with `version {VERSION} npes RANKS ndims DIMENSIONS`, not {found}");
    };
    ensure!(version == VERSION, "the map has version {}, and only {VERSION} is known", quoted(version));
    let (ranks, dimensions) = (number(ranks, "npes")?, number(dimensions, "ndims")?);
    ensure!(ranks > 0 && dimensions > 0, "npes and ndims must be at least 1");
    let elements = lines.numbers(dimensions, "the dimensions")?.into_iter().fold(1, u64::saturating_mul);
    ensure!((1..=MAX_BYTES / WORD_BYTES).contains(&elements), "the dimensions must give between 1 and 2^47 elements");

    let mut indices = Vec::new();
    for rank in 0..ranks {
        let heading = lines.numbers(2, &format!("the line `RANK COUNT` of rank {rank}"))?;
        ensure!(heading[0] == rank, "expected rank {rank}, found rank {}", heading[0]);
        // A rank without slots has a blank line of indices, or none.
        let slots = match heading[1] {
            0 => Vec::new(),
            count => lines.numbers(count, &format!("the indices of rank {rank}"))?,
        };
        if let Some(index) = slots.iter().find(|&&index| index > elements) {
            bail!("index {index} of rank {rank} is past the array's {elements} elements");
        }
        indices.push(slots.into_iter().map(|index| index.checked_sub(1)).collect());
    }
    let more_ranks = lines.words().is_some_and(|words| words.iter().all(|word| word.parse::<u64>().is_ok()));
    ensure!(!more_ranks, "numbers follow the last of the {ranks} ranks that npes announces");
    Ok(PioMap { elements, indices })
}
