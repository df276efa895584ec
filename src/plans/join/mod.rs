//! `mapjoin join`: the stream, joined to each lookup in the order given.

mod fill;
mod hints;
mod row;

use fill::Fillers;
use mapjoin_formats::output::OutputSpec;
use mapjoin_formats::{ColumnHints, Format, TableSpec};
use mapjoin_plan::{
    Expr, Function, JoinColumn, JoinFunction, JoinKey, JoinOrigin, LogicalPlan, Node, RangeKind,
    RangeMatch, RowOutput, Target, TypedExpr, normalized_keys, range_key, range_type,
};
use mapjoin_sql::{Condition, Context, Planner};
use mapjoin_types::{Error, Result};
use row::{JoinedRow, Place, Side};

use crate::work::{Join, Lookup};

/// A column of `--sort`, and whether it is descending.
fn without_direction(name: &str) -> (&str, bool) {
    match name.strip_suffix(":desc") {
        Some(name) => (name, true),
        None => (name.strip_suffix(":asc").unwrap_or(name), false),
    }
}

impl Lookup {
    fn check(&self, table: &TableSpec) -> Result<()> {
        let kind = self.kind.planned();
        let error = if self.asof.is_some() && self.between.is_some() {
            Error::usage("a lookup takes --asof or --between, not both")
        } else if self.keys.is_empty() && self.range().is_none() {
            Error::usage("this lookup has no key").fix("add --on KEY after it")
        } else if !kind.has_lookup_columns() && (self.take.is_some() || self.fill.is_some()) {
            Error::usage("this kind of join adds no columns")
                .fix("drop --take and --fill, or use --inner or --left")
        } else {
            return Ok(());
        };
        Err(error.at(format!("--{} {}", kind.name(), table.name())))
    }
}

impl Join {
    pub(crate) fn plan(&self, context: &Context) -> Result<LogicalPlan> {
        let mut tables = vec![self.stream.spec()?];
        for lookup in &self.lookups {
            let table = lookup.table.spec()?;
            lookup.check(&table)?;
            tables.push(table);
        }
        let stems = hints::stems(&tables);
        let condition = self.filter.as_deref().map(Condition::new).transpose()?;
        let paths = condition.as_ref().map(Condition::names).transpose()?;
        let filtered: Vec<String> = paths.iter().flatten().map(|path| path.join(".")).collect();
        let names = self.names_used(&filtered);
        let names = names.into_iter().map(|(name, _)| name).collect();
        let keeps_unmatched = self.lookups.iter().any(|lookup| lookup.unmatched.is_some());
        let hints = ColumnHints {
            every_column: self.select.is_none() || keeps_unmatched,
            // JSON that goes out as JSON is copied with all its keys, whichever those are.
            copies_json: context.output.is_json(true) && !keeps_unmatched,
            ..self.column_hints(0, &stems, &filtered)
        };
        let mut builder = JoinBuilder::new(context, &tables[0], &hints, &stems[0], names)?;
        for (table, lookup) in (1..).zip(&self.lookups) {
            builder.join(
                lookup,
                &tables[table],
                self.column_hints(table, &stems, &filtered),
                &stems[table],
            )?;
        }
        if let Some(condition) = &condition {
            builder.filter(condition)?;
        }

        let JoinBuilder {
            planner,
            node,
            row,
            has_header,
            ..
        } = builder;
        let output_column = |name: &str| row.output_column(name, &planner.plan.tables);
        let sort_key = |name: &String| -> Result<Expr> {
            let (name, descending) = without_direction(name);
            Ok(output_column(name)?.value.order_key(|order| {
                order.descending = descending;
                order.nulls_first = Some(false);
            }))
        };
        let sort_keys = self.sort.iter().map(sort_key).collect::<Result<_>>()?;
        let columns = match &self.select {
            Some(names) => names
                .iter()
                .map(|name| output_column(name))
                .collect::<Result<_>>()?,
            None => row.all_output_columns(),
        };
        if columns.is_empty() {
            return Err(
                Error::data("it is empty, so there is nothing to write").at(tables[0].name())
            );
        }
        let output = RowOutput {
            has_header,
            ..planner.output(columns)
        };
        Ok(planner.finish(node.sort(sort_keys), Target::Rows(output)))
    }
}

/// The stream with the lookups that have been joined to it so far.
struct JoinBuilder<'c> {
    planner: Planner<'c>,
    node: Node,
    row: JoinedRow,
    /// Whether the stream has one.
    has_header: bool,
    /// The name of the file that a row of the stream comes from.
    file_name: TypedExpr,
    /// All that the options call columns of the joined row.
    names: Vec<&'c str>,
}

