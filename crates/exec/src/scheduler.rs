//! Runs each stage when another needs it, starting from the last.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mapjoin_formats::{Format, Messages};
use mapjoin_plan::{Exchange, Expr, Input, Part, Pipeline, Probe, Sink, Slot, StageId};
use mapjoin_types::{Error, Result};
use rayon::prelude::*;

use crate::context::ExecContext;
use crate::diagnostics::locate::{KeySearch, duplicate_error};
use crate::diagnostics::profile::PipelineProfile;
use crate::input::{PreparedInput, PreparedPipeline, run_into, run_together};
use crate::keys::KeyShape;
use crate::lookup::{DuplicateKey, Lookup};
use crate::operators::aggregate::Partials;

use crate::operators::Purpose;
use crate::operators::index::IndexBuilder;
use crate::operators::prescan::KeyCollector;
use crate::operators::sort::Sorted;
use crate::operators::write::RowWriter;
use crate::stage_sink::{StageResult, StageSink};

/// With less than this for each worker, stages run one at a time.
const LEAST_WORK_FOR_SHARED_SCANS: usize = 32 << 20;
use crate::pipeline::ReadyPipeline;
use crate::program::Program;
use crate::pruning::files_for;

/// Holds the results of stages that several others need.
pub(crate) struct Scheduler<'r> {
    context: &'r ExecContext<'r>,
    /// The rows of the shared stages that have run.
    shared_rows: Mutex<HashMap<StageId, Arc<Sorted<'r>>>>,
    /// The lookups that runtime filters probe, once they are built.
    filtering_lookups: Mutex<HashMap<StageId, Option<Arc<Lookup<'r>>>>>,
    /// The stages that are run together, in one pass over their table.
    shared_scans: Vec<Vec<StageId>>,
    /// The results of those that have run before they were asked for.
    early_results: Mutex<HashMap<StageId, StageResult<'r>>>,
}

impl<'r> Scheduler<'r> {
    pub fn new(context: &'r ExecContext<'r>) -> Self {
        let pipelines = context
            .plan
            .stages
            .iter()
            .flat_map(|stage| &stage.pipelines);
        let filtering = pipelines.flat_map(Pipeline::filtering_lookups);
        Self {
            context,
            shared_scans: match context.budget.work {
                ..LEAST_WORK_FOR_SHARED_SCANS => Vec::new(),
                _ => context.plan.shared_scans(),
            },
            early_results: Mutex::default(),
            shared_rows: Mutex::default(),
            filtering_lookups: Mutex::new(filtering.map(|stage| (stage, None)).collect()),
        }
    }

    pub fn run(&self) -> Result<()> {
        self.keep_tables_read_twice()?;
        let rows = self
            .run_last_stage()
            .map_err(|error| self.with_culprit_place(error))?;
        self.context.report.lock().unwrap().rows_written = rows;
        Ok(())
    }

    fn keep_tables_read_twice(&self) -> Result<()> {
        let plan = self.context.plan;
        let inputs = || {
            plan.stages
                .iter()
                .flat_map(|stage| &stage.pipelines)
                .map(|pipeline| pipeline.input)
        };
        for (id, table) in plan.tables.iter().enumerate() {
            if inputs().filter(|&input| input == Input::Table(id)).count() > 1 {
                table.keep(&self.context.settings.temp_dir)?;
            }
        }
        Ok(())
    }

    /// Returns the number of rows written.
    fn run_last_stage(&self) -> Result<u64> {
        let context = self.context;
        let last = context.plan.stages.len() - 1;
        let pipelines = self.prepare(last)?;
        match &context.plan.stages[last].sink {
            Sink::Write(spec) => {
                let reads_parquet = |pipeline: &PreparedPipeline| match pipeline.input {
                    PreparedInput::Table { id, .. } => {
                        matches!(context.plan.tables[id].format, Format::Parquet(_))
                    }
                    _ => false,
                };
                let writer =
                    RowWriter::of_result(context, spec, pipelines.iter().any(reads_parquet))?;
                run_into(&pipelines, Purpose::Stream, &writer)?;
                writer.finish()
            }
            Sink::Index(location, description) => {
                let first = pipelines[0].ready.plan;
                let builder = IndexBuilder::new(context, location, description, first)?;
                run_into(&pipelines, Purpose::Stream, &builder)?;
                builder.finish(location, description)
            }
            Sink::Aggregate {
                sets,
                aggregates,
                exchange:
                    exchange @ Exchange {
                        export: Some(location),
                        ..
                    },
            } => {
                let mut partials = Partials::new(context, sets, aggregates, exchange)?;
                run_into(&pipelines, Purpose::Stream, &partials)?;
                if exchange.aggregates_distinct_values {
                    partials.aggregate_distinct_values()?;
                }
                partials.export(&context.destinations[location])?;
                Ok(0)
            }
            other => unreachable!("a plan does not end with {other:?}"),
        }
    }

