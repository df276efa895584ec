//! Outputs that take Arrow batches.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SchemaRef};
use mapjoin_runtime::{Boundary, Budget, Cancellation, Part, ReorderBuffer};
use mapjoin_storage::Destination;
use mapjoin_types::{Error, ErrorKind, Result};

use super::OutputFormat;
use super::batch_pool::BatchPool;
use super::inference::InferringWriter;
use super::parquet::ParquetWriter;
use super::terminal::AlignedTable;
use super::typed::field;
use super::xlsx::Sheet;
use crate::table::Column;

/// An output that all workers share. It puts their batches in the order of the chunks.
pub trait BatchWriter: Sync {
    /// The types that [`BatchWorker::push`] takes.
    fn schema(&self) -> SchemaRef;
    /// Whether each batch is handed on just as it is pushed.
    fn reaches_caller(&self) -> bool {
        false
    }
    fn worker(&self) -> Box<dyn BatchWorker + '_>;
    fn finish(self: Box<Self>) -> Result<()>;
}

/// One worker's side of a [`BatchWriter`].
pub trait BatchWorker {
    fn push(&mut self, chunk: u64, batch: RecordBatch) -> Result<()>;
    /// Must be called once for each chunk.
    fn end_chunk(&mut self, chunk: u64) -> Result<()>;
}

/// The writer for a format. If a column's type depends on its cells, the rows wait until all
/// have been seen.
pub fn batch_writer<'a>(
    format: &'a OutputFormat,
    columns: &'a [Column],
    destination: Option<&'a Destination>,
    budget: &'a Budget,
    cancellation: &'a Cancellation,
) -> Result<Box<dyn BatchWriter + 'a>> {
    let create = move |schema: SchemaRef| -> Result<Box<dyn BatchWriter + 'a>> {
        let file = || destination.ok_or_else(|| Error::usage("this format needs a file"));
        Ok(match format {
            OutputFormat::Xlsx { sheet, header } => {
                let sheet = Sheet::new(
                    &schema,
                    sheet.as_deref(),
                    *header,
                    file()?,
                    budget.temp_dir(),
                )?;
                Box::new(InOrder::new(schema, sheet, budget, cancellation))
            }
            OutputFormat::Aligned => {
                let table = AlignedTable::new(columns, file()?);
                Box::new(InOrder::new(schema, table, budget, cancellation))
            }
            OutputFormat::Batches(sender) => {
                let mut sender = sender.clone();
                sender.consume(RecordBatch::new_empty(schema.clone()))?;
                Box::new(InOrder::new(schema, sender, budget, cancellation))
            }
            _ => Box::new(ParquetWriter::new(schema, file()?, budget, cancellation)?),
        })
    };
    let types: Vec<Option<DataType>> = match format {
        OutputFormat::Aligned => vec![Some(DataType::Utf8); columns.len()],
        _ => columns
            .iter()
            .map(|column| column.column_type.arrow())
            .collect(),
    };
    let field = |(column, ty): (&Column, &Option<DataType>)| {
        field(column, ty.clone().unwrap_or(DataType::Utf8))
    };
    let schema = Arc::new(Schema::new(
        columns.iter().zip(&types).map(field).collect::<Vec<_>>(),
    ));
    if types.iter().all(Option::is_some) {
        return create(schema);
    }
    Ok(Box::new(InferringWriter::new(
        schema,
        columns,
        budget,
        cancellation,
        Box::new(create),
    )))
}

/// An output that takes one batch at a time.
pub(super) trait Consumer: Send {
    const IS_CALLER: bool = false;

    fn consume(&mut self, batch: RecordBatch) -> Result<()>;

    fn finish(self) -> Result<()>
    where
        Self: Sized,
    {
        Ok(())
    }
}

impl Consumer for SyncSender<RecordBatch> {
    const IS_CALLER: bool = true;

    fn consume(&mut self, batch: RecordBatch) -> Result<()> {
        self.send(batch)
            .map_err(|_| Error::new(ErrorKind::Closed, "the result is no longer being read"))
    }
}

/// Gives a [`Consumer`] one batch for each chunk, or several for a large one.
struct InOrder<'a, C> {
    schema: SchemaRef,
    batch_bytes: usize,
    order: ReorderBuffer<'a, C, BatchPool>,
}

struct InOrderWorker<'w, 'a, C> {
    writer: &'w InOrder<'a, C>,
    pool: BatchPool,
}

impl<'a, C> InOrder<'a, C> {
    fn new(
        schema: SchemaRef,
        consumer: C,
        budget: &Budget,
        cancellation: &'a Cancellation,
    ) -> Self {
        Self {
            schema,
            batch_bytes: (budget.work / 4).min(16 << 20),
            order: ReorderBuffer::new(
                consumer,
                budget.large_reorder_bytes().min(64 << 20),
                cancellation,
            ),
        }
    }
}

impl<C: Consumer> BatchWriter for InOrder<'_, C> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn reaches_caller(&self) -> bool {
        C::IS_CALLER
    }

    fn worker(&self) -> Box<dyn BatchWorker + '_> {
        Box::new(InOrderWorker {
            writer: self,
            pool: BatchPool::default(),
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.order.into_state().finish()
    }
}

impl<C: Consumer> InOrderWorker<'_, '_, C> {
    fn flush(&mut self, chunk: u64, boundary: Boundary) -> Result<()> {
        if self.pool.batches.len() > 1 {
            let whole =
                arrow_select::concat::concat_batches(&self.writer.schema, &self.pool.batches)?;
            self.pool.clear();
            self.pool.push(whole);
        }
        let consume = |consumer: &mut C, pool: &mut BatchPool| {
            let mut batches = pool.batches.drain(..);
            batches.try_for_each(|batch| consumer.consume(batch))
        };
        self.writer
            .order
            .push(chunk, &mut self.pool, boundary, consume)
    }
}

impl<C: Consumer> BatchWorker for InOrderWorker<'_, '_, C> {
    fn push(&mut self, chunk: u64, batch: RecordBatch) -> Result<()> {
        self.pool.push(batch);
        if self.pool.bytes() >= self.writer.batch_bytes {
            self.flush(chunk, Boundary::WithinChunk)?;
        }
        Ok(())
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.flush(chunk, Boundary::EndOfChunk)
    }
}
