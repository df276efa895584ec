//! A slice of bytes that is followed by readable padding, or NULL.

use std::alloc::Layout;
use std::fmt;
use std::marker::PhantomData;

use bumpalo::Bump;

use crate::lanes;

/// How many bytes past the end of any [`Cell`] can be read.
pub const PAD: usize = 32;

static NULL: [u8; PAD] = [0; PAD];
static EMPTY: [u8; PAD] = [1; PAD];

/// Borrowed bytes, or NULL, with [`PAD`] readable bytes after them.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    start: *const u8,
    len: usize,
    borrowed: PhantomData<&'a [u8]>,
}

// SAFETY: a cell is a shared borrow of bytes, like `&[u8]`.
unsafe impl Send for Cell<'_> {}
// SAFETY: as above.
unsafe impl Sync for Cell<'_> {}

impl<'a> Cell<'a> {
    /// The first `len` bytes of `padded`, which must hold [`PAD`] more.
    #[inline]
    pub fn new(padded: &'a [u8], len: usize) -> Self {
        assert!(len <= padded.len() && padded.len() - len >= PAD);
        Self {
            start: padded.as_ptr(),
            len,
            borrowed: PhantomData,
        }
    }

    /// The first `len` of `bytes`, which are copied only if too few follow to be their padding.
    #[inline]
    pub fn at_start_of(bytes: &'a [u8], len: usize, scratch: &'a Bump) -> Self {
        if bytes.len() >= len + PAD {
            Self::new(bytes, len)
        } else {
            Self::copied(&bytes[..len], scratch)
        }
    }

    pub fn copied(bytes: &[u8], scratch: &'a Bump) -> Self {
        let start = scratch
            .alloc_layout(
                Layout::array::<u8>(bytes.len() + PAD).expect("a size that fits in memory"),
            )
            .as_ptr();
        // SAFETY: the allocation has room for the bytes and their padding, and both are written.
        unsafe {
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            start.add(bytes.len()).write_bytes(0, PAD);
            Self::from_raw(start, bytes.len())
        }
    }

