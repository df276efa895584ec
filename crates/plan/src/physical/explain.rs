//! The plan in words, for `--explain` and `--analyze`.

use mapjoin_types::{count_of, list_of, size_of_bytes};

use super::{
    GroupColumns, Input, Measurement, Measurements, Part, PhysicalExpr, Pipeline, Plan, Probe,
    RangeKind, Sink, Slot, Step,
};
use crate::function_names::aggregate_name;
use crate::{Aggregate, WindowFunction};

/// A column is shown by its definition if that is no larger, and no more stages back.
const LARGEST_DEFINITION: usize = 8;
const MOST_STAGES_BACK: usize = 4;

pub(crate) fn describe_aggregate(aggregate: &Aggregate) -> String {
    let name = aggregate_name(&aggregate.function);
    if aggregate.distinct {
        format!("{name} distinct")
    } else {
        name.into()
    }
}

/// An estimate has two digits that mean anything.
fn rounded(rows: f64) -> u64 {
    let unit = 10f64.powf((rows.log10().floor() - 1.0).max(0.0));
    ((rows / unit).round() * unit).max(1.0) as u64
}

fn figures(estimated_rows: Option<f64>, measured: Option<&Measurement>) -> String {
    let mut figures = Vec::new();
    figures.extend(estimated_rows.map(|rows| format!("about {}", count_of(rounded(rows), "row"))));
    if let Some(Measurement { rows, time }) = measured {
        figures.push(format!(
            "counted {} in {:.1} ms",
            count_of(*rows, "row"),
            time.as_secs_f64() * 1e3
        ));
    }
    if figures.is_empty() {
        String::new()
    } else {
        format!("  [{}]", figures.join("; "))
    }
}

impl Plan {
    /// A line for each operator, with its estimated rows and whatever was measured of it.
    pub fn explain(&self, measurements: Option<&Measurements>) -> String {
        let mut text = String::new();
        let shared_scans = self.shared_scans();
        for (id, stage) in self.stages.iter().enumerate() {
            text += &format!("stage {}", id + 1);
            if let Some(stages) = shared_scans.iter().find(|stages| stages[1..].contains(&id)) {
                text += &format!(", in one pass with stage {}", stages[0] + 1);
            }
            text += "\n";
            for (branch, pipeline) in stage.pipelines.iter().enumerate() {
                let mut lines = vec![self.describe_input(pipeline.input)];
                lines.extend(
                    pipeline
                        .steps
                        .iter()
                        .map(|step| self.describe_step(pipeline.input, step)),
                );
                lines.push(self.describe_sink(pipeline, &stage.sink));
                for (position, line) in lines.iter().enumerate() {
                    let estimated_rows = pipeline.estimated_rows.get(position).copied();
                    let measured = measurements.map(|all| &all[id][branch][position]);
                    text += &format!("  {line}{}\n", figures(estimated_rows, measured));
                }
            }
        }
        text
    }

    fn describe_input(&self, input: Input) -> String {
        match input {
            Input::Table(table) => {
                let table = &self.tables[table];
                let size = table
                    .size
                    .map_or(String::new(), |size| format!(", {}", size_of_bytes(size)));
                format!("read {} ({}{size})", table.name, table.describe())
            }
            Input::Stage(stage) => format!("read stage {}", stage + 1),
            Input::OneRow => "start with one row".into(),
        }
    }

    fn describe_step(&self, input: Input, step: &Step) -> String {
        match step {
            Step::Filter(condition) => format!("keep rows where {}", self.show(input, condition)),
            Step::Limit { skip, take } => format!("pass over {skip} rows and take {take}"),
            Step::Probe(probe) => self.describe_probe(input, probe),
        }
    }

    fn describe_probe(&self, input: Input, probe: &Probe) -> String {
        let lookup = self.lookup(probe.lookup);
        let keys = self.list(input, &probe.keys);
        let mut text = format!(
            "{} join {} (stage {}) on {keys}",
            probe.kind.name(),
            lookup.name,
            probe.lookup + 1
        );
        if let Some(point) = &probe.point {
            let how = if lookup.range == Some(RangeKind::Between) {
                "whose range holds"
            } else {
                "as of"
            };
            text += &format!(", {how} {}", self.show(input, point));
        }
        if let Some(condition) = &probe.condition {
            text += &format!(", if {}", self.show(input, condition));
        }
        if let Some((write, _)) = &probe.unmatched {
            text += &format!(", unmatched rows to {}", write.output.describe());
        }
        text
    }

