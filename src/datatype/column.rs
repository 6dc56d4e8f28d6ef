//! Memory for the columns of index lists.
#![allow(unsafe_code)]

/// `len` zeros. A long column asks for huge pages: faulting it in 4 KiB at a time takes longer than filling it.
pub(super) fn zeroed_column<W: bytemuck::Pod>(len: usize) -> Vec<W> {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut column: Vec<W> = bytemuck::zeroed_vec(len);
    #[cfg(target_os = "linux")]
    {
        use crate::pages::HUGE_PAGE_BYTES;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut column);
        let aligned = bytes.get_mut(bytes.as_ptr().align_offset(HUGE_PAGE_BYTES)..).unwrap_or_default();
        let len_bytes = aligned.len() - aligned.len() % HUGE_PAGE_BYTES;
        if len_bytes > 0 {
            // SAFETY: these pages belong to the column, and this advice changes none of their contents.
            let _ = unsafe {
                rustix::mm::madvise(aligned.as_mut_ptr().cast(), len_bytes, rustix::mm::Advice::LinuxHugepage)
            };
        }
    }
    column
}
