//! Divides a plan between the tasks and the driver.
//!
//! Tasks run the pipeline that reads the stream. The driver builds that pipeline's lookups
//! beforehand, and afterwards runs whatever needs all rows: unmatched build rows, merging, sorting,
//! limits and later stages.

use std::path::Path;

use mapjoin_formats::output::{Output, OutputFormat};
use mapjoin_formats::{
    Column, ColumnHints, Dialect, Format, IndexDescription, Nulls, Style, Table, TableSpec,
};
use mapjoin_plan::{
    Expr, Function, Import, Input, Item, Part, PhysicalExpr, Pipeline, Plan, Sink, Slot, Stage,
    StageId, Step, Write,
};
use mapjoin_storage::Location;
use mapjoin_types::{Error, Result, Type};

/// What tasks leave behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskOutput {
    /// The result itself.
    Parts,
    Partials {
        has_distinct: bool,
    },
    /// Rows for the driver to sort or to limit.
    Rows,
}

pub(crate) struct DistributedPlan {
    pub plan: Plan,
    /// The stage that reads the stream.
    pub stage: StageId,
    /// Its own copy of the stream's table, so that it can be given other files.
    pub table: usize,
    pub task_output: TaskOutput,
}

fn refusal(what: &str, way_round: &str) -> Error {
    Error::usage(format!("{what} is not supported on a cluster"))
        .fix(format!("{way_round}, or use --engine local"))
}

fn stream(column: usize) -> PhysicalExpr {
    Expr::Column(Slot(Part::Stream, column))
}

fn is_limit(step: &Step) -> bool {
    matches!(step, Step::Limit { .. })
}

/// The function and the value of an order key. Its bytes are not text, so the value is handed over.
fn as_order_key(key: &PhysicalExpr) -> Option<(&Function, &PhysicalExpr)> {
    match key.as_call()? {
        (function @ Function::OrderKey(..), [value]) => Some((function, value)),
        _ => None,
    }
}

/// Adds a stage, keeping the last one last.
fn insert(plan: &mut Plan, stage: Stage) -> StageId {
    plan.stages.insert(plan.stages.len() - 1, stage);
    plan.stages.len() - 2
}

/// A plan that ends with `stage`, for which the driver's own outputs do not exist.
pub(crate) fn ending_with(plan: &Plan, stage: Stage) -> Plan {
    let mut plan = Plan {
        notes: Vec::new(),
        ..plan.clone()
    };
    plan.tables
        .iter_mut()
        .for_each(|table| (table.notes, table.warnings) = Default::default());
    plan.stages.pop();
    plan.stages.push(stage);
    plan
}

impl DistributedPlan {
    pub fn new(mut plan: Plan) -> Result<Self> {
        let mut stage = plan.stages.len() - 1;
        let table = loop {
            match plan.stages[stage].pipelines[..] {
                [
                    Pipeline {
                        input: Input::Stage(earlier),
                        ..
                    },
                ] => stage = earlier,
                [
                    Pipeline {
                        input: Input::Table(table),
                        ..
                    },
                ] => break plan.tables[table].clone(),
                [_] => return Err(refusal("a query without a table", "name one")),
                _ => {
                    return Err(refusal(
                        "UNION as the stream",
                        "name its files as one table, with a folder or a glob",
                    ));
                }
            }
        };
        if table.size.is_none()
            || table.is_workbook
            || matches!(table.format, Format::Frame(_) | Format::Index(_))
        {
            return Err(refusal(
                "a pipe, a workbook, a data frame or an index as the stream",
                "save it as text or Parquet where the tasks can read it",
            ));
        }
        let Stage { pipelines, sink } = &mut plan.stages[stage];
        if pipelines[0].probes().any(|probe| probe.unmatched.is_some()) {
            return Err(refusal("--unmatched", "run a second job with --anti"));
        }
        let has_limit = pipelines[0].steps.iter().any(is_limit);
        if !pipelines[0]
            .steps
            .iter()
            .skip_while(|step| !is_limit(step))
            .all(is_limit)
            || (has_limit && matches!(sink, Sink::Aggregate { .. }))
        {
            return Err(refusal(
                "LIMIT in a subquery that streams",
                "move it to the outer query",
            ));
        }
        let task_output = match sink {
            Sink::Index(..) => {
                return Err(refusal("building an index", "read the table by its URL"));
            }
            Sink::Aggregate { aggregates, .. } => TaskOutput::Partials {
                has_distinct: aggregates.iter().any(|aggregate| aggregate.distinct),
            },
            Sink::Write(write) if !has_limit => {
                fix_part_types(write, &mut plan.notes)?;
                TaskOutput::Parts
            }
            _ => TaskOutput::Rows,
        };
        pipelines[0].input = Input::Table(plan.tables.len());
        plan.tables.push(Table {
            notes: Vec::new(),
            warnings: Vec::new(),
            ..table
        });
        Ok(Self {
            stage,
            table: plan.tables.len() - 1,
            plan,
            task_output,
        })
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.plan.stages[self.stage].pipelines[0]
    }