/// The two columns of a key.
struct KeyColumns {
    stream: Place,
    lookup: usize,
}

impl<'c> JoinBuilder<'c> {
    fn new(
        context: &'c Context,
        stream: &TableSpec,
        hints: &ColumnHints,
        stem: &str,
        names: Vec<&'c str>,
    ) -> Result<Self> {
        let mut planner = Planner::new(context);
        let table = planner.open(stream, hints)?;
        let scan = planner.plan.scan(table);
        let mut row = JoinedRow::default();
        let width = scan.columns.len();
        let side = Side::new(stem, table, scan.columns, &names, &planner.plan.tables);
        row.add(side, 0..width);
        let has_header = planner.plan.tables[table].has_names();
        Ok(Self {
            planner,
            node: scan.node,
            row,
            has_header,
            file_name: scan.file_name,
            names,
        })
    }

    fn join(
        &mut self,
        lookup: &Lookup,
        spec: &TableSpec,
        mut hints: ColumnHints,
        stem: &str,
    ) -> Result<()> {
        let kind = lookup.kind.planned();
        let stream_format = &self.planner.plan.tables[0].format;
        let is_stream_spaced =
            matches!(stream_format, Format::Text(format) if format.dialect.syntax.delimiter == " ");
        let is_key_list = !kind.has_lookup_columns() && lookup.own_names().eq(["1"]);
        hints.never_spaces = is_key_list && !is_stream_spaced;
        hints.every_column = kind.has_lookup_columns() && lookup.take.is_none();
        let table = self.planner.open(spec, &hints)?;
        self.planner.plan.tables[table].skips_blank_rows = true;
        let scan = self.planner.plan.scan(table);
        let tables = &self.planner.plan.tables;
        let mut names = self.names.clone();
        names.extend(lookup.own_names().map(String::as_str));
        let mut side = Side::new(stem, table, scan.columns, &names, tables);
        // An index is only used as it is if nothing is computed from it.
        let node = match tables[table].format {
            Format::Index(_) => scan.node,
            _ => side.project_fields(scan.node, &mut self.planner.plan.ids, tables),
        };

        let mut keys = Vec::new();
        for (of_stream, of_lookup) in &lookup.keys {
            keys.push(KeyColumns {
                stream: self.row.find(of_stream, tables)?,
                lookup: side.column(of_lookup, tables)?,
            });
        }
        // A row that only the lookup has shows its key in the stream's column, but no field is
        // shown.
        let is_shown = |key: &&KeyColumns| {
            let is_field = key.stream.column >= self.row.sides[key.stream.side].width(tables);
            !(is_field && kind.emits_unmatched_build_rows())
        };
        let is_key = |column: &usize| {
            keys.iter()
                .filter(is_shown)
                .any(|key| key.lookup == *column)
        };
        let taken: Vec<usize> = match &lookup.take {
            Some(names) => names
                .iter()
                .map(|name| side.column(name, tables))
                .collect::<Result<_>>()?,
            None => (0..side.width(tables))
                .filter(|column| !is_key(column))
                .collect(),
        };

        let mut join =
            mapjoin_plan::Join::new(&mut self.planner.plan.ids, kind, self.node.take(), node);
        join.duplicates = lookup.duplicates.planned();
        join.unmatched = lookup
            .unmatched
            .as_ref()
            .map(|path| self.unmatched_output(path));
        self.set_terms(&mut join, lookup, &keys, &side)?;
        if kind.has_lookup_columns() {
            self.fill(&mut join, lookup, &keys, &mut side);
            self.row.add(side, taken);
        }
        self.node = join.into();
        Ok(())
    }

    /// Keeps the joined rows for which a condition holds.
    fn filter(&mut self, condition: &Condition) -> Result<()> {
        let tables = &self.planner.plan.tables;
        let column = |parts: &[String]| self.row.filtered_column(parts, tables);
        let mut holds = condition.bind(self.planner.context, &self.file_name, &column)?;
        // Moved below a join, it would keep rows from that join's counts and from `--unmatched`. As
        // a column that the last join computes, it stays above them all.
        if let Node::Join(join) = &mut self.node {
            let id = self.planner.plan.ids.column("where");
            join.computed.push(JoinColumn {
                id,
                function: JoinFunction::OrBuildOnly,
                arguments: vec![holds.clone(), holds],
            });
            holds = id.into();
        }
        self.node = self.node.take().filter(vec![holds]);
        Ok(())
    }

