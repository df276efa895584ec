//! Finds the stages that one pass over a table can serve together.

use std::collections::HashMap;

use super::{Input, Plan, Sink, StageId, Step};

/// Each of these sinks may take a good part of a worker's memory.
const MOST_LARGE_SINKS: usize = 4;
/// A stage tries to join only so many of its table's latest passes.
const MOST_TRIES: usize = 8;

impl Plan {
    /// Groups of two or more stages that read one table. None waits for another of its group, also
    /// not by way of other groups.
    pub fn shared_scans(&self) -> Vec<Vec<StageId>> {
        let mut passes = Passes {
            needs: (0..self.stages.len())
                .map(|stage| self.stages_needed_by(stage))
                .collect(),
            members: (0..self.stages.len()).map(|stage| vec![stage]).collect(),
            leaders: (0..self.stages.len()).collect(),
        };
        let is_run = passes.reached_from(self.stages.len() - 1);
        let mut leaders_by_table: HashMap<usize, Vec<StageId>> = HashMap::new();
        for stage in (0..self.stages.len() - 1).filter(|&stage| is_run[stage]) {
            let Some(table) = self.table_read_whole(stage) else {
                continue;
            };
            let leaders = leaders_by_table.entry(table).or_default();
            let may_join = |&leader: &StageId| {
                let together = passes.members[leader].iter().chain([&stage]);
                together
                    .filter(|&&member| self.has_large_sink(member))
                    .count()
                    <= MOST_LARGE_SINKS
                    && !passes.reached_from(stage)[leader]
                    && !passes.reached_from(leader)[stage]
            };
            let latest = &leaders[leaders.len().saturating_sub(MOST_TRIES)..];
            match latest.iter().copied().find(may_join) {
                Some(leader) => passes.join(stage, leader),
                None => leaders.push(stage),
            }
        }
        passes.members.retain(|members| members.len() > 1);
        passes.members
    }

    fn stages_needed_by(&self, stage: StageId) -> Vec<StageId> {
        let mut needed = Vec::new();
        for pipeline in &self.stages[stage].pipelines {
            if let Input::Stage(input) = pipeline.input {
                needed.push(input);
            }
            needed.extend(pipeline.probes().map(|probe| probe.lookup));
            needed.extend(pipeline.filtering_lookups());
        }
        needed
    }

    /// The table of a stage that takes all its rows before it gives any.
    fn table_read_whole(&self, stage: StageId) -> Option<usize> {
        let [pipeline] = &self.stages[stage].pipelines[..] else {
            return None;
        };
        let keeps_rows = match &self.stages[stage].sink {
            Sink::Lookup(lookup) => !lookup.prebuilt,
            Sink::Aggregate { .. } | Sink::Sort { .. } | Sink::Window(_) | Sink::Shared => true,
            Sink::Stream | Sink::Unnest(_) | Sink::Write(_) | Sink::Index(..) => false,
        };
        let has_limit = pipeline
            .steps
            .iter()
            .any(|step| matches!(step, Step::Limit { .. }));
        match pipeline.input {
            Input::Table(table) if keeps_rows && !has_limit => Some(table),
            _ => None,
        }
    }

    fn has_large_sink(&self, stage: StageId) -> bool {
        match &self.stages[stage].sink {
            Sink::Lookup(_) => false,
            Sink::Aggregate { sets, .. } => !sets[0].is_empty(),
            _ => true,
        }
    }
}

/// Stages in passes. The first stage of a pass, its leader, stands for it.
struct Passes {
    /// By stage, those that must have run before it.
    needs: Vec<Vec<StageId>>,
    /// By leader.
    members: Vec<Vec<StageId>>,
    /// By stage.
    leaders: Vec<StageId>,
}

impl Passes {
    fn join(&mut self, stage: StageId, leader: StageId) {
        self.members[stage].clear();
        self.members[leader].push(stage);
        self.leaders[stage] = leader;
    }

    /// By leader, whether the given pass waits for it.
    fn reached_from(&self, leader: StageId) -> Vec<bool> {
        let mut is_reached = vec![false; self.needs.len()];
        let mut unseen = vec![leader];
        while let Some(leader) = unseen.pop() {
            for &needed in self.members[leader]
                .iter()
                .flat_map(|&stage| &self.needs[stage])
            {
                let needed = self.leaders[needed];
                if !std::mem::replace(&mut is_reached[needed], true) {
                    unseen.push(needed);
                }
            }
        }
        is_reached
    }
}
