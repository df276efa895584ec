//! The steps that rows go through and the sinks that they end in. An operator sees the run's
//! context, and never the scheduler or another operator.

pub(crate) mod aggregate;
pub(crate) mod build;
mod coalescer;
pub(crate) mod index;
pub(crate) mod limit;
pub(crate) mod prescan;
pub(crate) mod probe;
mod record_buffer;
pub(crate) mod slicing;
pub(crate) mod sort;
pub(crate) mod unnest;
pub(crate) mod window;
pub(crate) mod write;

use mapjoin_formats::Block;
use mapjoin_types::Result;

use crate::batch::Batch;

/// Why a pipeline is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Stream,
    /// Its rows are not counted as streamed.
    Lookup,
    /// A further reading, which writes and reports nothing.
    Prescan,
}

/// Where a pipeline's rows end up.
pub(crate) trait Sink: Sync {
    fn worker(&self) -> Box<dyn SinkWorker + '_>;

    /// Whether it wants no more rows.
    fn is_full(&self) -> bool {
        false
    }
}

/// A sink that takes rows in any form. That is a pipeline, to the stage that streams into it.
pub(crate) trait BlockSink: Sink {
    fn block_worker(&self) -> Box<dyn BlockWorker + '_>;
}

pub(crate) trait BlockWorker: SinkWorker {
    fn push_block(&mut self, chunk: u64, block: &dyn Block) -> Result<()>;
}

/// Gets the batches of a chunk in order, then its end, for each chunk that its worker claims.
pub(crate) trait SinkWorker {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()>;

    fn end_chunk(&mut self, _chunk: u64) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
