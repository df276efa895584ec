//! A column of maps, taken apart and put together.

use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use mapjoin_scan::{Buffer, Bump, Cell};

use super::lists::{Lists, between, read_in_place, scan_rows};
use super::spelling::{spelt_as, write_part};
use crate::column_type::ColumnType;
use crate::error::Result;
use crate::json::{self, Flow};
use crate::vector::Vector;

/// The maps of a batch, laid out as [`Lists`] are, with a value for each key.
#[derive(Clone, Debug)]
pub struct Maps<'a> {
    pub offsets: &'a [u32],
    pub validity: Option<NullBuffer>,
    pub keys: Vector<'a>,
    pub values: Vector<'a>,
}

impl<'a> Maps<'a> {
    /// Reads maps in any form. A cell that is no JSON object is an error. Keys and values that are
    /// passed on need [`Self::spelt_as`] too.
    pub fn of(maps: &Vector<'a>, scratch: &'a Bump) -> Result<Self> {
        let maps = maps.flatten(scratch)?;
        if let Some(array) = maps.as_array().and_then(|array| array.as_map_opt()) {
            let lists = |parts| Lists::of_ranges(array, parts, between(array.offsets()), scratch);
            let values = lists(array.values())?.elements;
            return Ok(Self::of_lists(lists(array.keys())?, values));
        }
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let cells = maps.cells(scratch)?;
        let (offsets, validity) = scan_rows(cells, "object", scratch, |cell| {
            let start = keys.len();
            let is_object = json::scan_object(cell, |key, value| {
                keys.push(key);
                values.push(value);
                Flow::Continue
            });
            read_in_place(&mut keys[start..], scratch)?;
            read_in_place(&mut values[start..], scratch)?;
            Ok(is_object.then_some(keys.len()))
        })?;
        Ok(Self {
            offsets,
            validity,
            keys: Vector::Cells(scratch.alloc_slice_copy(&keys)),
            values: Vector::Cells(scratch.alloc_slice_copy(&values)),
        })
    }

    /// `values` has one for each of the elements of `keys`.
    pub fn of_lists(keys: Lists<'a>, values: Vector<'a>) -> Self {
        Self {
            offsets: keys.offsets,
            validity: keys.validity,
            keys: keys.elements,
            values,
        }
    }

    /// With keys and values that print the same, whichever form the maps came in.
    pub fn spelt_as(self, key: &ColumnType, value: &ColumnType, scratch: &'a Bump) -> Result<Self> {
        Ok(Self {
            keys: spelt_as(self.keys, key, scratch)?,
            values: spelt_as(self.values, value, scratch)?,
            ..self
        })
    }

    pub fn key_lists(&self) -> Lists<'a> {
        self.lists_of(&self.keys)
    }

    pub fn value_lists(&self) -> Lists<'a> {
        self.lists_of(&self.values)
    }

    fn lists_of(&self, parts: &Vector<'a>) -> Lists<'a> {
        Lists {
            offsets: self.offsets,
            validity: self.validity.clone(),
            elements: parts.clone(),
        }
    }

    /// The maps as a column. No key may be NULL.
    pub fn into_vector(
        self,
        key: &ColumnType,
        value: &ColumnType,
        scratch: &'a Bump,
    ) -> Result<Vector<'a>> {
        let keys = self.keys.cells(scratch)?;
        let values = self.values.cells(scratch)?;
        let mut spelt = Buffer::default();
        Ok(self.key_lists().write_rows(scratch, |entries, out| {
            out.push(b'{');
            for entry in entries.clone() {
                if entry > entries.start {
                    out.push(b',');
                }
                write_key(keys[entry], key, &mut spelt, out);
                out.push(b':');
                write_part(values[entry], value, out);
            }
            out.push(b'}');
        }))
    }
}

/// A key that is no string is put in quotes.
fn write_key(cell: Cell, key: &ColumnType, spelt: &mut Buffer, out: &mut Buffer) {
    spelt.clear();
    write_part(cell, key, spelt);
    if spelt.starts_with(b"\"") {
        out.push_cell(spelt.cell());
    } else {
        json::write_string(spelt.cell(), out);
    }
}
