//! `min` and `max`. Typed values are compared and kept as they are; text goes by its order key.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;
use bytemuck::Pod;
use inventory::submit as register;
use mapjoin_plan::{Aggregate, NamedFunction, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::{Result, Type, Vector, canonical_floats};

use super::{Accumulator, AggregateCall, Definition, Rows, StateColumn, States};

register!(Definition {
    names: &["min"],
    bind: Some(bind),
    states: Some(|settings| states(settings, Ordering::Less)),
});

register!(Definition {
    names: &["max"],
    bind: Some(bind),
    states: Some(|settings| states(settings, Ordering::Greater)),
});

fn bind(call: &mut AggregateCall) -> Result<TypedExpr> {
    let value = call.only_argument()?;
    let ty = value.ty();
    let result = if prints_as_its_type(value) {
        let function = NamedFunction::new(call.name).with(Setting::Type(ty));
        let input = call.filtered(&value.cast(ty));
        call.add(Aggregate::of(function, 1), vec![input], ty)?
    } else {
        let key = call.extreme_key(value, call.name == "max");
        call.add(Aggregate::least(), vec![key, call.filtered(value)], ty)?
    };
    Ok(value.as_column(result.expr))
}

/// Whether casting it to its own type loses neither a spelling nor a digit.
fn prints_as_its_type(value: &TypedExpr) -> bool {
    let ty = value.ty();
    let is_number = matches!(ty, Type::Int | Type::Decimal(_) | Type::Float);
    match &value.column_type.stored {
        _ if !is_number && !ty.is_temporal() => false,
        None => value.is_value,
        Some(DataType::Decimal128(_, scale)) => *scale >= 0,
        Some(stored) => stored.is_integer() || Some(stored) == ty.arrow().as_ref(),
    }
}

fn states(settings: &[Setting], wanted: Ordering) -> Box<dyn StateColumn> {
    let &[Setting::Type(ty)] = settings else {
        unreachable!("binding gives the type");
    };
    match ty {
        Type::Int => Extreme::<Int64Type>::column(ty, wanted),
        Type::Float => Extreme::<Float64Type>::column(ty, wanted),
        Type::Date => Extreme::<Date32Type>::column(ty, wanted),
        Type::Timestamp => Extreme::<TimestampMicrosecondType>::column(ty, wanted),
        _ => Extreme::<Decimal128Type>::column(ty, wanted),
    }
}

struct Extreme<T> {
    ty: Type,
    /// How a value compares with the one that it replaces.
    wanted: Ordering,
    values: std::marker::PhantomData<fn() -> T>,
}

impl<T: ArrowPrimitiveType<Native: Pod>> Extreme<T> {
    fn column(ty: Type, wanted: Ordering) -> Box<dyn StateColumn> {
        let values = std::marker::PhantomData;
        Self { ty, wanted, values }.into_column()
    }

    fn data_type(&self) -> DataType {
        self.ty.arrow().expect("a type of values")
    }

    #[inline(always)]
    fn keep_better(&self, held: &mut Option<T::Native>, value: T::Native) {
        if held.is_none_or(|held| value.compare(held) == self.wanted) {
            *held = Some(value);
        }
    }
}

impl<T: ArrowPrimitiveType<Native: Pod>> Accumulator for Extreme<T> {
    type State = Option<T::Native>;

    fn prepare<'a>(&self, input: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        let array = input.to_array_of(self.ty, scratch)?;
        Ok(Vector::Flat(match array.as_primitive_opt() {
            Some(floats) => canonical_floats(floats),
            None => arrow_cast::cast(&array, &self.data_type())?,
        }))
    }

    fn update(&self, states: &mut States<Self>, rows: Rows, inputs: &[Vector]) -> Result<()> {
        let values = inputs[0].values::<T>();
        let held = &mut states.by_group[..];
        for (row, group) in rows.iter() {
            self.keep_better(&mut held[group], values[row]);
        }
        Ok(())
    }

    fn write(&self, held: &Self::State, out: &mut Buffer) {
        out.extend(bytemuck::cast_slice(held.as_slice()));
    }

    fn merge(&self, states: &mut States<Self>, group: usize, written: Cell) -> Result<()> {
        let value = bytemuck::pod_read_unaligned(written.bytes());
        self.keep_better(&mut states.by_group[group], value);
        Ok(())
    }

    fn finish<'a>(&self, held: &[&'a Self::State], _: &'a Bump) -> Result<Vector<'a>> {
        let array: PrimitiveArray<T> = held.iter().map(|&&value| value).collect();
        Ok(Vector::flat(array.with_data_type(self.data_type())))
    }
}