    fn describe_sink(&self, pipeline: &Pipeline, sink: &Sink) -> String {
        let keys = self.list(pipeline.input, &pipeline.keys);
        let outputs = self.list(pipeline.input, &pipeline.outputs);
        match sink {
            Sink::Stream => format!("pass on {outputs}"),
            Sink::Shared => format!("store {outputs}"),
            Sink::Lookup(lookup) if lookup.prebuilt => format!("map it as a lookup on {keys}"),
            Sink::Lookup(_) => format!("hold in memory as a lookup on {keys}, with {outputs}"),
            Sink::Aggregate { aggregates, .. } => {
                let names = list_of(aggregates.iter().map(describe_aggregate));
                format!("group by {keys}; aggregate [{names}] of {outputs}")
            }
            Sink::Sort { limit: None } => format!("sort by {keys}"),
            Sink::Sort { limit: Some(limit) } => format!("sort by {keys}, keeping {limit} rows"),
            Sink::Window(windowing) => {
                let (partition, rest) = pipeline.keys.split_at(windowing.partition_keys);
                let (order, arguments) = rest.split_at(windowing.order_keys);
                let [partition, order, arguments] =
                    [partition, order, arguments].map(|exprs| self.list(pipeline.input, exprs));
                let names = list_of(windowing.functions.iter().map(WindowFunction::describe));
                format!(
                    "partition by {partition}; sort by {order}; window [{names}] of {arguments}"
                )
            }
            Sink::Unnest(_) => format!("pass on {outputs} with each element of {keys}"),
            Sink::Write(write) => {
                let names = list_of(write.columns.iter().map(|column| &column.name));
                format!("write {names} to {}", write.output.describe())
            }
            Sink::Index(location, _) => format!("write an index on {keys} to {location}"),
        }
    }

    fn list(&self, input: Input, exprs: &[PhysicalExpr]) -> String {
        if exprs.is_empty() {
            return "nothing".into();
        }
        list_of(exprs.iter().map(|expr| self.show(input, expr)))
    }

    /// An expression in terms of the columns of the tables that it comes from.
    pub(super) fn show(&self, input: Input, expr: &PhysicalExpr) -> String {
        self.show_back(input, expr, MOST_STAGES_BACK)
    }

    fn show_back(&self, input: Input, expr: &PhysicalExpr, stages_back: usize) -> String {
        expr.describe(
            &|slot| self.show_column(input, slot, stages_back),
            &|stage| self.lookup(stage).name.clone(),
        )
    }

    fn show_column(&self, input: Input, Slot(part, column): Slot, stages_back: usize) -> String {
        let stage = match (part, input) {
            (Part::Lookup(stage), _) | (_, Input::Stage(stage)) => stage,
            (_, Input::Table(table)) => {
                let own = self.tables[table].columns.get(column);
                return own.map_or("the file's name".into(), |column| column.name.clone());
            }
            (_, Input::OneRow) => return String::new(),
        };
        let pipeline = &self.stages[stage].pipelines[0];
        let groups = GroupColumns {
            keys: pipeline.keys.len(),
        };
        let definition = match &self.stages[stage].sink {
            _ if let Some(definition) = self.stages[stage].definition(column) => definition,
            Sink::Aggregate { .. } if column == groups.set_number() => {
                return "grouping set".into();
            }
            Sink::Aggregate { .. } if column == groups.first_row() => {
                return "first appearance".into();
            }
            Sink::Aggregate { .. } => {
                return format!("aggregate {}", column - groups.first_aggregate() + 1);
            }
            Sink::Window(windowing) => return windowing.functions[column].describe(),
            _ if column == 0 => return "position".into(),
            _ => return format!("element {column}"),
        };
        match definition.size() {
            1 => self.show_back(pipeline.input, definition, stages_back),
            ..=LARGEST_DEFINITION if stages_back > 0 => {
                self.show_back(pipeline.input, definition, stages_back - 1)
            }
            _ => format!("column {} of stage {}", column + 1, stage + 1),
        }
    }
}
