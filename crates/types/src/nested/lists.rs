//! A column of lists, taken apart and put together.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, OffsetSizeTrait};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field};
use mapjoin_scan::{Buffer, Bump, Cell};

use super::spelling::{spelt_as, write_list};
use crate::column_type::{ColumnType, Type};
use crate::error::{Error, Result, quoted};
use crate::json::{self, Flow};
use crate::text::TextBuilder;
use crate::vector::{Vector, is_valid, take_array};

/// The lists of a batch, with all of their elements in one vector.
#[derive(Clone, Debug)]
pub struct Lists<'a> {
    /// Where each row's elements start, from 0, and then where the last row's end. A NULL has none.
    pub offsets: &'a [u32],
    /// Which rows are not NULL, unless all are.
    pub validity: Option<NullBuffer>,
    /// Those of JSON are cells: strings are unescaped, `null` is NULL, and others are as written.
    pub elements: Vector<'a>,
}

impl<'a> Lists<'a> {
    /// Reads lists in any form. A cell that is no JSON array is an error. Elements that are passed
    /// on need [`Self::spelt_as`] too.
    pub fn of(lists: &Vector<'a>, scratch: &'a Bump) -> Result<Self> {
        let lists = lists.flatten(scratch)?;
        if let Some(array) = lists.as_array()
            && let Some(lists) = Self::of_array(array, scratch)
        {
            return lists;
        }
        let mut elements = Vec::new();
        let cells = lists.cells(scratch)?;
        let (offsets, validity) = scan_rows(cells, "array", scratch, |cell| {
            let start = elements.len();
            let is_array = json::scan_array(cell, |element| {
                elements.push(element);
                Flow::Continue
            });
            read_in_place(&mut elements[start..], scratch)?;
            Ok(is_array.then_some(elements.len()))
        })?;
        Ok(Self {
            offsets,
            validity,
            elements: Vector::Cells(scratch.alloc_slice_copy(&elements)),
        })
    }

    fn of_array(array: &dyn Array, scratch: &'a Bump) -> Option<Result<Self>> {
        Some(match array.data_type() {
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                Self::of_ranges(array, lists.values(), between(lists.offsets()), scratch)
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                Self::of_ranges(array, lists.values(), between(lists.offsets()), scratch)
            }
            &DataType::FixedSizeList(_, len) => {
                let range = |row| row * len as usize..(row + 1) * len as usize;
                Self::of_ranges(array, array.as_fixed_size_list().values(), range, scratch)
            }
            _ => return None,
        })
    }

    /// The rows of `array` are neighbouring ranges of `values`, of which a NULL's is left out.
    pub(super) fn of_ranges(
        array: &dyn Array,
        values: &ArrayRef,
        range: impl Fn(usize) -> Range<usize>,
        scratch: &'a Bump,
    ) -> Result<Self> {
        let validity = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let kept = |row| match is_valid(validity, row) {
            true => range(row),
            false => 0..0,
        };
        let spanned = match array.len() {
            0 => 0..0,
            rows => range(0).start..range(rows - 1).end,
        };
        let values = values.slice(spanned.start, spanned.len());
        check_count(values.len())?;
        let offsets = scratch.alloc_slice_fill_copy(array.len() + 1, 0);
        for row in 0..array.len() {
            offsets[row + 1] = offsets[row] + kept(row).len() as u32;
        }
        let elements = if offsets[array.len()] as usize == values.len() {
            values
        } else {
            let positions = (0..array.len()).flat_map(kept);
            let positions: Vec<u32> = positions.map(|at| (at - spanned.start) as u32).collect();
            take_array(&values, &positions)?
        };
        Ok(Self {
            offsets,
            validity: validity.cloned(),
            elements: Vector::Flat(elements),
        })
    }

    /// With elements that print the same, whichever form the lists came in.
    pub fn spelt_as(self, element: &ColumnType, scratch: &'a Bump) -> Result<Self> {
        let elements = spelt_as(self.elements, element, scratch)?;
        Ok(Self { elements, ..self })
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The positions of a row's elements.
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Makes an error about an element one about its row.
    pub fn blame(&self, mut error: Error) -> Error {
        let Some(element) = error.take_row() else {
            return error;
        };
        let rows_begun = self.offsets.partition_point(|&at| at as usize <= element);
        error.in_row(rows_begun - 1)
    }

    /// The lists as a column. Typed elements must be values, or be spelt as we print them.
    pub fn into_vector(self, element: &ColumnType, scratch: &'a Bump) -> Result<Vector<'a>> {
        let elements = self.elements.flatten(scratch)?;
        let stays_array = match elements.data_type() {
            _ if element.is_bare => false,
            Some(data_type) if !data_type.is_string() => {
                Some(data_type) == element.arrow().as_ref()
            }
            _ => element.ty != Type::Dynamic && element.takes_any_text(),
        };
        if stays_array {
            let values = elements.into_array()?;
            let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            let lists = ListArray::try_new(field, self.arrow_offsets(), values, self.validity)?;
            return Ok(Vector::flat(lists));
        }
        let cells = elements.cells(scratch)?;
        Ok(self.write_rows(scratch, |range, out| {
            write_list(cells[range].iter().copied(), element, out)
        }))
    }

    pub fn arrow_offsets(&self) -> OffsetBuffer<i32> {
        OffsetBuffer::new(self.offsets.iter().map(|&at| at as i32).collect())
    }

    /// A cell for each row that is not NULL, which `write` makes from the positions of its
    /// elements.
    #[inline(always)]
    pub fn write_rows(
        &self,
        scratch: &'a Bump,
        mut write: impl FnMut(Range<usize>, &mut Buffer),
    ) -> Vector<'a> {
        let mut text = TextBuilder::new(self.rows());
        for row in 0..self.rows() {
            if is_valid(self.validity.as_ref(), row) {
                write(self.range(row), &mut text.bytes);
                text.end();
            } else {
                text.null();
            }
        }
        Vector::Cells(text.finish(scratch))
    }
}