    /// A plan that writes a lookup to an index file. One that an index cannot hold as it is has its
    /// keys stored as columns.
    pub fn building(&self, lookup: StageId, path: &Path) -> Plan {
        let mut pipeline = self.plan.stages[lookup].pipelines[0].clone();
        if !self.is_mappable(lookup) {
            pipeline
                .outputs
                .splice(..0, std::mem::replace(&mut pipeline.keys, vec![Expr::NULL]));
        }
        let sink = Sink::Index(
            Location::Path(path.into()),
            IndexDescription::of_bare_cells(pipeline.outputs.len()),
        );
        ending_with(
            &self.plan,
            Stage {
                pipelines: vec![pipeline],
                sink,
            },
        )
    }

    fn is_mappable(&self, lookup: StageId) -> bool {
        self.plan.lookup(lookup).range.is_none()
            && !self.plan.lookup(lookup).null_safe.contains(&true)
    }

    /// The index file of the user's own that a lookup is, if it is one.
    pub fn own_index(&self, lookup: StageId) -> Option<&Path> {
        let (true, Input::Table(table)) = (
            self.plan.lookup(lookup).prebuilt,
            self.plan.stages[lookup].pipelines[0].input,
        ) else {
            return None;
        };
        if let Location::Path(path) = &self.plan.tables[table].files[0].location {
            Some(path)
        } else {
            None
        }
    }

    /// Has a lookup read from the file that [`Self::building`] wrote. Returns its table.
    pub fn use_built(&mut self, lookup: StageId, path: &Path) -> Result<usize> {
        let table = self.plan.tables.len();
        let is_mappable = self.is_mappable(lookup);
        let old = &self.plan.stages[lookup].pipelines[0];
        let keys = old.keys.len();
        let first = if is_mappable { 0 } else { old.keys.len() };
        let outputs = (first..first + old.outputs.len()).map(stream).collect();
        let pipeline = Pipeline {
            keys: (0..keys).map(stream).collect(),
            outputs,
            ..Pipeline::new(Input::Table(table))
        };
        self.plan.tables.push(open_index(path)?);
        let Stage { pipelines, sink } = &mut self.plan.stages[lookup];
        *pipelines = vec![pipeline];
        if let Sink::Lookup(lookup) = sink {
            lookup.prebuilt = is_mappable;
        }
        Ok(table)
    }

    /// The values that [`TaskOutput::Rows`] hands over: what each key orders by, then the outputs.
    fn handed_over(&self) -> Vec<PhysicalExpr> {
        let keys = self.pipeline().keys.iter();
        let ordered = keys.map(|key| as_order_key(key).map_or(key, |(_, value)| value));
        // A first cell that is never empty keeps a row from reading as a blank line.
        [Expr::text("r")]
            .iter()
            .chain(ordered)
            .chain(&self.pipeline().outputs)
            .cloned()
            .collect()
    }

    /// What every task runs, but for its files and its output's name.
    pub fn task_plan(&self) -> Plan {
        let mut stage = self.plan.stages[self.stage].clone();
        if self.task_output != TaskOutput::Rows {
            return ending_with(&self.plan, stage);
        }
        let mut cells = self.handed_over();
        let mut pipeline = stage.pipelines.remove(0);
        if let Some(first) = pipeline.steps.iter().position(is_limit)
            && let Step::Limit { skip, take } = pipeline.steps[first]
        {
            pipeline.steps.splice(
                first..,
                [Step::Limit {
                    skip: 0,
                    take: skip.saturating_add(take),
                }],
            );
        }
        let mut plan = ending_with(
            &self.plan,
            Stage {
                pipelines: Vec::new(),
                sink: Sink::Stream,
            },
        );
        // Only a task's first rows can be among the first of all.
        if let (Sink::Sort { limit: Some(take) }, false) =
            (&stage.sink, pipeline.steps.iter().any(is_limit))
        {
            let columns = (0..cells.len()).map(stream).collect();
            let outputs = std::mem::replace(&mut cells, columns);
            let sorted = insert(
                &mut plan,
                Stage {
                    pipelines: vec![Pipeline {
                        outputs,
                        ..pipeline
                    }],
                    sink: stage.sink.clone(),
                },
            );
            pipeline = Pipeline {
                steps: vec![Step::Limit {
                    skip: 0,
                    take: *take,
                }],
                ..Pipeline::new(Input::Stage(sorted))
            };
        }
        let style = Style::Delimited(handover_dialect());
        let column = Column {
            name: String::new(),
            column_type: Type::Text.into(),
        };
        let items = vec![
            Item::Value {
                column: column.clone(),
                own_name: false
            };
            cells.len()
        ];
        let output = Output {
            location: Location::Standard,
            format: OutputFormat::Text {
                style: style.clone(),
                header: false,
                compression: None,
                framing: Default::default(),
            },
        };
        let sink = Sink::Write(Write {
            output,
            columns: vec![column; cells.len()],
        });
        // The cast keeps a cell's value apart from how its file spelt it.
        let cells: Vec<PhysicalExpr> = cells
            .into_iter()
            .map(|cell| cell.cast(Type::Text))
            .collect();
        let pipelines = vec![Pipeline {
            keys: Vec::new(),
            outputs: vec![Function::Render(style, items).of(cells)],
            ..pipeline
        }];
        plan.stages.pop();
        plan.stages.push(Stage { pipelines, sink });
        plan
    }