    fn unmatched_output(&self, path: &str) -> RowOutput {
        let stream = &self.row.sides[0];
        RowOutput {
            spec: OutputSpec {
                path: Some(path.into()),
                ..OutputSpec::default()
            },
            columns: stream.columns[..stream.width(&self.planner.plan.tables)].to_vec(),
            has_header: self.has_header,
            is_aligned: false,
        }
    }

    /// Gives a join its range and its keys.
    fn set_terms(
        &self,
        join: &mut mapjoin_plan::Join,
        lookup: &Lookup,
        keys: &[KeyColumns],
        side: &Side,
    ) -> Result<()> {
        let tables = &self.planner.plan.tables;
        let mut normalization = lookup.comparison.normalization();
        if let Some((point, bounds)) = lookup.range() {
            let point = self.row.value(self.row.find(point, tables)?);
            let bound = |name: &&String| Ok(&side.columns[side.column(name, tables)?].value);
            let bounds = bounds.iter().map(bound).collect::<Result<Vec<_>>>()?;
            // `--ip` is about the range if that can hold addresses, and otherwise about the keys.
            let by_address =
                normalization.ip && (keys.is_empty() || bounds.len() == 2) && !point.is_moment();
            normalization.ip &= !by_address;
            join.range = Some(range_match(point, &bounds, by_address, join.id)?);
        }
        for key in keys {
            let of_stream = self.row.value(key.stream);
            let of_lookup = &side.columns[key.lookup].value;
            let sides = normalized_keys(of_stream, of_lookup, normalization)?;
            join.keys.push(JoinKey::new(sides));
        }
        let lookup_keys = lookup.keys.iter().map(|(_, name)| name.clone()).collect();
        join.origin = JoinOrigin::Command {
            normalization,
            lookup_keys,
        };
        Ok(())
    }

    /// A row of the stream without a match has `--fill` in the lookup's columns. A row of the
    /// lookup without one has its key in the stream's key columns, and `--fill` in the others.
    fn fill(
        &mut self,
        join: &mut mapjoin_plan::Join,
        lookup: &Lookup,
        keys: &[KeyColumns],
        added: &mut Side,
    ) {
        let mut fillers = Fillers {
            ids: &mut self.planner.plan.ids,
            computed: &mut join.computed,
        };
        let fill = lookup.fill.as_deref().map(TypedExpr::text);
        let earlier_sides = self
            .row
            .sides
            .iter_mut()
            .filter(|_| join.kind.emits_unmatched_build_rows());
        for (position, side) in earlier_sides.enumerate() {
            for (column, (compared, shown)) in
                side.columns.iter_mut().zip(&mut side.shown).enumerate()
            {
                let place = Place {
                    side: position,
                    column,
                };
                if let Some(key) = keys.iter().find(|key| key.stream == place) {
                    let key = &added.columns[key.lookup].value;
                    fillers.fill(JoinFunction::OrBuildOnly, &mut compared.value, key);
                    fillers.fill(JoinFunction::OrBuildOnly, shown, key);
                } else if let Some(fill) = &fill {
                    fillers.fill(JoinFunction::OrBuildOnly, shown, fill);
                }
            }
        }
        if let Some(fill) = fill.filter(|_| join.kind.keeps_unmatched_rows()) {
            for shown in &mut added.shown {
                fillers.fill(JoinFunction::OrUnmatched, shown, &fill);
            }
        }
    }
}

fn range_match(
    point: &TypedExpr,
    bounds: &[&TypedExpr],
    by_address: bool,
    join: usize,
) -> Result<RangeMatch> {
    let ty = if by_address {
        None
    } else {
        Some(range_type(point, bounds)?)
    };
    let key = |value: &TypedExpr, open_below| match ty {
        Some(ty) => range_key(value, ty, join, open_below),
        None => Function::AddressKey {
            origin: value.origin,
            open_below,
        }
        .of([value.cells()]),
    };
    // An empty first bound lies below everything, and an empty second one above.
    let bound_keys = bounds
        .iter()
        .zip([true, false])
        .map(|(bound, is_low)| key(bound, Some(is_low)));
    Ok(RangeMatch {
        kind: if bounds.len() == 2 {
            RangeKind::Between
        } else {
            RangeKind::AsOf { inclusive: true }
        },
        point: key(point, None),
        bounds: bound_keys.collect(),
    })
}
