//! Finds types for columns of text, for an output that needs them up front.
//!
//! A column becomes a number only if every cell would print back as it was. That takes seeing all
//! of them, so the rows wait in memory or, past a few megabytes, in a temporary file.

mod evidence;
mod parts;

use std::io::Cursor;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{Schema, SchemaRef};
use mapjoin_runtime::{Budget, Cancellation, Part, SpillStore, Stored, for_each_task};
use mapjoin_scan::{Buffer, Bump};
use mapjoin_types::{Result, Vector};

use crate::output::batch_pool::BatchPool;
use crate::output::batches::{BatchWorker, BatchWriter};
use crate::output::typed::{field, to_array};
use crate::table::Column;
use parts::ColumnEvidence;

const IN_MEMORY: usize = 8 << 20;
const STAGED_BYTES: usize = 1 << 20;

/// Batches of one chunk, as an Arrow stream in the store.
struct Staged {
    chunk: u64,
    stored: Stored,
}

/// Makes the real writer, once the types are known.
type Create<'a> = Box<dyn Fn(SchemaRef) -> Result<Box<dyn BatchWriter + 'a>> + Sync + 'a>;

/// Takes text, and writes it with the types that all of it turns out to allow.
pub(super) struct InferringWriter<'a> {
    schema: SchemaRef,
    columns: &'a [Column],
    cancellation: &'a Cancellation,
    create: Create<'a>,
    store: SpillStore<'a>,
    staged: Mutex<Vec<Staged>>,
    evidence: Mutex<Vec<ColumnEvidence>>,
}

struct InferringWorker<'s, 'a> {
    writer: &'s InferringWriter<'a>,
    pool: BatchPool,
    encoded: Vec<u8>,
}

impl<'a> InferringWriter<'a> {
    pub fn new(
        schema: SchemaRef,
        columns: &'a [Column],
        budget: &'a Budget,
        cancellation: &'a Cancellation,
        create: Create<'a>,
    ) -> Self {
        let evidence = |column: &Column| ColumnEvidence::new(&column.column_type);
        let evidence = Mutex::new(columns.iter().map(evidence).collect());
        Self {
            schema,
            columns,
            cancellation,
            create,
            store: SpillStore::for_staging(budget, IN_MEMORY.min(budget.work)),
            staged: Mutex::default(),
            evidence,
        }
    }

    /// Gives a batch's columns of text the types in `schema`.
    fn convert(
        &self,
        batch: RecordBatch,
        schema: &SchemaRef,
        scratch: &Bump,
    ) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for (index, column) in self.untyped_columns() {
            let text = Vector::Flat(arrays[index].clone());
            let target = schema.field(index).data_type();
            arrays[index] = to_array(text, &column.column_type, target, scratch)
                .map_err(|error| error.at(format!("column {}", column.name)))?;
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            arrays,
            &options,
        )?)
    }

    /// The columns whose type is yet to be found.
    fn untyped_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.column_type.arrow().is_none())
    }
}

impl BatchWriter for InferringWriter<'_> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn worker(&self) -> Box<dyn BatchWorker + '_> {
        Box::new(InferringWorker {
            writer: self,
            pool: BatchPool::default(),
            encoded: Vec::new(),
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let mut fields: Vec<_> = self
            .schema
            .fields()
            .iter()
            .map(|field| field.as_ref().clone())
            .collect();
        for (index, column) in self.untyped_columns() {
            fields[index] = field(
                column,
                self.evidence.lock().unwrap()[index].verdict(&column.column_type),
            );
        }
        let schema = Arc::new(Schema::new(fields));
        let writer = (self.create)(schema.clone())?;
        let mut staged = std::mem::take(&mut *self.staged.lock().unwrap());
        staged.sort_by_key(|staged| staged.chunk);
        for_each_task(
            self.cancellation,
            staged.len(),
            || (writer.worker(), Buffer::default(), Bump::new()),
            |(worker, bytes, scratch), number| {
                bytes.clear();
                self.store.read(staged[number].stored, bytes)?;
                for batch in StreamReader::try_new(Cursor::new(&bytes[..]), None)? {
                    scratch.reset();
                    worker.push(number as u64, self.convert(batch?, &schema, scratch)?)?;
                }
                worker.end_chunk(number as u64)
            },
        )?;
        writer.finish()
    }
}

impl BatchWorker for InferringWorker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: RecordBatch) -> Result<()> {
        self.pool.push(batch);
        if self.pool.bytes() < STAGED_BYTES {
            Ok(())
        } else {
            self.end_chunk(chunk)
        }
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        let writer = self.writer;
        let batches = std::mem::take(&mut self.pool).batches;
        if batches.is_empty() {
            return Ok(());
        }
        let mut evidence = writer.evidence.lock().unwrap().clone();
        let mut scratch = Bump::new();
        for (index, column) in writer.untyped_columns() {
            let evidence = &mut evidence[index];
            for batch in &batches {
                if !evidence.is_decided() {
                    scratch.reset();
                    let values = Vector::Flat(batch.column(index).clone());
                    evidence.see(&values, &column.column_type, &scratch)?;
                }
            }
        }
        writer
            .evidence
            .lock()
            .unwrap()
            .iter_mut()
            .zip(evidence)
            .for_each(|(all, ours)| all.add(ours));
        self.encoded.clear();
        let mut encoder = StreamWriter::try_new(&mut self.encoded, &writer.schema)?;
        batches.iter().try_for_each(|batch| encoder.write(batch))?;
        encoder.finish()?;
        let stored = writer.store.put(&self.encoded)?;
        writer.staged.lock().unwrap().push(Staged { chunk, stored });
        Ok(())
    }
}