pub(super) fn between<O: OffsetSizeTrait>(offsets: &[O]) -> impl Fn(usize) -> Range<usize> {
    |row| offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn check_count(elements: usize) -> Result<u32> {
    let count = i32::try_from(elements).map(i32::unsigned_abs);
    count.map_err(|_| Error::data("one batch of lists holds more than two billion elements"))
}

pub(super) fn read_in_place<'a>(values: &mut [Cell<'a>], scratch: &'a Bump) -> Result<()> {
    for value in values {
        *value = json::read_value(*value, scratch)?;
    }
    Ok(())
}

/// The offsets and the validity of cells of JSON. `scan` gives the number of parts so far, or
/// `None` if the cell is not of the `wanted` kind.
#[inline(always)]
pub(super) fn scan_rows<'a>(
    cells: &[Cell<'a>],
    wanted: &str,
    scratch: &'a Bump,
    mut scan: impl FnMut(Cell<'a>) -> Result<Option<usize>>,
) -> Result<(&'a [u32], Option<NullBuffer>)> {
    let offsets = scratch.alloc_slice_fill_copy(cells.len() + 1, 0);
    let mut validity = NullBufferBuilder::new(cells.len());
    for (row, &cell) in cells.iter().enumerate() {
        let count = scan(cell).map_err(|error| error.in_row(row))?;
        validity.append(count.is_some());
        offsets[row + 1] = match count {
            Some(count) => check_count(count)?,
            None => check_absent(cell, wanted, row).map(|()| offsets[row])?,
        };
    }
    Ok((offsets, validity.finish()))
}

/// A cell that is not the `wanted` kind of JSON must stand for no value.
pub fn check_absent(cell: Cell, wanted: &str, row: usize) -> Result<()> {
    if matches!(cell.bytes().trim_ascii(), b"" | b"null") {
        return Ok(());
    }
    let error = Error::data(format!("{} is not a JSON {wanted}", quoted(cell.bytes())));
    let fix = "in SQL, get_json_object gives NULL for such cells, and split cuts text into a list";
    Err(error.fix(fix).in_row(row))
}
