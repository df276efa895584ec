//! What the leading objects suggest about how to write a key's values. Those are untyped cells
//! whatever these rows hold, so no answer depends on it.

use std::collections::HashMap;

use arrow_schema::DataType;
use mapjoin_scan::{Bump, Cell};
use mapjoin_types::json::{Flow, scan_array, scan_object, unescape};
use mapjoin_types::{ColumnType, Part};

/// Objects with more keys than this are maps, whose further keys get no hints.
const MOST_PARTS: usize = 256;
const DEEPEST: usize = 8;

/// Each key with its values as they are written, in the order of first appearance.
#[derive(Default)]
pub(super) struct Samples<'a> {
    pub keys: Vec<(String, Vec<Cell<'a>>)>,
    positions: HashMap<&'a [u8], usize>,
}

impl<'a> Samples<'a> {
    /// What is malformed is reported when it is read.
    pub fn add_object(&mut self, object: Cell<'a>, scratch: &'a Bump) {
        scan_object(object, |key, value| {
            if let Ok(key) = unescape(key, scratch) {
                self.add(key.bytes(), value);
            }
            Flow::Continue
        });
    }

    fn add(&mut self, key: &'a [u8], value: Cell<'a>) {
        let position = *self.positions.entry(key).or_insert(self.keys.len());
        if position == self.keys.len() {
            self.keys
                .push((String::from_utf8_lossy(key).into(), Vec::new()));
        }
        if value.bytes() != b"null" {
            self.keys[position].1.push(value);
        }
    }
}

/// The type of a key that has these values, `depth` levels below the row.
pub(super) fn hinted_type<'a>(values: &[Cell<'a>], depth: usize, scratch: &'a Bump) -> ColumnType {
    let is_string = |value: &&Cell| value.bytes().starts_with(b"\"");
    let strings = values.iter().filter(is_string).count();
    let mut inner = Samples::default();
    for &value in values.iter().filter(|_| depth < DEEPEST) {
        inner.add_object(value, scratch);
        scan_array(value, |element| {
            inner.add(Part::ELEMENT.as_bytes(), element);
            Flow::Continue
        });
    }
    let part = |(name, values): &(String, Vec<Cell<'a>>)| {
        Part::new(name, hinted_type(values, depth + 1, scratch))
    };
    ColumnType {
        stored: (strings > 0 && strings == values.len()).then_some(DataType::Utf8),
        is_bare: strings == 0 && !values.is_empty(),
        parts: inner.keys.iter().take(MOST_PARTS).map(part).collect(),
        ..ColumnType::default()
    }
}
