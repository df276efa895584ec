//! `mapjoin index`.

use mapjoin_formats::storage::Location;
use mapjoin_formats::{Column, Format, IndexDescription, Style, TableSpec};
use mapjoin_plan::{Function, Item, Plan, Sink, folded};
use mapjoin_values::{Error, Fold, Result, Type};

use crate::Context;
use crate::flow::{Named, Planner};
use crate::join::need_for;

#[derive(Clone, Debug, Default)]
pub struct IndexSpec {
    pub table: TableSpec,
    pub keys: Vec<String>,
    pub fold: Fold,
}

impl IndexSpec {
    pub fn plan(&self, context: &Context) -> Result<Plan> {
        let Some(path) = context.output.path.as_deref().filter(|path| *path != "-" && context.output.to.is_none())
        else {
            return Err(
                Error::usage("an index is written to a file, in its own format").fix("use -o FILE.mjx, and no --to")
            );
        };
        let (mut planner, wanted) = (Planner::new(context), &self.keys);
        let table =
            planner.open(&self.table, &mapjoin_formats::Need { every_column: true, ..need_for(wanted, &[]) })?;
        planner.plan.tables[table].skips_blank_rows = true;
        let (mut flow, mut columns) = planner.scan(table);
        columns.pop();
        let table = &planner.plan.tables[table];
        let key = |name: &String| {
            let column = table.column(name)?;
            let meaning = &table.columns[column].meaning;
            let numeric =
                self.fold.numeric || (meaning.ty.is_numeric() && (meaning.ty != Type::Int || meaning.stored.is_none()));
            Ok((column, Fold { numeric, ..self.fold }))
        };
        let description = IndexDescription::new(table, wanted.iter().map(key).collect::<Result<_>>()?);
        let folded_key = |&(column, fold): &(usize, Fold)| {
            folded(columns[column].value.cells(), fold, columns[column].value.meaning.spelling.decimal)
        };
        flow.pipeline.keys = flow.resolve_all(&description.keys.iter().map(folded_key).collect::<Vec<_>>())?;
        let stored = |Named { name, value }: &Named| {
            let item =
                Item::Value { column: Column { name: name.clone(), meaning: value.meaning.clone() }, own_name: true };
            let dialect =
                description.dialect.clone().filter(|_| matches!(table.format, Format::Text(_) | Format::Index(_)));
            flow.resolve(&dialect.map_or(value.cells(), |dialect| {
                Function::Render(Style::Delimited(dialect), vec![item]).of([value.cells()])
            }))
        };
        flow.pipeline.outputs = columns.iter().map(stored).collect::<Result<_>>()?;
        planner.finish(flow, Sink::Index(Location::parse(path), description))
    }
}
