//! Tells a hypervisor's disk from a real one.

use std::path::Component;

use super::{Direction, StorageFile};

/// How the buses of paravirtual disks are named in sysfs: those of KVM, Xen and Hyper-V.
const VIRTUAL_BUSES: [&str; 3] = ["virtio", "vbd-", "VMBUS"];

/// Whether a local file is known to lie on a disk that a hypervisor serves.
pub(crate) fn is_on_virtual_device(file: &dyn StorageFile) -> bool {
    let Some(status) = file.mappable(Direction::Read).and_then(|descriptor| rustix::fs::fstat(descriptor).ok()) else {
        return false;
    };
    let (major, minor) = (rustix::fs::major(status.st_dev), rustix::fs::minor(status.st_dev));
    let Ok(device_path) = std::fs::read_link(format!("/sys/dev/block/{major}:{minor}")) else { return false };
    let is_virtual_bus = |component: Component<'_>| {
        VIRTUAL_BUSES.iter().any(|bus| component.as_os_str().as_encoded_bytes().starts_with(bus.as_bytes()))
    };
    device_path.components().any(is_virtual_bus)
}
