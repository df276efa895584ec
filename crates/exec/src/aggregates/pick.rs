//! `first`, `last`, `any_value`, `min_by` and `max_by`: the value of one row, as it was spelt.
//!
//! Rows are ordered by a key, which may be empty, and then by their places in the input.

use std::cmp::Ordering;

use inventory::submit as register;
use mapjoin_plan::{Aggregate, Expr, NamedFunction, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Error, Result, TextBuilder, Vector};
use smallvec::SmallVec;

use super::wire::{Reader, push_bytes};
use super::{Accumulator, AggregateCall, Definition, Rows, StateColumn, States, allocated_bytes};

register!(Definition {
    names: &["first", "any_value"],
    bind: Some(bind_end),
    states: Some(|settings| states(settings, Ordering::Less)),
});

register!(Definition {
    names: &["last"],
    bind: Some(bind_end),
    states: Some(|settings| states(settings, Ordering::Greater)),
});

register!(Definition {
    names: &["min_by", "max_by", "arg_min", "arg_max"],
    bind: Some(bind_by_key),
    states: None,
});

fn bind_end(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(1..=2)?;
    let ignores_nulls = match (call.arguments.get(1), call.ignores_nulls.take()) {
        (None, clause) => clause.unwrap_or(call.name == "any_value"),
        (Some(flag), None) if flag.expr == Expr::boolean(true) => true,
        (Some(flag), None) if flag.expr == Expr::boolean(false) => false,
        (Some(_), _) => {
            return Err(Error::usage(format!(
                "{} takes either true or false as its second argument, or IGNORE NULLS",
                call.name
            )));
        }
    };
    let key = call.take_order_key();
    bind(call, call.function(), key, ignores_nulls)
}

fn bind_by_key(call: &mut AggregateCall) -> Result<TypedExpr> {
    call.check_argument_count(2..=2)?;
    let key = call.extreme_key(&call.arguments[1], call.name.contains("max"));
    // Each pair of names has the meaning of the engine that it comes from.
    let ignores_nulls = call.name.starts_with("arg_");
    bind(call, NamedFunction::new("first"), key, ignores_nulls)
}

fn bind(
    call: &mut AggregateCall,
    function: NamedFunction,
    key: Expr,
    ignores_nulls: bool,
) -> Result<TypedExpr> {
    call.refuse_if(call.distinct, "DISTINCT")?;
    let value = &call.arguments[0];
    // The value may be NULL in a row that counts, so it cannot be the first input.
    let counted_rows = call.filtered(&TypedExpr::text(""));
    let inputs = vec![counted_rows, key, call.filtered(value)];
    let function = function.with(Setting::Number(ignores_nulls.into()));
    let aggregate = Aggregate::of(function, inputs.len()).in_input_order();
    Ok(value.as_column(call.add(aggregate, inputs, value.ty())?.expr))
}

fn states(settings: &[Setting], wanted: Ordering) -> Box<dyn StateColumn> {
    let ignores_nulls = settings == [Setting::Number(1)];
    Pick {
        wanted,
        ignores_nulls,
    }
    .into_column()
}

struct Pick {
    /// How a row compares with the one that it replaces.
    wanted: Ordering,
    ignores_nulls: bool,
}

/// The best row so far.
#[derive(Default)]
struct Picked {
    /// `None` until there is one.
    place: Option<u64>,
    key_len: u32,
    is_null: bool,
    key_and_value: SmallVec<[u8; 32]>,
}

impl Picked {
    fn key(&self) -> &[u8] {
        &self.key_and_value[..self.key_len as usize]
    }

    fn value(&self) -> &[u8] {
        &self.key_and_value[self.key_len as usize..]
    }
}

impl Pick {
    #[inline(always)]
    fn offer(
        &self,
        states: &mut States<Self>,
        group: usize,
        (key, place): (&[u8], u64),
        value: Option<&[u8]>,
    ) {
        let picked = &mut states.by_group[group];
        let is_better = |held: u64| match key {
            [] => place.cmp(&held) == self.wanted,
            _ => (key, place).cmp(&(picked.key(), held)) == self.wanted,
        };
        if !picked.place.is_none_or(is_better) {
            return;
        }
        picked.place = Some(place);
        picked.key_len = key.len() as u32;
        picked.is_null = value.is_none();
        let bytes = &mut picked.key_and_value;
        states.heap_bytes -= allocated_bytes(bytes);
        bytes.clear();
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value.unwrap_or_default());
        states.heap_bytes += allocated_bytes(bytes);
    }
}

impl Accumulator for Pick {
    type State = Picked;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        input.cells(scratch).map(Vector::Cells)
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let [_, Vector::Cells(keys), Vector::Cells(values)] = inputs else {
            unreachable!("the keys and the values have been prepared as cells");
        };
        let offer = |(row, group): (usize, usize)| {
            let value = (!values[row].is_null()).then(|| values[row].bytes());
            if !keys[row].is_null() && (value.is_some() || !self.ignores_nulls) {
                let rank = (keys[row].bytes(), rows.place + row as u64);
                self.offer(states, group, rank, value);
            }
        };
        // The likely winners go first, so that few values are copied.
        match self.wanted {
            Ordering::Less => rows.iter().for_each(offer),
            _ => rows.iter().rev().for_each(offer),
        }
        Ok(())
    }

    fn write(&self, picked: &Picked, out: &mut Buffer) {
        if let Some(place) = picked.place {
            out.extend(&place.to_ne_bytes());
            push_bytes(picked.key(), |bytes| out.extend(bytes));
            out.push(picked.is_null.into());
            out.extend(picked.value());
        }
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let mut written = Reader(written.bytes());
        let place = written.value();
        let key = written.bytes();
        let is_null = written.value::<u8>() == 1;
        self.offer(states, group, (key, place), (!is_null).then_some(written.0));
        Ok(())
    }

    fn finish<'a>(&self, groups: &[&'a Picked], scratch: &'a Bump) -> Result<Vector<'a>> {
        let mut values = TextBuilder::new(groups.len());
        for picked in groups {
            values.bytes.extend(picked.value());
            match picked.place {
                Some(_) if !picked.is_null => values.end(),
                _ => values.null(),
            }
        }
        Ok(Vector::Cells(values.finish(scratch)))
    }
}
