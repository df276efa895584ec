//! The parts of a written state: values of a fixed size, and byte strings after their lengths.

use bytemuck::Pod;

/// In place of a length of one byte, it says that a longer one follows.
const LONG: u8 = u8::MAX;

/// Gives `append` what [`Reader::bytes`] reads.
#[inline]
pub(super) fn push_bytes(bytes: &[u8], mut append: impl FnMut(&[u8])) {
    if bytes.len() < usize::from(LONG) {
        append(&[bytes.len() as u8]);
    } else {
        append(&[LONG]);
        append(&bytes.len().to_ne_bytes());
    }
    append(bytes);
}

/// What is still to be read.
pub(super) struct Reader<'w>(pub &'w [u8]);

impl<'w> Reader<'w> {
    #[inline]
    pub fn value<T: Pod>(&mut self) -> T {
        bytemuck::pod_read_unaligned(self.take(size_of::<T>()))
    }

    #[inline]
    pub fn bytes(&mut self) -> &'w [u8] {
        let len = match self.value() {
            LONG => self.value(),
            short => usize::from(short),
        };
        self.take(len)
    }

    /// All the rest, as values of one type.
    pub fn values<T: Pod>(self) -> impl ExactSizeIterator<Item = T> {
        let each = self.0.chunks_exact(size_of::<T>());
        each.map(bytemuck::pod_read_unaligned)
    }

    #[inline]
    fn take(&mut self, len: usize) -> &'w [u8] {
        let (taken, rest) = self.0.split_at(len);
        self.0 = rest;
        taken
    }
}
