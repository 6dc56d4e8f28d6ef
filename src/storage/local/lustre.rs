//! Reads and sets a file's layout on Lustre. The structs are those of its `lustre_user.h`.

use std::fs::File;
use std::io;

use super::attributes;
use super::lustre_calls::{self, LAYOUT_BYTES};
use crate::storage::{StripeCount, Stripes, Striping};

/// `lov_user_md_v1`, `lov_user_md_v3` (with a pool name), and the latter with chosen targets. They begin alike.
const PLAIN_MAGICS: [u32; 3] = [0x0BD1_0BD0, 0x0BD3_0BD0, 0x0BD5_0BD0];
/// `lov_comp_md_v1`: a plain layout for each range of the file, in each mirror.
const COMPOSITE_MAGIC: u32 = 0x0BD6_0BD0;
const COMPOSITE_HEADER_BYTES: usize = 32;
const COMPONENT_BYTES: usize = 48;
/// `LCME_FL_STALE`, `LCME_FL_EXTENSION` and `LCME_FL_PARITY`: components that writes do not go to.
const NOT_WRITTEN_FLAGS: u32 = 0x01 | 0x40 | 0x80;
/// `LOV_PATTERN_MDT`: a small head of the file that lives on the metadata server.
const ON_METADATA_SERVER: u32 = 0x100;
/// `LOV_MAX_STRIPE_COUNT`. Larger counts are codes for "every target".
const MOST_STRIPES: u16 = 2000;
/// `LOV_ALL_STRIPES` as a count, and `LOV_OFFSET_DEFAULT` as a first target.
const MINUS_ONE: u16 = u16::MAX;
/// `LOV_PATTERN_RAID0`.
const STRIPED: u32 = 1;
/// `LOV_MIN_STRIPE_SIZE`, of which every stripe is a multiple.
const STRIPE_STEP_BYTES: u64 = 64 << 10;
/// The size has 32 bits.
const LARGEST_STRIPE_BYTES: u64 = (1 << 32) - STRIPE_STEP_BYTES;

pub(super) fn stripes_of(file: &File) -> Option<Stripes> {
    let path = attributes::path_to(file);
    let count_targets = || {
        // Only a directory answers the question.
        let directory = File::open(path.read_link().ok()?.parent()?).ok()?;
        lustre_calls::count_targets(&directory).ok().filter(|&count| count > 0)
    };
    parse(&attributes::read(&path, "lustre.lov")?, &count_targets)
}

/// Sets the layout of a file that was created without one.
pub(super) fn set_layout(file: &File, striping: &Striping) -> io::Result<()> {
    lustre_calls::set_layout(file, &encode(striping)).map_err(|error| {
        let cause = format!("Lustre refuses the layout in striping_unit, striping_factor and start_iodevice: {error}");
        io::Error::new(error.kind(), cause)
    })
}

/// A `lov_user_md_v1`, in which a size or count of zero stands for the default.
fn encode(striping: &Striping) -> [u8; LAYOUT_BYTES] {
    let unit_bytes = striping.unit_bytes.unwrap_or(0).next_multiple_of(STRIPE_STEP_BYTES);
    let unit_bytes = unit_bytes.min(LARGEST_STRIPE_BYTES) as u32;
    let count = match striping.count {
        None => 0,
        Some(StripeCount::All) => MINUS_ONE,
        Some(StripeCount::Targets(count)) => count,
    };
    let mut layout = [0; LAYOUT_BYTES];
    layout[0..4].copy_from_slice(&PLAIN_MAGICS[0].to_ne_bytes());
    layout[4..8].copy_from_slice(&STRIPED.to_ne_bytes());
    layout[24..28].copy_from_slice(&unit_bytes.to_ne_bytes());
    layout[28..30].copy_from_slice(&count.to_ne_bytes());
    layout[30..32].copy_from_slice(&striping.first_target.unwrap_or(MINUS_ONE).to_ne_bytes());
    layout
}

