//! What is particular to CephFS: a file's layout, and whether its client reads ahead.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, XattrFlags};

use super::attributes;
use crate::storage::{StripeCount, Stripes, Striping};

/// The kernel's client and ceph-fuse both offer it.
/// Its value reads `stripe_unit=4194304 stripe_count=1 object_size=4194304 pool=data`.
const LAYOUT_ATTRIBUTE: &str = "ceph.file.layout";
/// `CEPH_MIN_STRIPE_UNIT`, of which every stripe is a multiple.
const STRIPE_STEP_BYTES: u64 = 64 << 10;
/// The metadata server accepts more, but by default the object stores then refuse writes of over 90 MiB.
const LARGEST_STRIPE_BYTES: u64 = 64 << 20;
/// ceph-fuse answers from its cache several times as fast as this. If a store answers as quickly, so little waiting is
/// left to overlap that mistaking it for the cache costs little.
const CACHED_ANSWER: Duration = Duration::from_micros(200);
/// A busy client is late with some answers, so it is asked again for this long.
const ASKING_TIME: Duration = Duration::from_millis(3);

/// Whether ceph-fuse reads ahead in `file`. It does so only while it may cache the file, which any writer on another
/// client prevents. No call reveals that, but a byte that is read again comes quickly if it is cached.
pub(super) fn client_reads_ahead(file: &File, offset: u64) -> bool {
    // If this rank may write, so may the others, and they are about to open the file on their clients.
    let is_read_only = rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags & OFlags::RWMODE == OFlags::RDONLY);
    if !is_read_only || file.read_at(&mut [0], offset).is_err() {
        return false;
    }
    let first_answered = Instant::now();
    while first_answered.elapsed() < ASKING_TIME {
        let asked = Instant::now();
        if file.read_at(&mut [0], offset).is_ok() && asked.elapsed() <= CACHED_ANSWER {
            return true;
        }
    }
    false
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) stripes: Stripes,
    /// An object holds a whole number of stripes.
    object_bytes: u64,
}

impl Layout {
    /// `None` if the file is not on CephFS.
    pub(super) fn of(file: &File) -> Option<Self> {
        let text = attributes::read(&attributes::path_to(file), LAYOUT_ATTRIBUTE)?;
        Self::parse(str::from_utf8(&text).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let number = |key: &str| {
            let value = text.split(' ').find_map(|field| field.strip_prefix(key)?.strip_prefix('='))?;
            value.parse::<u32>().ok().filter(|&number| number > 0)
        };
        let stripes = Stripes { bytes: number("stripe_unit")?.into(), count: number("stripe_count")? };
        Some(Self { stripes, object_bytes: number("object_size")?.into() })
    }

    /// Ceph places objects by a hash. So it has no first target, and no count that stands for all of them.
    fn changed_to(self, wanted: &Striping) -> Self {
        let possible = |bytes: u64| bytes.next_multiple_of(STRIPE_STEP_BYTES).min(LARGEST_STRIPE_BYTES);
        let bytes = wanted.unit_bytes.map_or(self.stripes.bytes, possible);
        let count = match wanted.count {
            Some(StripeCount::Targets(count)) => count.into(),
            Some(StripeCount::All) | None => self.stripes.count,
        };
        let stripes_per_object = (self.object_bytes / bytes).max(1);
        Self { stripes: Stripes { bytes, count }, object_bytes: stripes_per_object * bytes }
    }

    /// Changes this layout, which is that of the new and empty `file`. Only a client whose key has the flag `p` may.
    pub(super) fn change(self, file: &File, wanted: &Striping) -> io::Result<()> {
        let layout = self.changed_to(wanted);
        if layout == self {
            return Ok(());
        }
        let Self { stripes: Stripes { bytes, count }, object_bytes } = layout;
        let text = format!("stripe_unit={bytes} stripe_count={count} object_size={object_bytes}");
        rustix::fs::fsetxattr(file, LAYOUT_ATTRIBUTE, text.as_bytes(), XattrFlags::empty())
            .map_err(|error| io::Error::new(error.kind(), format!("CephFS refuses the layout `{text}`: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: &str = "stripe_unit=4194304 stripe_count=1 object_size=4194304 pool=data pool_namespace=x";

    fn layout(bytes: u64, count: u32, object_bytes: u64) -> Layout {
        Layout { stripes: Stripes { bytes, count }, object_bytes }
    }

    #[test]
    fn only_a_whole_layout_is_read() {
        assert_eq!(Layout::parse(DEFAULT), Some(layout(4 << 20, 1, 4 << 20)));
        assert_eq!(Layout::parse(&DEFAULT.replace("count=1", "count=0")), None);
        assert_eq!(Layout::parse("stripe_unit=65536"), None);
    }

    #[test]
    fn a_wish_is_rounded_to_what_ceph_accepts() {
        let changed = |unit_bytes, count| {
            let wanted = Striping { unit_bytes, count, first_target: Some(3) };
            Layout::parse(DEFAULT).unwrap().changed_to(&wanted)
        };
        assert_eq!(changed(None, Some(StripeCount::Targets(8))), layout(4 << 20, 8, 4 << 20));
        assert_eq!(changed(Some(1), Some(StripeCount::All)), layout(64 << 10, 1, 4 << 20));
        assert_eq!(changed(Some(3_000_000), None), layout(46 << 16, 1, 46 << 16));
        assert_eq!(changed(Some(16 << 20), None), layout(16 << 20, 1, 16 << 20));
        assert_eq!(changed(Some(1 << 40), None), layout(64 << 20, 1, 64 << 20));
    }
}
