//! `mapjoin index`.

use mapjoin_formats::{Column, ColumnHints, Format, IndexDescription, Style, Table};
use mapjoin_plan::{Expr, Function, Item, LogicalPlan, NamedExpr, Target, normalized};
use mapjoin_sql::{Context, Planner};
use mapjoin_storage::Location;
use mapjoin_types::{Error, KeyNormalization, Result, Type};

use super::column_hints;
use super::columns::find_or_add;
use crate::work::Index;

impl Index {
    pub(crate) fn plan(&self, context: &Context) -> Result<LogicalPlan> {
        let spec = self.table.spec()?;
        let path = context.output.path.as_deref();
        let Some(path) = path.filter(|path| *path != "-" && context.output.to.is_none()) else {
            return Err(
                Error::usage("an index is written to a file, in its own format")
                    .fix("use -o FILE.mjx, and no --to"),
            );
        };
        let mut planner = Planner::new(context);
        let hints = ColumnHints {
            every_column: true,
            ..column_hints(&self.keys, &[])
        };
        let table = planner.open(&spec, &hints)?;
        planner.plan.tables[table].skips_blank_rows = true;
        let mut scan = planner.plan.scan(table);
        let table = &planner.plan.tables[table];

        let keys = self
            .keys
            .iter()
            .map(|name| self.key(table, &mut scan.columns, name))
            .collect::<Result<_>>()?;
        let mut description = IndexDescription::new(table, keys);
        // A nested key becomes a column of that name, which a join then finds.
        let fields = &scan.columns[table.columns.len()..];
        description.columns.extend(fields.iter().map(column_of));
        let compared = |&(column, normalization): &(usize, KeyNormalization)| {
            let value = &scan.columns[column].value;
            normalized(
                value.cells(),
                normalization,
                value.column_type.parse_options.decimal,
            )
        };
        let is_text = matches!(table.format, Format::Text(_) | Format::Index(_));
        let style = description
            .dialect
            .clone()
            .filter(|_| is_text)
            .map(Style::Delimited);
        let target = Target::Index {
            location: Location::parse(path),
            keys: description.keys.iter().map(compared).collect(),
            columns: scan
                .columns
                .iter()
                .map(|column| stored(column, style.as_ref()))
                .collect(),
            description,
        };
        Ok(planner.finish(scan.node, target))
    }

    /// A key's column, and how it compares. A column of numbers does so by value.
    fn key(
        &self,
        table: &Table,
        columns: &mut Vec<NamedExpr>,
        name: &str,
    ) -> Result<(usize, KeyNormalization)> {
        let column = find_or_add(table, columns, name)?;
        let column_type = &columns[column].value.column_type;
        let has_one_spelling = column_type.ty == Type::Int && column_type.stored.is_some();
        let mut normalization = self.comparison.normalization();
        normalization.numeric |= column_type.ty.is_numeric() && !has_one_spelling;
        Ok((column, normalization))
    }
}

fn column_of(NamedExpr { name, value }: &NamedExpr) -> Column {
    Column {
        name: name.clone(),
        column_type: value.column_type.clone(),
    }
}

/// A cell of text is stored as its file spells it, so that a join can copy it out.
fn stored(named: &NamedExpr, style: Option<&Style>) -> Expr {
    let value = &named.value;
    let Some(style) = style else {
        return value.cells();
    };
    let column = column_of(named);
    Function::Render(
        style.clone(),
        vec![Item::Value {
            column,
            own_name: true,
        }],
    )
    .of([value.cells()])
}