/// Asks the file system how many targets it has.
type CountTargets<'a> = &'a dyn Fn() -> Option<u32>;

fn parse(layout: &[u8], count_targets: CountTargets<'_>) -> Option<Stripes> {
    if u32::from_le_bytes(field(layout, 0)?) != COMPOSITE_MAGIC {
        return parse_plain(layout, count_targets);
    }
    let count = usize::from(u16::from_le_bytes(field(layout, 14)?));
    let entries = layout.get(COMPOSITE_HEADER_BYTES..)?.get(..count * COMPONENT_BYTES)?;
    let components = entries.chunks(COMPONENT_BYTES).filter_map(|entry| parse_component(layout, entry, count_targets));
    // The component that starts last holds most of a large file. Of equals, the first mirror's is taken.
    let last = components.rev().max_by_key(|component| component.start)?;
    Some(last.stripes)
}

/// A `lov_comp_md_entry_v1`.
struct Component {
    start: u64,
    stripes: Stripes,
}

fn parse_component(layout: &[u8], entry: &[u8], count_targets: CountTargets<'_>) -> Option<Component> {
    if u32::from_le_bytes(field(entry, 4)?) & NOT_WRITTEN_FLAGS != 0 {
        return None;
    }
    let at = u32::from_le_bytes(field(entry, 24)?) as usize;
    let len_bytes = u32::from_le_bytes(field(entry, 28)?) as usize;
    let stripes = parse_plain(layout.get(at..)?.get(..len_bytes)?, count_targets)?;
    Some(Component { start: u64::from_le_bytes(field(entry, 8)?), stripes })
}

fn parse_plain(layout: &[u8], count_targets: CountTargets<'_>) -> Option<Stripes> {
    let magic = u32::from_le_bytes(field(layout, 0)?);
    let pattern = u32::from_le_bytes(field(layout, 4)?);
    let bytes = u32::from_le_bytes(field(layout, 24)?);
    if !PLAIN_MAGICS.contains(&magic) || pattern & ON_METADATA_SERVER != 0 || bytes == 0 {
        return None;
    }
    // A component that nothing has been written to yet may still hold a wish instead of a number.
    let count = match u16::from_le_bytes(field(layout, 28)?) {
        // The file system's default, which is normally one.
        0 => 1,
        count if count <= MOST_STRIPES => count.into(),
        _ => count_targets()?.min(MOST_STRIPES.into()),
    };
    Some(Stripes { bytes: bytes.into(), count })
}

