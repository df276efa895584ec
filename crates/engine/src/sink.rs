use mapjoin_values::Result;

use crate::batch::Batch;

/// Where a pipeline's rows end up.
pub(crate) trait Sink: Sync {
    fn worker(&self) -> Box<dyn SinkWorker + '_>;

    /// Whether it wants no more rows.
    fn is_full(&self) -> bool {
        false
    }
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
