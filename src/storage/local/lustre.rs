//! Reads a file's striping from Lustre's `lustre.lov` attribute, whose structs are in `lustre_user.h`.

use std::fs::File;

use crate::storage::Stripes;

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
/// `XATTR_SIZE_MAX`.
const LARGEST_ATTRIBUTE_BYTES: usize = 64 << 10;

pub(super) fn stripes_of(file: &File) -> Option<Stripes> {
    let mut attribute = vec![0; LARGEST_ATTRIBUTE_BYTES];
    let len_bytes = rustix::fs::fgetxattr(file, "lustre.lov", &mut attribute[..]).ok()?;
    parse(&attribute[..len_bytes])
}

fn parse(layout: &[u8]) -> Option<Stripes> {
    if u32::from_le_bytes(field(layout, 0)?) != COMPOSITE_MAGIC {
        return parse_plain(layout);
    }
    let count = usize::from(u16::from_le_bytes(field(layout, 14)?));
    let components = layout.get(COMPOSITE_HEADER_BYTES..)?.get(..count * COMPONENT_BYTES)?;
    // The component that starts last holds most of a large file. Of equals, the first mirror's is taken.
    let components = components.chunks(COMPONENT_BYTES).filter_map(|entry| parse_component(layout, entry));
    components.rev().max_by_key(|&(start, _)| start).map(|(_, stripes)| stripes)
}

/// Where a `lov_comp_md_entry_v1` starts in the file, and its striping.
fn parse_component(layout: &[u8], entry: &[u8]) -> Option<(u64, Stripes)> {
    if u32::from_le_bytes(field(entry, 4)?) & NOT_WRITTEN_FLAGS != 0 {
        return None;
    }
    let (at, len_bytes) = (u32::from_le_bytes(field(entry, 24)?), u32::from_le_bytes(field(entry, 28)?));
    let stripes = parse_plain(layout.get(at as usize..)?.get(..len_bytes as usize)?)?;
    Some((u64::from_le_bytes(field(entry, 8)?), stripes))
}

fn parse_plain(layout: &[u8]) -> Option<Stripes> {
    let (magic, pattern) = (u32::from_le_bytes(field(layout, 0)?), u32::from_le_bytes(field(layout, 4)?));
    let (bytes, count) = (u32::from_le_bytes(field(layout, 24)?), u16::from_le_bytes(field(layout, 28)?));
    // A component that nothing has been written to yet may still say 0: the file system's default, normally 1.
    let stripes = Stripes { bytes: bytes.into(), count: count.clamp(1, MOST_STRIPES).into() };
    (PLAIN_MAGICS.contains(&magic) && pattern & ON_METADATA_SERVER == 0 && bytes > 0).then_some(stripes)
}

fn field<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<[u8; BYTES]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u32 = 1 << 20;
    const END: u64 = u64::MAX;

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
        assert_eq!(parse(&raid0(MIB, 0xFFFF)), stripes(MIB, 2000));
        assert_eq!(parse(&raid0(MIB, 0)), stripes(MIB, 1));
        assert_eq!(parse(&raid0(0, 4)), None);
        assert_eq!(parse(&plain(0x0BD7_0BD0, 1, MIB, 4)), None);
    }

    #[test]
    fn a_progressive_layout_gives_its_last_component() {
        assert_eq!(parse(&progressive()), stripes(4 * MIB, 16));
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
