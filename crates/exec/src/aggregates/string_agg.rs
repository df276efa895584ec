//! `string_agg`, which is also called `listagg` and `group_concat`.

use inventory::submit as register;
use mapjoin_plan::{Setting, TypedExpr};
use mapjoin_scan::Buffer;
use mapjoin_types::{Error, Result, Type};

use super::collection::{self, Entry, Summary, check_size};
use super::{AggregateCall, Definition};

register!(Definition {
    names: &["string_agg", "listagg", "group_concat"],
    bind: Some(bind),
    states: Some(|settings| match settings {
        [Setting::Text(separator), _] => collection::states(settings, Joined(separator.clone())),
        _ => unreachable!("binding gives the separator"),
    }),
});

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(1..=2)?;
    let separator = match call.arguments.get(1) {
        None if call.name == "listagg" => "",
        None => ",",
        Some(null) if null.ty() == Type::Null => "",
        Some(separator) => separator.literal().ok_or_else(|| {
            Error::usage(format!("the separator of {} must be a literal", call.name))
        })?,
    };
    let function = call.function().with(Setting::Text(separator.into()));
    let mut value = call.arguments[0].clone();
    if value.column_type.is_instant() {
        value = value.cast(Type::Timestamp);
    }
    let key = call.take_order_key();
    let (aggregate, inputs) = call.collection(function, &value, key);
    call.add(aggregate.in_input_order(), inputs, Type::Text)
}

/// Holds the separator.
struct Joined(String);

impl Summary for Joined {
    fn write(&self, entries: &mut [Entry], out: &mut Buffer) -> Result<()> {
        let separator = self.0.as_bytes();
        check_size(entries, separator.len())?;
        entries.sort_unstable();
        for entry in entries {
            out.extend(entry.value);
            out.extend(separator);
        }
        out.truncate(out.len() - separator.len());
        Ok(())
    }
}