fn field<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<[u8; BYTES]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u32 = 1 << 20;
    const END: u64 = u64::MAX;
    const TARGETS: u32 = 24;

    fn parse(layout: &[u8]) -> Option<Stripes> {
        super::parse(layout, &|| Some(TARGETS))
    }

    fn plain(magic: u32, pattern: u32, stripe_bytes: u32, count: u16) -> Vec<u8> {
        let (object_id, generation) = ([7; 16], [0; 2]);
        let targets = vec![9; 24 * usize::from(count.min(8))];
        let (magic, pattern) = (magic.to_le_bytes(), pattern.to_le_bytes());
        [&magic[..], &pattern, &object_id, &stripe_bytes.to_le_bytes(), &count.to_le_bytes(), &generation, &targets]
            .concat()
    }

    fn raid0(stripe_bytes: u32, count: u16) -> Vec<u8> {
        plain(0x0BD1_0BD0, 1, stripe_bytes, count)
    }

    /// Components are (flags, start, end, layout).
    fn composite(components: &[(u32, u64, u64, Vec<u8>)]) -> Vec<u8> {
        let count = (components.len() as u16).to_le_bytes();
        let mut bytes = [&0x0BD6_0BD0_u32.to_le_bytes()[..], &[0; 10], &count, &[0; 16]].concat();
        let mut at = 32 + 48 * components.len() as u32;
        for (id, (flags, start, end, layout)) in (1_u32..).zip(components) {
            bytes.extend([id, *flags].map(u32::to_le_bytes).concat());
            bytes.extend([*start, *end].map(u64::to_le_bytes).concat());
            bytes.extend([at, layout.len() as u32, 0, 0, 0, 0].map(u32::to_le_bytes).concat());
            at += layout.len() as u32;
        }
        bytes[4..8].copy_from_slice(&at.to_le_bytes());
        bytes.extend(components.iter().flat_map(|component| &component.3));
        bytes
    }

    fn stripes(bytes: u32, count: u32) -> Option<Stripes> {
        Some(Stripes { bytes: bytes.into(), count })
    }

    fn progressive() -> Vec<u8> {
        composite(&[
            (0x10, 0, 1 << 16, plain(0x0BD1_0BD0, 0x100, 1 << 16, 0)),
            (0x10, 1 << 16, 1 << 28, raid0(MIB, 1)),
            (0, 1 << 28, END, plain(0x0BD3_0BD0, 1, 4 * MIB, 16)),
        ])
    }

    #[test]
    fn plain_layouts() {
        assert_eq!(parse(&raid0(MIB, 4)), stripes(MIB, 4));
        assert_eq!(parse(&plain(0x0BD3_0BD0, 0x201, 16 * MIB, 64)), stripes(16 * MIB, 64));
        assert_eq!(parse(&raid0(MIB, 0xFFFF)), stripes(MIB, TARGETS));
        assert_eq!(parse(&raid0(MIB, 0)), stripes(MIB, 1));
        assert_eq!(parse(&raid0(0, 4)), None);
        assert_eq!(parse(&plain(0x0BD7_0BD0, 1, MIB, 4)), None);
    }

    #[test]
    fn a_progressive_layout_gives_its_last_component() {
        assert_eq!(parse(&progressive()), stripes(4 * MIB, 16));
    }

    #[test]
    fn a_count_of_all_targets_is_passed_over_if_their_number_is_unknown() {
        let layout = composite(&[(0x10, 0, 1 << 28, raid0(MIB, 4)), (0, 1 << 28, END, raid0(4 * MIB, 0xFFFF))]);
        assert_eq!(parse(&layout), stripes(4 * MIB, TARGETS));
        assert_eq!(super::parse(&layout, &|| None), stripes(MIB, 4));
    }

    #[test]
    fn a_wish_is_encoded_as_lustre_expects_it() {
        let wish =
            Striping { unit_bytes: Some(1_000_000), count: Some(StripeCount::Targets(64)), first_target: Some(5) };
        let head = [0xD0, 0x0B, 0xD1, 0x0B, 1, 0, 0, 0];
        assert_eq!(encode(&wish)[..], [&head[..], &[0; 16], &[0, 0, 0x10, 0, 64, 0, 5, 0]].concat());
        let everywhere = Striping { count: Some(StripeCount::All), ..Striping::default() };
        assert_eq!(encode(&everywhere)[24..], [0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFF]);
        let too_long = Striping { unit_bytes: Some(u32::MAX.into()), ..Striping::default() };
        assert_eq!(encode(&too_long)[24..28], [0, 0, 0xFF, 0xFF]);
    }

    #[test]
    fn stale_mirrors_and_extension_components_are_passed_over() {
        let mirrors = [(0x11, 0, END, raid0(MIB, 2)), (0x10, 0, END, raid0(MIB, 3)), (0x10, 0, END, raid0(MIB, 5))];
        assert_eq!(parse(&composite(&mirrors)), stripes(MIB, 3));
        let extending = [(0x10, 0, 1 << 26, raid0(2 * MIB, 8)), (0x40, 1 << 26, END, raid0(1 << 16, 0))];
        assert_eq!(parse(&composite(&extending)), stripes(2 * MIB, 8));
    }

    #[test]
    fn damaged_layouts_never_give_empty_stripes() {
        let whole = progressive();
        let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
        let flipped = (0..whole.len()).map(|at| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat());
        for layout in cut.chain(flipped) {
            assert!(parse(&layout).is_none_or(|stripes| stripes.bytes > 0 && stripes.count > 0));
        }
    }
}
