use std::io;

use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory straight from the system. Large stretches use huge pages, which spares random
/// probes most of their TLB misses.
pub(crate) fn allocate(len: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(rounded(len))?;
    prefer_huge(&pages);
    Ok(pages)
}

/// Lengthens `pages`, keeping their content.
pub(crate) fn grow(pages: &mut MmapMut, len: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if pages.len() >= HUGE_PAGE {
        // SAFETY: the mapping is anonymous, so all of it is backed, and `&mut` rules out references into it.
        return unsafe { pages.remap(rounded(len), memmap2::RemapOptions::new().may_move(true)) };
    }
    let mut larger = allocate(len)?;
    larger[..pages.len()].copy_from_slice(pages);
    *pages = larger;
    Ok(())
}

fn rounded(len: usize) -> usize {
    len.next_multiple_of(if len > HUGE_PAGE / 4 { HUGE_PAGE } else { 4096 })
}

fn prefer_huge(pages: &MmapMut) {
    #[cfg(target_os = "linux")]
    if pages.len() >= HUGE_PAGE {
        // Only advice: a kernel without huge pages refuses it.
        let _ = pages.advise(memmap2::Advice::HugePage);
    }
    let _ = pages;
}