    /// What the driver runs last. `splits` is how many tasks came before it.
    pub fn finishing(
        mut self,
        splits: usize,
        imports: Vec<Import>,
        rows: &[Location],
        temp_dir: &Path,
    ) -> Result<Plan> {
        self.plan.tables[self.table].files.clear();
        if let Sink::Aggregate { exchange, .. } = &mut self.plan.stages[self.stage].sink {
            exchange.split = splits as u64;
            exchange.imports = imports;
        }
        if self.task_output != TaskOutput::Rows || rows.is_empty() {
            return Ok(self.plan);
        }
        let cells = self.handed_over();
        let mut own = self.pipeline().clone();
        let mut spec = TableSpec {
            paths: rows.iter().map(ToString::to_string).collect(),
            ..TableSpec::default()
        };
        spec.options.delimiter = Some(handover_dialect().syntax.delimiter);
        spec.options.quote = Some(true);
        spec.options.header = Some(false);
        let handed = Table::open(
            &spec,
            &ColumnHints {
                numbered: cells.len(),
                ..ColumnHints::default()
            },
            &Default::default(),
            temp_dir,
        )?;
        let read = Pipeline {
            outputs: (0..cells.len()).map(stream).collect(),
            ..Pipeline::new(Input::Table(self.plan.tables.len()))
        };
        self.plan.tables.push(handed);

        let limits = own.steps.split_off(
            own.steps
                .iter()
                .position(is_limit)
                .unwrap_or(own.steps.len()),
        );
        let key = |(key, column): (&PhysicalExpr, usize)| {
            as_order_key(key).map_or(stream(column), |(function, _)| {
                function.clone().of([stream(column)])
            })
        };
        let keys: Vec<PhysicalExpr> = own.keys.iter().zip(1..).map(key).collect();
        let mut outputs: Vec<PhysicalExpr> = (1 + keys.len()..cells.len()).map(stream).collect();
        if let Sink::Write(write) = &self.plan.stages[self.stage].sink
            && let Some(style) = write.output.style()
        {
            outputs = vec![Function::Render(style.clone(), vec![Item::Rendered]).of(outputs)];
        }
        let is_last = self.stage + 1 == self.plan.stages.len();
        let all = insert(
            &mut self.plan,
            Stage {
                pipelines: vec![
                    read,
                    Pipeline {
                        keys: Vec::new(),
                        outputs: cells,
                        ..own
                    },
                ],
                sink: Sink::Stream,
            },
        );
        self.plan.stages[self.stage + usize::from(is_last)].pipelines = vec![Pipeline {
            steps: limits,
            keys,
            outputs,
            ..Pipeline::new(Input::Stage(all))
        }];
        Ok(self.plan)
    }
}

/// Keeps empty text apart from NULL.
fn handover_dialect() -> Dialect {
    let mut dialect = Dialect::new(",");
    dialect.syntax.delimiter = "\x01".into();
    dialect.nulls = Nulls::Marked;
    dialect
}

pub(crate) fn open_index(path: &Path) -> Result<Table> {
    let spec = TableSpec {
        paths: vec![path.to_string_lossy().into()],
        ..TableSpec::default()
    };
    Ok(Table {
        warnings: Vec::new(),
        ..Table::open(
            &spec,
            &ColumnHints::default(),
            &Default::default(),
            &std::env::temp_dir(),
        )?
    })
}

/// Each task sees only its own cells, and all parts must have the same types.
fn fix_part_types(write: &mut Write, notes: &mut Vec<String>) -> Result<()> {
    match write.output.format {
        OutputFormat::Text { .. } => return Ok(()),
        OutputFormat::Parquet => {}
        _ => {
            return Err(refusal(
                "writing a workbook row by row",
                "write CSV or Parquet",
            ));
        }
    }
    let mut as_text = Vec::new();
    for Column { name, column_type } in write
        .columns
        .iter_mut()
        .filter(|column| column.column_type.stored.is_none())
    {
        match column_type.ty {
            Type::Number => {
                return Err(refusal(
                    &format!("writing {name} to Parquet with no fixed scale"),
                    "CAST it AS DECIMAL(18, 2), BIGINT or DOUBLE",
                ));
            }
            Type::Dynamic => {
                return Err(refusal(
                    &format!("writing {name} to Parquet with no fixed type"),
                    "CAST it AS DECIMAL(18, 2), BIGINT, DATE, TIMESTAMP or STRING",
                ));
            }
            Type::Cell | Type::List | Type::Struct | Type::Map if column_type.arrow().is_none() => {
                column_type.default_to_strings();
                as_text.push(name.clone());
            }
            _ => {}
        }
    }
    notes.extend((!as_text.is_empty()).then(|| {
        format!(
            "on a cluster, text stays text in Parquet; ::types= gives types to {}",
            mapjoin_types::list_of(as_text)
        )
    }));
    Ok(())
}
