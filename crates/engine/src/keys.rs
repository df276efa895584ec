//! One cell for a key of any number of parts.

use mapjoin_scan::{Buffer, Bump, Cell, Fields};

fn cut<'a>(bytes: &Buffer, ends: &[usize], scratch: &'a Bump) -> &'a mut [Cell<'a>] {
    let (all, mut start) = (Cell::copied(bytes, scratch), 0);
    scratch.alloc_slice_fill_iter(ends.iter().map(|&end| all.slice(std::mem::replace(&mut start, end), end)))
}

/// Each row's parts as a record.
pub(crate) fn records<'a>(parts: &[&[Cell]], rows: usize, scratch: &'a Bump) -> &'a mut [Cell<'a>] {
    let (mut bytes, mut ends) = (Buffer::with_capacity(16 * rows), vec![0; rows]);
    bytes.push_records(parts, &mut ends);
    cut(&bytes, &ends, scratch)
}

/// Each row's parts end to end.
pub(crate) fn joined<'a>(parts: &[&'a [Cell<'a>]], rows: usize, scratch: &'a Bump) -> &'a [Cell<'a>] {
    if let [only] = parts {
        return only;
    }
    let mut bytes = Buffer::with_capacity(16 * rows);
    let end = |row: usize| {
        parts.iter().for_each(|part| bytes.push_cell(part[row]));
        bytes.len()
    };
    let ends: Vec<usize> = (0..rows).map(end).collect();
    cut(&bytes, &ends, scratch)
}

/// How the keys of one join are put together.
#[derive(Clone, Copy)]
pub(crate) struct KeyShape<'a> {
    pub parts: usize,
    pub null_safe: &'a [bool],
}

impl KeyShape<'_> {
    fn is_bare(&self) -> bool {
        self.parts == 1 && !self.null_safe.contains(&true)
    }

    /// A key is NULL if a part is, unless NULL equals NULL in that part.
    pub fn encode<'a>(&self, parts: &[&'a [Cell<'a>]], rows: usize, scratch: &'a Bump) -> &'a [Cell<'a>] {
        if self.is_bare() {
            return parts[0];
        }
        let keys = records(parts, rows, scratch);
        for (_, part) in parts.iter().enumerate().filter(|(index, _)| self.null_safe.get(*index) != Some(&true)) {
            keys.iter_mut().zip(*part).filter(|(_, cell)| cell.is_null()).for_each(|(key, _)| *key = Cell::null());
        }
        keys
    }

    pub fn decode<'a>(&self, keys: &'a [Cell<'a>], scratch: &'a Bump) -> Vec<&'a [Cell<'a>]> {
        if self.is_bare() {
            return vec![keys];
        }
        let part =
            |index| &*scratch.alloc_slice_fill_iter(keys.iter().map(|&key| Fields::new(key, 0).after(index).field()));
        (0..self.parts).map(part).collect()
    }

    /// A key for a message, with each part written by `write`.
    pub fn show(&self, key: &[u8], write: impl Fn(Cell) -> String) -> String {
        let scratch = Bump::new();
        let key = [Cell::copied(key, &scratch)];
        self.decode(&key, &scratch).iter().map(|part| write(part[0])).collect::<Vec<_>>().join(",")
    }

    pub fn quote(&self, key: &[u8]) -> String {
        self.show(key, |part| mapjoin_values::quoted(part.bytes()))
    }
}
