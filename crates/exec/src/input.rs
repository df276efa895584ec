//! Pushes a pipeline's input through it, once all that it waits for is done.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use mapjoin_formats::{BadRows, Block, Messages, Numbered, ScanContext, ScanRequest, Unit};
use mapjoin_plan::Unnesting;
use mapjoin_scan::Bump;
use mapjoin_storage::StoredFile;
use mapjoin_types::{Error, Result, Vector};

use crate::executor::PipelineExecutor;
use crate::operators::aggregate::Groups;
use crate::operators::sort::Sorted;
use crate::operators::unnest::Unnester;
use crate::operators::window::Windowed;
use crate::operators::{Purpose, Sink};
use crate::pipeline::ReadyPipeline;

/// A pipeline and the rows that it reads.
pub(crate) struct PreparedPipeline<'r> {
    pub ready: ReadyPipeline<'r>,
    pub input: PreparedInput<'r>,
    /// Where reading its table leaves its notes, if not in the run's own list.
    pub notes: Option<Arc<Messages>>,
}

pub(crate) enum PreparedInput<'r> {
    Table {
        id: usize,
        files: Vec<&'r StoredFile>,
    },
    OneRow,
    Sorted(Arc<Sorted<'r>>),
    Groups(Box<Groups<'r>>),
    /// Other pipelines, which run into this one in turn.
    Stream(Vec<PreparedPipeline<'r>>),
    Windowed(Box<Windowed<'r>>),
    Unnested(Box<PreparedPipeline<'r>>, &'r Unnesting),
}

/// Runs pipelines into one sink, one after another.
pub(crate) fn run_into(
    pipelines: &[PreparedPipeline],
    purpose: Purpose,
    sink: &dyn Sink,
) -> Result<()> {
    let mut next_chunk = 0;
    for pipeline in pipelines {
        next_chunk = pipeline.run(next_chunk, purpose, usize::MAX, sink)?;
    }
    Ok(())
}

/// Runs pipelines that [can share a scan](PreparedPipeline::can_share_scan), each into its sink.
pub(crate) fn run_together(members: &[(&PreparedPipeline, Purpose, &dyn Sink)]) -> Result<()> {
    let mut executors = Vec::new();
    for &(pipeline, purpose, sink) in members {
        executors.push(PipelineExecutor::new(
            &pipeline.ready,
            0,
            purpose,
            usize::MAX,
            sink,
        )?);
    }
    let pipelines: Vec<_> = members.iter().map(|(pipeline, ..)| *pipeline).collect();
    let next_chunk = scan_table(&pipelines, &executors)?;
    for (executor, pipeline) in executors.into_iter().zip(pipelines) {
        executor.finish(next_chunk)?;
        pipeline.ready.program.check_kinds()?;
    }
    Ok(())
}

/// One pass over the table of some pipelines. Returns the number of the chunk after the last.
fn scan_table(pipelines: &[&PreparedPipeline], executors: &[PipelineExecutor]) -> Result<u64> {
    let first = pipelines[0];
    let PreparedInput::Table { id, files } = &first.input else {
        unreachable!("these pipelines read a table");
    };
    let context = first.ready.context;
    let is_prescan = executors[0].purpose == Purpose::Prescan;
    let is_first_scan = !is_prescan && context.tables_read.lock().unwrap().insert(*id);
    // A further scan reports to these, which no one reads.
    let ignored_progress = AtomicU64::new(0);
    let ignored_notes = Messages::default();
    let ignored_bad_rows = BadRows::default();
    let notes = first.notes.as_deref().unwrap_or(&context.notes);
    let bad_rows = |bad_rows| {
        if is_first_scan {
            bad_rows
        } else {
            &ignored_bad_rows
        }
    };
    // Smaller chunks keep what a chunk writes within the cache.
    let lookups = pipelines
        .iter()
        .flat_map(|pipeline| &pipeline.ready.lookups);
    let fan_out = lookups
        .map(|lookup| lookup.fan_out())
        .max()
        .unwrap_or(1)
        .clamp(1, 32);
    let scan_context = ScanContext {
        chunk_bytes: context.settings.tuning.chunk_bytes.div_ceil(fan_out),
        level: context.settings.tuning.level,
        budget: &context.budget,
        cancellation: &context.cancellation,
        first_chunk: executors[0].first_chunk,
        progress: if is_first_scan {
            &context.settings.progress
        } else {
            &ignored_progress
        },
        messages: if is_prescan { &ignored_notes } else { notes },
        bad_rows: context.bad_rows.as_ref().map(bad_rows),
    };
    let mut columns: Vec<usize> = pipelines
        .iter()
        .flat_map(|pipeline| pipeline.ready.program.used_columns())
        .collect();
    columns.sort_unstable();
    columns.dedup();
    let request = ScanRequest {
        files: files.to_vec(),
        columns: &columns,
        context: scan_context,
    };
    let source = context.plan.tables[*id].scan(request);
    PipelineExecutor::read_together(executors, &*source)
}

impl PreparedPipeline<'_> {
    /// Whether both read the same files. A spilled lookup needs the very chunks of its prescan.
    pub fn can_share_scan(&self, other: &Self) -> bool {
        let (
            PreparedInput::Table { files, .. },
            PreparedInput::Table {
                files: other_files, ..
            },
        ) = (&self.input, &other.input)
        else {
            return false;
        };
        let mut lookups = self.ready.lookups.iter().chain(&other.ready.lookups);
        files.len() == other_files.len()
            && files
                .iter()
                .zip(other_files)
                .all(|(&ours, &theirs)| std::ptr::eq(ours, theirs))
            && !lookups.any(|lookup| lookup.has_spilled())
    }
    /// Runs the first `steps` steps into `sink`. Returns the number of the chunk after the last.
    pub fn run(
        &self,
        first_chunk: u64,
        purpose: Purpose,
        steps: usize,
        sink: &dyn Sink,
    ) -> Result<u64> {
        let executor = PipelineExecutor::new(&self.ready, first_chunk, purpose, steps, sink)?;
        let next_chunk = match &self.input {
            _ if executor.is_full() => first_chunk,
            PreparedInput::Stream(branches) => {
                branches.iter().try_fold(first_chunk, |first, branch| {
                    branch.run(first, purpose, usize::MAX, &executor)
                })?
            }
            PreparedInput::OneRow => executor.read(&Numbered::new(1, first_chunk, || OneRow))?,
            PreparedInput::Sorted(sorted) => executor.read(&sorted.source(first_chunk))?,
            PreparedInput::Groups(groups) => executor.read(&groups.source(first_chunk))?,
            PreparedInput::Windowed(windowed) => executor.read(&windowed.source(first_chunk))?,
            PreparedInput::Unnested(pipeline, spec) => {
                let unnester = Unnester {
                    spec,
                    next: &executor,
                };
                pipeline.run(first_chunk, purpose, usize::MAX, &unnester)?
            }
            PreparedInput::Table { .. } => scan_table(&[self], std::slice::from_ref(&executor))?,
        };
        let next_chunk = executor.finish(next_chunk)?;
        self.ready.program.check_kinds()?;
        Ok(next_chunk)
    }

    /// Makes sure that the input can be read more than once.
    pub fn keep_input(&self) -> Result<()> {
        match &self.input {
            PreparedInput::Table { id, .. } => {
                self.ready.context.plan.tables[*id].keep(&self.ready.context.settings.temp_dir)
            }
            PreparedInput::Stream(branches) => branches.iter().try_for_each(Self::keep_input),
            PreparedInput::Unnested(pipeline, _) => pipeline.keep_input(),
            _ => Ok(()),
        }
    }
}

/// The input of a query without `FROM`.
struct OneRow;

impl Block for OneRow {
    fn rows(&self) -> usize {
        1
    }

    fn column<'a>(&'a self, _: usize, _: &[u32], _: &'a Bump) -> Result<Vector<'a>> {
        Err(Error::data("a query without FROM has no columns"))
    }

    fn place(&self, _: usize) -> Option<String> {
        None
    }
}

impl Unit for OneRow {
    fn load(&mut self, _: usize) -> Result<()> {
        Ok(())
    }
}
