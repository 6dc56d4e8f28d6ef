//! A record with padding.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Particle {
    pub id: u32,
    pub position: [f64; 3],
}
fcoll::record!(Particle { id, position });
