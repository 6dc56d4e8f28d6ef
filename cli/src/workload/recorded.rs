//! Replays the calls that `FCOLL_RECORD` saved.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fcoll::pattern::{Pattern, RecordedAccess, RecordedFile};
use fcoll::strategies::Direction;

use super::{Design, Entry, Layout, MAX_BYTES, RankPart, Shape, Step, Tiling};

/// The calls on file number `index` of a pattern, or on the one that moved most bytes. Also words for a
/// title, if these are not all that the program did.
pub fn read(path: &Path, index: Option<usize>) -> Result<(RecordedFile, String)> {
    let mut pattern = Pattern::load(path)?;
    let (index, last) = (index.unwrap_or_else(|| pattern.heaviest()), pattern.files.len() - 1);
    ensure!(index <= last, "{}: there is no file {index}: they run from 0 to {last}", path.display());
    let file = pattern.files.swap_remove(index);
    let mut scope = if last > 0 { format!(", file {index} of 0 to {last}") } else { String::new() };
    if file.omitted_calls > 0 {
        scope += &format!(", without its last {} calls", file.omitted_calls);
    }
    Ok((file, scope))
}

/// The calls that went in `direction`, or all if none did. Memory is contiguous, since its layout is not recorded.
pub fn design(file: &Arc<RecordedFile>, direction: Direction) -> Result<Design> {
    let mut calls: Vec<u64> = (0..file.calls()).filter(|&call| file.call(0, call).direction == direction).collect();
    if calls.is_empty() {
        calls.extend(0..file.calls());
    }
    let accesses =
        (0..file.ranks()).flat_map(|rank| calls.iter().flat_map(move |&call| file.call(rank, call).accesses));
    let bytes = accesses.map(|access| access.stream.end - access.stream.start).fold(0, u64::saturating_add);
    ensure!(bytes > 0, "the pattern's calls move no bytes");
    ensure!(bytes <= MAX_BYTES, "the pattern's calls move more than the limit of 1 PiB");
    let declared = (0..).zip(&calls).filter_map(|(index, &call)| Some((index, file.call(0, call).declared?))).collect();

    let file = Arc::clone(file);
    let design =
        Design::new(bytes, calls.len() as u64, Tiling::Unknown, move |rank| part(&file, rank as usize, &calls));
    Ok(Design { declared, ..design })
}

fn part(file: &RecordedFile, rank: usize, calls: &[u64]) -> RankPart {
    let mut part = RankPart { layouts: Vec::new(), steps: Vec::new(), calls_per_step: 1, memory_bytes: 0 };
    for call in calls.iter().map(|&call| file.call(rank, call)) {
        let mut entries = Vec::new();
        for RecordedAccess { offset_bytes, file_type, stream, .. } in call.accesses {
            let memory = part.memory_bytes..part.memory_bytes + (stream.end - stream.start);
            part.memory_bytes = memory.end;
            let shape = Shape::Typed { file: part.layouts.len(), memory: None };
            part.layouts.push(Layout::Recorded(file_type));
            entries.push(Entry { offset_bytes, stream, memory, shape });
        }
        part.steps.push(Step { declared: call.declared, entries });
    }
    part
}
