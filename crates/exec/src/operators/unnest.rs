//! `UNNEST` and `explode`: hands the next stage a row for each element of a collection.

use std::ops::Range;

use arrow_array::Int64Array;
use mapjoin_formats::Block;
use mapjoin_plan::{Collection, Unnesting};
use mapjoin_scan::{Bump, Cell, Fields};
use mapjoin_types::{Lists, Maps, Result, Vector};

use super::{BlockSink, BlockWorker, Sink, SinkWorker};
use crate::batch::Batch;
use crate::positions::gather;

/// The sink of a stage that unnests.
pub(crate) struct Unnester<'a> {
    pub spec: &'a Unnesting,
    pub next: &'a dyn BlockSink,
}

struct UnnestWorker<'a> {
    spec: &'a Unnesting,
    next: Box<dyn BlockWorker + 'a>,
}

/// The collections of a batch.
struct Elements<'a> {
    /// Where each row's start, and then where the last row's end.
    offsets: &'a [u32],
    columns: Vec<Vector<'a>>,
}

/// A row for each element of a batch.
struct Unnested<'b, 'a> {
    batch: &'b Batch<'a>,
    elements: Elements<'a>,
    /// Each row's in the batch.
    sources: Vec<u32>,
    /// Each row's element, unless that has the row's own number because none is missing.
    element_numbers: Option<Vec<Option<u32>>>,
}

impl<'a> Elements<'a> {
    fn of(collection: &Collection, values: &Vector<'a>, scratch: &'a Bump) -> Result<Self> {
        Ok(match collection {
            Collection::List(element) => {
                let lists = Lists::of(values, scratch)?.spelt_as(element, scratch)?;
                Self {
                    offsets: lists.offsets,
                    columns: vec![lists.elements],
                }
            }
            Collection::Map(key, value) => {
                let maps = Maps::of(values, scratch)?.spelt_as(key, value, scratch)?;
                Self {
                    offsets: maps.offsets,
                    columns: vec![maps.keys, maps.values],
                }
            }
            Collection::Records(fields) => {
                Self::of_records(values.cells(scratch)?, *fields, scratch)
            }
        })
    }

    fn of_records(cells: &[Cell<'a>], field_count: usize, scratch: &'a Bump) -> Self {
        let mut columns = vec![Vec::with_capacity(cells.len()); field_count];
        let offsets = scratch.alloc_slice_fill_copy(cells.len() + 1, 0);
        for (&records, end) in cells.iter().zip(&mut offsets[1..]) {
            let mut fields = Fields::new(records, 0);
            while !fields.is_done() {
                columns
                    .iter_mut()
                    .for_each(|column| column.push(fields.field()));
            }
            *end = columns[0].len() as u32;
        }
        let columns = columns
            .iter()
            .map(|cells| Vector::Cells(scratch.alloc_slice_copy(cells)));
        Self {
            offsets,
            columns: columns.collect(),
        }
    }

    fn of_row(&self, row: usize) -> Range<u32> {
        self.offsets[row]..self.offsets[row + 1]
    }
}

impl<'b, 'a> Unnested<'b, 'a> {
    fn new(batch: &'b Batch<'a>, elements: Elements<'a>, is_outer: bool) -> Self {
        let least = usize::from(is_outer);
        let element_count = elements.offsets[batch.len()] as usize;
        // Marking where each row ends spares a loop of unforeseeable length for each.
        let mut sources = vec![0; element_count + least * batch.len() + 1];
        let mut end = 0;
        for row in 0..batch.len() {
            end += elements.of_row(row).len().max(least);
            sources[end] = row as u32 + 1;
        }
        sources.truncate(end);
        let mut row = 0;
        for source in &mut sources {
            row = row.max(*source);
            *source = row;
        }
        let numbers_of = |row| {
            let own = elements.of_row(row);
            own.is_empty()
                .then_some(None)
                .into_iter()
                .chain(own.map(Some))
        };
        let element_numbers = (sources.len() > element_count)
            .then(|| (0..batch.len()).flat_map(numbers_of).collect());
        Self {
            batch,
            elements,
            sources,
            element_numbers,
        }
    }

    fn element_of(&self, row: u32) -> Option<u32> {
        self.element_numbers
            .as_ref()
            .map_or(Some(row), |numbers| numbers[row as usize])
    }

    fn positions(&self, rows: &[u32]) -> Int64Array {
        let position = |&row: &u32| {
            let first = self.elements.offsets[self.sources[row as usize] as usize];
            Some(i64::from(self.element_of(row)? - first))
        };
        rows.iter().map(position).collect()
    }
}

/// The rows as a range, if each follows the one before.
fn as_range(rows: &[u32]) -> Option<Range<usize>> {
    let first = *rows.first()?;
    let gaps = (first..).zip(rows).filter(|(wanted, row)| wanted != *row);
    (gaps.count() == 0).then(|| first as usize..first as usize + rows.len())
}

impl Block for Unnested<'_, '_> {
    fn rows(&self) -> usize {
        self.sources.len()
    }

    fn column<'c>(&'c self, column: usize, rows: &[u32], scratch: &'c Bump) -> Result<Vector<'c>> {
        let Some(column) = column.checked_sub(1) else {
            return Ok(Vector::flat(self.positions(rows)));
        };
        let Some(values) = self.elements.columns.get(column) else {
            let output = column - self.elements.columns.len();
            return self
                .batch
                .column(output, gather(&self.sources, rows, scratch), scratch);
        };
        if self.element_numbers.is_none() {
            if let (Vector::Flat(array), Some(range)) = (values, as_range(rows)) {
                return Ok(Vector::Flat(array.slice(range.start, range.len())));
            }
            return values.take(rows, scratch);
        }
        let elements: Vec<Option<u32>> = rows.iter().map(|&row| self.element_of(row)).collect();
        crate::positions::take_or_null(values, elements, scratch)
    }

    fn place(&self, row: usize) -> Option<String> {
        self.batch.place(self.sources[row] as usize)
    }
}

impl Sink for Unnester<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(UnnestWorker {
            spec: self.spec,
            next: self.next.block_worker(),
        })
    }

    fn is_full(&self) -> bool {
        self.next.is_full()
    }
}

impl SinkWorker for UnnestWorker<'_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let program = batch.scope.program;
        let values = batch.value(program.keys[0])?;
        let elements = Elements::of(&self.spec.collection, &values, batch.scratch)
            .map_err(|error| batch.blame(error))?;
        self.next
            .push_block(chunk, &Unnested::new(batch, elements, self.spec.is_outer))
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.next.end_chunk(chunk)
    }

    fn finish(&mut self) -> Result<()> {
        self.next.finish()
    }
}