    /// # Safety
    /// `len + PAD` bytes from `start` must be initialised, and unchanged, whenever the cell is
    /// read.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self {
            start,
            len,
            borrowed: PhantomData,
        }
    }

    #[inline(always)]
    pub fn null_if(self, condition: bool) -> Self {
        std::hint::select_unpredictable(condition, Self::null(), self)
    }

    #[inline]
    pub fn null() -> Self {
        Self::new(&NULL, 0)
    }

    #[inline]
    pub fn empty() -> Self {
        Self::new(&EMPTY, 0)
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.start == NULL.as_ptr()
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// True for NULL too.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.padded()[..self.len]
    }

    /// The text, or `None` for NULL and for bytes that are not UTF-8.
    #[inline]
    pub fn text(self) -> Option<&'a str> {
        if self.is_null() {
            None
        } else if self.is_ascii() {
            // SAFETY: all bytes are ASCII.
            Some(unsafe { std::str::from_utf8_unchecked(self.bytes()) })
        } else {
            std::str::from_utf8(self.bytes()).ok()
        }
    }

    /// The bytes and their padding.
    #[inline]
    pub fn padded(self) -> &'a [u8] {
        // SAFETY: `new` checked this range, and `slice` only narrows it. No slice is longer than
        // `isize::MAX`, and saying so removes the bounds checks of callers.
        unsafe {
            std::hint::assert_unchecked(self.len <= isize::MAX as usize);
            std::slice::from_raw_parts(self.start, self.len + PAD)
        }
    }

    #[inline]
    pub fn get(self, start: usize, end: usize) -> Option<Self> {
        (start <= end && end <= self.len).then(|| Self {
            start: self.start.wrapping_add(start),
            len: end - start,
            ..self
        })
    }

    #[inline]
    pub fn slice(self, start: usize, end: usize) -> Self {
        self.get(start, end).expect("a range inside the cell")
    }

    /// The cell for `part`, which is a subslice of this cell's bytes.
    #[inline]
    pub fn narrow(self, part: &[u8]) -> Self {
        if part.is_empty() {
            return Self::empty();
        }
        let start = (part.as_ptr() as usize).wrapping_sub(self.start as usize);
        self.slice(start, start.wrapping_add(part.len()))
    }

    /// The first 16 bytes in little-endian order, with zeros past the end.
    #[inline]
    pub fn head(self) -> u128 {
        const KEEP: [u128; 17] = {
            let mut masks = [u128::MAX; 17];
            let mut len = 0;
            while len < 16 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        u128::from_le_bytes(self.window(0)) & KEEP[self.len.min(16)]
    }

    #[inline(always)]
    pub fn contains_any(self, bytes: [u8; 4]) -> bool {
        let mut at = 0;
        loop {
            let first = at
                + lanes::equal_to_any(self.window(at), bytes.map(|byte| [byte; 32]))
                    .trailing_zeros() as usize;
            at += 32;
            if first < at || at >= self.len {
                return first < self.len.min(at);
            }
        }
    }

    /// A bit for each of the first [`PAD`] bytes, set if it is this one.
    #[inline(always)]
    pub fn places_in_head(self, byte: u8) -> u32 {
        let own = (1u64 << self.len.min(PAD)) - 1;
        lanes::equal(self.window(0), [byte; PAD]) & own as u32
    }

    /// Where `needle` first occurs. Most cells are too short to repay setting up a search.
    #[inline(always)]
    pub fn find(self, needle: Cell) -> Option<usize> {
        if self.len > 32 || needle.is_empty() {
            return memchr::memmem::find(self.bytes(), needle.bytes());
        }
        let mut starts = lanes::equal(self.window(0), [needle.window::<1>(0)[0]; 32]);
        loop {
            let at = starts.trailing_zeros() as usize;
            if self.get(at, at + needle.len)? == needle {
                return Some(at);
            }
            starts &= starts - 1;
        }
    }

    /// Where `needle` occurs, from the left and without overlaps. An empty one never does.
    #[inline(always)]
    pub fn matches(self, needle: Cell) -> impl Iterator<Item = usize> {
        let mut from = 0;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let at = from
                    + self
                        .get(from, self.len)
                        .filter(|_| !needle.is_empty())?
                        .find(needle)?;
                from = at + needle.len;
                Some(at)
            },
        )
    }

    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        if self.len <= 16 {
            self.head() & u128::from_ne_bytes([0x80; 16]) == 0
        } else {
            self.bytes().is_ascii()
        }
    }

    /// `N` bytes from `at`, running into the padding if need be.
    #[inline]
    pub fn window<const N: usize>(self, at: usize) -> [u8; N] {
        const { assert!(N <= PAD) };
        assert!(at <= self.len);
        // SAFETY: `at + N <= len + PAD`.
        unsafe { self.start.add(at).cast::<[u8; N]>().read() }
    }
}

/// Asks the CPU to start loading `items[at]`, which need not exist.
#[inline]
pub fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no visible state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Compares bytes only: NULL equals the empty cell.
impl PartialEq for Cell<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        // Testing the length first would be a branch that cannot be predicted.
        let same_for = |from: usize| {
            (!lanes::equal(self.window(from.min(self.len)), other.window(from))).trailing_zeros()
                as usize
        };
        match other.len {
            0..=16 => (self.len == other.len) & (same_for(0) >= other.len),
            len @ 17..=64 => {
                (self.len == len)
                    & (same_for(0).min(same_for(len.saturating_sub(32))) >= len.min(32))
            }
            _ => self.bytes() == other.bytes(),
        }
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        String::from_utf8_lossy(self.bytes()).fmt(f)
    }
}

impl fmt::Debug for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_null() {
            f.write_str("NULL")
        } else {
            String::from_utf8_lossy(self.bytes()).fmt(f)
        }
    }
}