    /// Does all that a stage's pipelines wait for.
    fn prepare(&self, stage: StageId) -> Result<Vec<PreparedPipeline<'r>>> {
        let pipelines = self.context.plan.stages[stage].pipelines.iter().enumerate();
        let profile = &self.context.profile;
        pipelines
            .map(|(branch, pipeline)| {
                self.prepare_pipeline(pipeline, profile.of_pipeline(stage, branch))
            })
            .collect()
    }

    fn prepare_pipeline(
        &self,
        pipeline: &'r Pipeline,
        profile: Option<&'r PipelineProfile>,
    ) -> Result<PreparedPipeline<'r>> {
        let context = self.context;
        let mut program = Program::compile(context.plan, pipeline)?;
        program.room_for_results = context.budget.work.into();
        program.share_kinds(&mut context.range_kinds.lock().unwrap());
        let input = match pipeline.input {
            Input::OneRow => PreparedInput::OneRow,
            Input::Table(id) => PreparedInput::Table {
                id,
                files: files_for(&context.plan.tables[id], pipeline, &program),
            },
            Input::Stage(stage) => self.stage_as_input(stage)?,
        };
        let mut lookups = self.build_lookups(pipeline)?;
        for stage in pipeline.filtering_lookups() {
            lookups.extend(self.build_wave(&[context.plan.probe_of(stage)])?);
        }
        let ready = ReadyPipeline {
            context,
            plan: pipeline,
            program,
            lookups,
            profile,
        };
        let prepared = PreparedPipeline {
            ready,
            input,
            notes: None,
        };
        self.fetch_spilled_matches(&prepared)?;
        Ok(prepared)
    }

    fn stage_as_input(&self, stage: StageId) -> Result<PreparedInput<'r>> {
        if let Some(rows) = self.shared_rows.lock().unwrap().get(&stage) {
            return Ok(PreparedInput::Sorted(rows.clone()));
        }
        let sink = &self.context.plan.stages[stage].sink;
        let result = match sink {
            Sink::Stream => return self.prepare(stage).map(PreparedInput::Stream),
            Sink::Unnest(spec) => {
                return Ok(PreparedInput::Unnested(
                    self.prepare(stage)?.remove(0).into(),
                    spec,
                ));
            }
            _ => self.result_of(stage, None)?,
        };
        let StageResult::Rows(rows) = result else {
            unreachable!("a lookup is not read as a stream");
        };
        if let (Sink::Shared, PreparedInput::Sorted(sorted)) = (sink, &rows) {
            self.shared_rows
                .lock()
                .unwrap()
                .insert(stage, sorted.clone());
        }
        Ok(rows)
    }

    fn shared_scan_of(&self, stage: StageId) -> Option<&Vec<StageId>> {
        self.shared_scans
            .iter()
            .find(|stages| stages.contains(&stage))
    }

    /// Runs a stage that keeps its rows, with those that share its scan. `notes` is where its table
    /// leaves its notes, if not in the run's own list.
    fn result_of(&self, stage: StageId, notes: Option<&Arc<Messages>>) -> Result<StageResult<'r>> {
        let take_early_result = || self.early_results.lock().unwrap().remove(&stage);
        if let Some(result) = take_early_result() {
            return Ok(result);
        }
        if let Some(stages) = self.shared_scan_of(stage) {
            self.run_shared_scan(stages)?;
            return Ok(take_early_result().expect("it has just run"));
        }
        let mut pipelines = self.prepare(stage)?;
        if matches!(self.context.plan.stages[stage].sink, Sink::Sort { .. })
            && self.is_sorted(&pipelines)
        {
            return Ok(StageResult::Rows(PreparedInput::Stream(pipelines)));
        }
        for pipeline in &mut pipelines {
            pipeline.notes = notes.cloned();
        }
        let sink = StageSink::open(self.context, stage)?;
        run_into(&pipelines, sink.purpose(), sink.as_sink())?;
        // The pipelines go first, to free the memory of their own lookups.
        drop(pipelines);
        sink.finish()
    }

    fn run_shared_scan(&self, stages: &[StageId]) -> Result<()> {
        let mut unrun = Vec::new();
        for &stage in stages {
            unrun.push((stage, self.prepare(stage)?.remove(0)));
        }
        while !unrun.is_empty() {
            let mut pass = vec![unrun.remove(0)];
            let companions: Vec<_> = unrun
                .extract_if(.., |(_, other)| pass[0].1.can_share_scan(other))
                .collect();
            pass.extend(companions);
            let (stages, pipelines): (Vec<StageId>, Vec<_>) = pass.into_iter().unzip();
            let sinks = stages
                .iter()
                .map(|&stage| StageSink::open(self.context, stage));
            let sinks = sinks.collect::<Result<Vec<_>>>()?;
            let members = pipelines
                .iter()
                .zip(&sinks)
                .map(|(pipeline, sink)| (pipeline, sink.purpose(), sink.as_sink()));
            run_together(&members.collect::<Vec<_>>())?;
            drop(pipelines);
            let results: Vec<_> = sinks
                .into_iter()
                .map(StageSink::finish)
                .collect::<Result<_>>()?;
            self.early_results
                .lock()
                .unwrap()
                .extend(stages.into_iter().zip(results));
        }
        Ok(())
    }

    /// Whether the rows already come in the order of their keys.
    fn is_sorted(&self, pipelines: &[PreparedPipeline]) -> bool {
        let [
            PreparedPipeline {
                ready,
                input: PreparedInput::Groups(groups),
                ..
            },
        ] = pipelines
        else {
            return false;
        };
        groups.are_in_order() && self.context.plan.is_keyed_by_first_row(ready.plan)
    }

    /// The lookups of a pipeline's probes. Neighbours that are independent are built side by side,
    /// since a small table cannot keep all threads busy. Errors and notes keep the probes' order.
    fn build_lookups(&self, pipeline: &'r Pipeline) -> Result<Vec<Arc<Lookup<'r>>>> {
        let probes: Vec<&Probe> = pipeline.probes().collect();
        let mut lookups = Vec::new();
        while lookups.len() < probes.len() {
            let unbuilt = &probes[lookups.len()..];
            lookups.extend(self.build_wave(&unbuilt[..self.independent_count(unbuilt).max(1)])?);
        }
        Ok(lookups)
    }

    fn build_wave(&self, wave: &[&'r Probe]) -> Result<Vec<Arc<Lookup<'r>>>> {
        let build = |probe: &&'r Probe| {
            let notes = (wave.len() > 1).then(Arc::<Messages>::default);
            (self.lookup_of(probe, notes.as_ref()), notes)
        };
        let outcomes: Vec<_> = wave.par_iter().with_max_len(1).map(build).collect();
        let accept = |(probe, (lookup, notes)): (&&Probe, (Result<_>, Option<Arc<Messages>>))| {
            for note in notes.iter().flat_map(|notes| notes.take()) {
                self.context.notes.add(note);
            }
            self.accept_lookup(probe, lookup?)
        };
        wave.iter().zip(outcomes).map(accept).collect()
    }

    /// How many of the first `probes` have lookups that wait for nothing, and that surely fit in
    /// memory together, so that timing does not decide which one spills.
    fn independent_count(&self, probes: &[&Probe]) -> usize {
        /// A table in memory may be this many times as large as its text.
        const GROWTH: u64 = 4;
        let context = self.context;
        // Bad rows are set aside in the order in which their tables are read.
        if context.threads == 1 || context.bad_rows.is_some() {
            return 0;
        }
        let mut room = context.budget.unreserved() as u64 / GROWTH;
        let mut tables = Vec::new();
        for probe in probes {
            let Some(table) = self
                .sole_table(probe.lookup)
                .filter(|table| !tables.contains(table))
            else {
                break;
            };
            let Some(rest) = room.checked_sub(context.plan.tables[table].estimated_bytes()) else {
                break;
            };
            room = rest;
            tables.push(table);
        }
        tables.len()
    }

    /// The table that a stage reads, if it needs nothing else that is yet to be computed.
    fn sole_table(&self, stage: StageId) -> Option<usize> {
        let [pipeline] = &self.context.plan.stages[stage].pipelines[..] else {
            return None;
        };
        let Input::Table(table) = pipeline.input else {
            return None;
        };
        let built = self.filtering_lookups.lock().unwrap();
        let has_its_filters = pipeline
            .filtering_lookups()
            .into_iter()
            .all(|stage| built[&stage].is_some());
        let is_alone = pipeline.probes().next().is_none() && self.shared_scan_of(stage).is_none();
        (has_its_filters && is_alone).then_some(table)
    }

    fn lookup_of(
        &self,
        probe: &'r Probe,
        notes: Option<&Arc<Messages>>,
    ) -> Result<Arc<Lookup<'r>>> {
        if let Some(Some(built)) = self.filtering_lookups.lock().unwrap().get(&probe.lookup) {
            return Ok(built.clone());
        }
        if let Some(index) = Lookup::mapped(self.context, probe)? {
            return Ok(index.into());
        }
        match self.result_of(probe.lookup, notes)? {
            StageResult::Lookup(lookup) => Ok(lookup.into()),
            StageResult::Rows(_) => unreachable!("only a lookup is probed"),
        }
    }

    /// Checks a lookup that has been built, and offers it to the runtime filters.
    fn accept_lookup(&self, probe: &Probe, lookup: Arc<Lookup<'r>>) -> Result<Arc<Lookup<'r>>> {
        if let Some(duplicate) = lookup.forbidden_duplicate()? {
            return Err(self.duplicate_error(probe, &lookup, &duplicate));
        }

        if let Some(kept) = self
            .filtering_lookups
            .lock()
            .unwrap()
            .get_mut(&probe.lookup)
        {
            *kept = Some(lookup.clone());
        }
        Ok(lookup)
    }

    fn fetch_spilled_matches(&self, pipeline: &PreparedPipeline<'r>) -> Result<()> {
        for step in 0..pipeline.ready.plan.steps.len() {
            let Some(collector) = KeyCollector::new(&pipeline.ready, step) else {
                continue;
            };
            pipeline.keep_input()?;
            pipeline.run(0, Purpose::Prescan, step, &collector)?;
            if let Some((probe, lookup, duplicate)) = collector.fetch_matches()? {
                return Err(self.duplicate_error(probe, lookup, &duplicate));
            }
        }
        Ok(())
    }

    fn duplicate_error(&self, probe: &Probe, lookup: &Lookup, duplicate: &DuplicateKey) -> Error {
        let places = || match self.prepare(probe.lookup) {
            Ok(pipelines) => self.places_of_key(&pipelines, lookup.shape, &duplicate.0, 2),
            Err(_) => Vec::new(),
        };
        duplicate_error(lookup, duplicate, places)
    }

    /// The first places where the pipelines' key is `key`. There are none if their input cannot be
    /// read again.
    fn places_of_key(
        &self,
        pipelines: &[PreparedPipeline],
        shape: KeyShape,
        key: &[u8],
        most: usize,
    ) -> Vec<String> {
        let search = KeySearch::new(&self.context.cancellation, shape, key, most);
        let _ = run_into(pipelines, Purpose::Prescan, &search);
        search.into_places()
    }

    /// Finds the line that an error's value came from, by reading its table again.
    fn with_culprit_place(&self, mut error: Error) -> Error {
        let Some(culprit) = error.take_culprit() else {
            return error;
        };
        let pipeline = Pipeline {
            keys: vec![Expr::Column(Slot(Part::Stream, culprit.column))],
            ..Pipeline::new(Input::Table(culprit.table))
        };
        let scheduler = Scheduler::new(self.context);
        let shape = KeyShape {
            parts: 1,
            null_safe: &[],
        };
        let prepared = scheduler.prepare_pipeline(&pipeline, None).ok();
        let place = prepared.and_then(|prepared| {
            self.places_of_key(&[prepared], shape, &culprit.value, 1)
                .pop()
        });
        let table = &self.context.plan.tables[culprit.table];
        let column = &table.columns[culprit.column].name;
        error.at(format!(
            "{}, column {column}",
            place.as_ref().unwrap_or(&table.name)
        ))
    }
}
