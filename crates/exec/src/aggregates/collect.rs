//! `collect_list`, which is also called `array_agg`, and `collect_set`.

use inventory::submit as register;
use mapjoin_plan::{Expr, Function, NamedFunction, Setting, TypedExpr};
use mapjoin_scan::Buffer;
use mapjoin_types::nested::write_part;
use mapjoin_types::{ColumnType, Result, Type};

use super::collection::{self, Entry, Summary, check_size};
use super::{AggregateCall, Definition, StateColumn};

register!(Definition {
    names: &["collect_list", "array_agg"],
    bind: Some(bind),
    states: Some(states),
});

register!(Definition {
    names: &["collect_set"],
    bind: Some(|call| {
        call.distinct = true;
        bind(call)
    }),
    states: None,
});

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    let element = call.only_argument()?.canonical();
    let element_type = Setting::Text(element.column_type.serialized());
    let function = NamedFunction::new("collect_list").with(element_type);
    let key = call.take_order_key();
    let (aggregate, inputs) = call.collection(function, &element, key);
    let list = call.add(aggregate.in_input_order(), inputs, Type::List)?;
    // Here, and not in the state, this also serves a correlated subquery that finds no group.
    let or_empty = Function::Coalesce.of([list.expr, Expr::text("[]")]);
    let list_type = ColumnType::list_of(element.column_type);
    Ok(TypedExpr::of_type(or_empty, list_type))
}

fn states(settings: &[Setting]) -> Box<dyn StateColumn> {
    if let [Setting::Text(element), _] = settings
        && let Ok(element) = ColumnType::deserialized(element)
    {
        return collection::states(settings, ListOf(element));
    }
    unreachable!("binding gives the type of the elements");
}

struct ListOf(ColumnType);

impl Summary for ListOf {
    fn write(&self, entries: &mut [Entry], out: &mut Buffer) -> Result<()> {
        check_size(entries, 1)?;
        entries.sort_unstable();
        let mut element = Buffer::default();
        let mut before = b'[';
        for entry in entries {
            out.push(before);
            element.clear();
            element.extend(entry.value);
            write_part(element.cell(), &self.0, out);
            before = b',';
        }
        out.push(b']');
        Ok(())
    }
}
