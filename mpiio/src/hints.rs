//! Info objects and job scripts' settings as our hints, and the hints in force as an info object.

use std::env;

use fcoll::{File, Hints, ResolvedHints, Result, parse_size};

use crate::mode::Mode;
use crate::romio_hints;

/// Keys and values, in the order in which they apply.
pub type Entries = Vec<(String, String)>;

/// Other MPI-IO libraries' names for our hints.
const FOREIGN: [(&str, &str); 12] = [
    ("cb_nodes", "num_io_procs"),
    ("cb_buffer_size", "cb_buffer_size"),
    ("striping_unit", "striping_unit"),
    ("striping_factor", "striping_factor"),
    ("start_iodevice", "start_iodevice"),
    ("romio_lustre_start_iodevice", "start_iodevice"),
    ("io_ompio_num_aggregators", "num_io_procs"),
    ("io_ompio_bytes_per_agg", "cb_buffer_size"),
    ("io_ompio_cycle_buffer_size", "cb_buffer_size"),
    ("num_aggregators", "num_io_procs"),
    ("bytes_per_agg", "cb_buffer_size"),
    ("direct_io", "direct"),
];

/// The names that MPI reserves, whose values are plain numbers.
const RESERVED: [&str; 3] = ["cb_nodes", "cb_buffer_size", "striping_unit"];

/// What a job script or the site set for OMPIO or ROMIO, under our names. Unusable values are left out.
fn from_job_script(mode: Mode) -> Entries {
    let mca = |(name, _): &(&str, &str)| Some((name.to_string(), env::var(format!("OMPI_MCA_{name}")).ok()?));
    let variables = FOREIGN.iter().filter(|(name, _)| name.starts_with("io_ompio_")).filter_map(mca);
    // A later entry overrides an earlier one, and in ROMIO's file the first line for a key wins.
    let entries = variables.chain(romio_hints::read().into_iter().rev());
    let usable = entries.filter_map(|entry| translate(vec![entry], mode, &Entries::new()).ok());
    merged(&Entries::new(), usable.flatten().collect())
}

/// The hints of a new file: the job script's, then the program's.
pub fn at_open(info: Entries, mode: Mode) -> Result<Entries> {
    let script = from_job_script(mode);
    if script.is_empty() && info.is_empty() {
        return Ok(info);
    }
    let show = |given: &Entries| to_hints(given).ignoring_environment().resolve().map(|hints| describe(&hints));
    Ok(merged(&script, translate(info, mode, &show(&script)?)?))
}

/// The entries of an info object that are hints of ours or stand for one, under our names.
///
/// Those among `shown` are left out: programs change one value of what `MPI_File_get_info` gave them and hand it back,
/// and its other names for that hint must not undo the change.
///
/// An unusable value is an error under our own names. Under another library's it is ignored, as it was there.
pub fn translate(info: Entries, mode: Mode, shown: &Entries) -> Result<Entries> {
    let check = |(key, value): &(String, String)| Hints::new().ignoring_environment().set(key, value).resolve();
    let (mut foreign, mut ours) = (Entries::new(), Entries::new());
    for entry in info.into_iter().filter(|entry| !shown.contains(entry)) {
        if let Some(meaning) = foreign_meaning(&entry.0, entry.1.trim(), mode) {
            foreign.extend(Some(meaning).filter(|meaning| check(meaning).is_ok()));
        } else if Hints::new().knows(&entry.0) {
            check(&entry)?;
            ours.push(entry);
        }
    }
    Ok([foreign, ours].concat())
}

fn foreign_meaning(key: &str, value: &str, mode: Mode) -> Option<(String, String)> {
    // We have one setting for both directions, so a file that may be written follows the one for writes.
    let [buffering, direct] =
        if mode.writes() { ["romio_cb_write", "direct_write"] } else { ["romio_cb_read", "direct_read"] };
    let (name, value) = if key == buffering || key == "collective_buffering" {
        let is_off = ["disable", "false"].iter().any(|off| value.eq_ignore_ascii_case(off));
        ("strategy", if is_off { "individual" } else { "auto" })
    } else if key == "romio_ds_write" {
        // Its third value, `automatic`, promises nothing either way.
        let is = |word: &str| value.eq_ignore_ascii_case(word);
        ("sole_writer", if is("enable") { "true" } else { is("disable").then_some("false")? })
    } else if key == direct {
        ("direct", value)
    } else {
        (FOREIGN.iter().find(|(foreign, _)| *foreign == key)?.1, value)
    };
    Some((name.into(), value.into()))
}

/// The hints that an access mode implies. Any that the user gives override them.
pub fn implied_by(mode: Mode) -> Entries {
    Entries::from_iter(mode.is_unique().then(|| ("sole_writer".into(), "true".into())))
}

/// `earlier` with `later` applied after it, and no key twice.
pub fn merged(earlier: &Entries, later: Entries) -> Entries {
    let mut all = earlier.clone();
    for entry in later {
        all.retain(|(key, _)| *key != entry.0);
        all.push(entry);
    }
    all
}

pub fn to_hints(entries: &Entries) -> Hints {
    entries.iter().fold(Hints::new(), |hints, (key, value)| hints.set(key, value))
}

/// Every hint in force, also under MPI's name for it where it is a number.
fn describe(hints: &ResolvedHints) -> Entries {
    let reserved = |name: &&str| Some((name.to_string(), parse_size(&hints.get(name)?).ok()?.to_string()));
    let mut entries = hints.listing();
    entries.extend(RESERVED.iter().filter_map(reserved));
    let may_aggregate = hints.strategy() != Some("individual");
    entries.push(("collective_buffering".into(), may_aggregate.to_string()));
    let romio_word = if may_aggregate { "automatic" } else { "disable" };
    entries.extend(["romio_cb_write", "romio_cb_read"].map(|key| (key.into(), romio_word.into())));
    entries.push(("fcoll_version".into(), env!("CARGO_PKG_VERSION").into()));
    entries
}

/// The hints in force for `file`, and its real layout as far as they do not speak of one.
pub fn describe_file(file: &File) -> Entries {
    let entries = describe(file.hints());
    let Some(stripes) = file.geometry().stripes else { return entries };
    let has_unit = file.hints().get("stripe_size").is_some_and(|size| parse_size(&size).is_ok());
    let mut layout = vec![("striping_factor".into(), stripes.count.to_string())];
    layout.extend((!has_unit).then(|| ("striping_unit".into(), stripes.bytes.to_string())));
    merged(&entries, layout)
}
