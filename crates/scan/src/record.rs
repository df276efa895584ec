//! Records: the row layout of lookups, composite keys, sorts and spills.
//!
//! A record is its fields back to back. A field is a LEB128 number, 0 for NULL and otherwise the
//! length plus one, followed by the bytes.

use fearless_simd::{Level, dispatch};

use crate::buffer::{Buffer, Cursor};
use crate::cell::Cell;

const LONGEST_PREFIX: usize = 10;

impl Buffer {
    #[inline]
    pub fn push_field(&mut self, cell: Cell) {
        Cursor::new(self).field(cell);
    }

    /// For fewer than 127 bytes.
    #[inline]
    pub fn push_bytes_field(&mut self, bytes: &[u8]) {
        assert!(bytes.len() < 0x7f);
        let field = self.append(1 + bytes.len());
        field[0] = 1 + bytes.len() as u8;
        field[1..].copy_from_slice(bytes);
    }

    /// Appends one record for each entry of `ends`, and stores there where it ends.
    pub fn push_records(&mut self, columns: &[&[Cell]], ends: &mut [usize]) {
        dispatch!(Level::new(), _ => match *columns {
            [a] => self.records(&[a], ends),
            [a, b] => self.records(&[a, b], ends),
            _ => self.records(columns, ends),
        })
    }

    #[inline(always)]
    fn records(&mut self, columns: &[&[Cell]], ends: &mut [usize]) {
        let mut out = Cursor::new(self);
        for (row, end) in ends.iter_mut().enumerate() {
            for column in columns {
                out.field(column[row]);
            }
            *end = out.len;
        }
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn field(&mut self, cell: Cell) {
        let mut prefix = cell.len() + usize::from(!cell.is_null());
        self.reserve(LONGEST_PREFIX + cell.len());
        // SAFETY: room for the longest prefix and the cell was just reserved.
        unsafe {
            while prefix >= 0x80 {
                self.byte(prefix as u8 | 0x80);
                prefix >>= 7;
            }
            self.byte(prefix as u8);
            self.copy(cell);
        }
    }
}

/// Reads fields one after another. Past the end, and in damaged bytes, it yields NULL.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    bytes: Cell<'a>,
    at: usize,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new(bytes: Cell<'a>, at: usize) -> Self {
        Self { bytes, at }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.at >= self.bytes.len()
    }

    #[inline(always)]
    pub fn field(&mut self) -> Cell<'a> {
        let Some(&first) = self.bytes.bytes().get(self.at) else { return Cell::null() };
        let (prefix, start) =
            if first < 0x80 { (usize::from(first), self.at + 1) } else { long_prefix(self.bytes, self.at) };
        if prefix == 0 {
            self.at = start;
            return Cell::null();
        }
        self.at = start.saturating_add(prefix - 1);
        self.bytes.get(start, self.at).unwrap_or_else(Cell::null)
    }

    /// Passes over `count` fields.
    #[inline(always)]
    pub fn after(mut self, count: usize) -> Self {
        for _ in 0..count {
            self.field();
        }
        self
    }
}

#[inline(never)]
fn long_prefix(bytes: Cell, at: usize) -> (usize, usize) {
    let mut prefix = 0;
    for (index, byte) in bytes.window::<8>(at).into_iter().enumerate() {
        prefix |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return (prefix as usize, at + index + 1);
        }
    }
    (0, bytes.len())
}
