//! Arrow batches as blocks.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{Field, FieldRef, Schema};
use mapjoin_scan::{Bump, Cell};
use mapjoin_storage::StoredFile;
use mapjoin_types::{ColumnType, Error, Extension, Result, Vector};

use crate::block::{Block, Numbered, Source, Unit, file_column};
use crate::table::Column;

/// Some rows of a table, as an array for each column of its files.
#[derive(Default)]
pub struct ArrowBlock<'a> {
    /// `None` for a column that was not read.
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
    /// The file, and how many of its rows came before.
    pub origin: Option<(&'a StoredFile, u64)>,
}

pub(crate) const EXTENSIONS: [(&str, Extension); 2] = [
    ("arrow.uuid", Extension::Uuid),
    ("arrow.json", Extension::Json),
];

fn extension_of(field: &Field) -> Option<Extension> {
    EXTENSIONS
        .iter()
        .find(|(name, _)| Some(*name) == field.extension_type_name())
        .map(|(_, extension)| *extension)
}

pub(crate) fn columns_of(schema: &Schema) -> Vec<Column> {
    let column = |field: &FieldRef| {
        let column_type = ColumnType {
            extension: extension_of(field),
            ..ColumnType::of_field(field)
        };
        Column {
            name: field.name().clone(),
            column_type,
        }
    };
    schema.fields().iter().map(column).collect()
}

/// The array itself, or UUIDs in their usual spelling, which their bytes alone would not tell.
pub(crate) fn readable(field: &Field, array: &ArrayRef) -> ArrayRef {
    let Some(uuids) = array
        .as_fixed_size_binary_opt()
        .filter(|uuids| uuids.value_length() == 16)
    else {
        return array.clone();
    };
    if extension_of(field) != Some(Extension::Uuid) {
        return array.clone();
    }
    let spell = |bytes: &[u8]| {
        [0..4, 4..6, 6..8, 8..10, 10..16]
            .map(|group| hex::encode(&bytes[group]))
            .join("-")
    };
    Arc::new(
        uuids
            .iter()
            .map(|uuid| uuid.map(spell))
            .collect::<StringArray>(),
    )
}

impl Block for ArrowBlock<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        match (self.columns.get(column), self.origin) {
            (Some(Some(array)), _) => {
                let first = rows.first().map_or(0, |&row| row as usize);
                if rows
                    .iter()
                    .zip(first as u32..)
                    .fold(true, |unbroken, (&row, expected)| {
                        unbroken & (row == expected)
                    })
                {
                    return Ok(Vector::Flat(array.slice(first, rows.len())));
                }
                if let Some(strings) = array.as_string_opt::<i32>() {
                    let cell = |&row: &u32| {
                        let row = row as usize;
                        let offsets = strings.value_offsets();
                        let rest = &strings.value_data()[offsets[row] as usize..];
                        let len = (offsets[row + 1] - offsets[row]) as usize;
                        Cell::at_start_of(rest, len, scratch).null_if(strings.is_null(row))
                    };
                    return Ok(Vector::Cells(
                        scratch.alloc_slice_fill_iter(rows.iter().map(cell)),
                    ));
                }
                Vector::Flat(array.clone()).take(rows, scratch)
            }
            (None, Some((file, _))) => Ok(file_column(
                file,
                column - self.columns.len(),
                rows.len(),
                scratch,
            )),
            _ => Err(Error::data("a column is not there to be read")),
        }
    }

    fn array(&self, column: usize) -> Option<&ArrayRef> {
        self.columns.get(column)?.as_ref()
    }

    fn place(&self, row: usize) -> Option<String> {
        self.origin
            .map(|(file, before)| format!("{}, row {}", file.location, before + row as u64 + 1))
    }
}

/// A source of `count` chunks, each of which `load` decodes into one block.
pub fn arrow_source<'a>(
    count: usize,
    first_chunk: u64,
    load: impl Fn(usize) -> Result<ArrowBlock<'a>> + Send + Sync + 'a,
) -> Box<dyn Source + 'a> {
    let load = Arc::new(load);
    let worker = move || ArrowLoader {
        load: load.clone(),
        block: ArrowBlock::default(),
    };
    Box::new(Numbered::new(count, first_chunk, worker))
}

/// One worker's side of an [`arrow_source`].
struct ArrowLoader<'a, F> {
    load: Arc<F>,
    block: ArrowBlock<'a>,
}

impl<'a, F: Fn(usize) -> Result<ArrowBlock<'a>>> Unit for ArrowLoader<'a, F> {
    fn load(&mut self, number: usize) -> Result<()> {
        self.block = (self.load)(number)?;
        Ok(())
    }
}

impl<F> Block for ArrowLoader<'_, F> {
    fn rows(&self) -> usize {
        self.block.rows
    }

    fn column<'a>(&'a self, column: usize, rows: &[u32], scratch: &'a Bump) -> Result<Vector<'a>> {
        self.block.column(column, rows, scratch)
    }

    fn array(&self, column: usize) -> Option<&ArrayRef> {
        self.block.array(column)
    }

    fn place(&self, row: usize) -> Option<String> {
        self.block.place(row)
    }
}
