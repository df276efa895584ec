//! Lists of some of a list's elements: `sort_array`, `array_distinct` and `slice`.

use std::collections::HashSet;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_buffer::NullBuffer;
use inventory::submit as register;
use mapjoin_plan::{Expr, TypedExpr, check_ordered, comparable, with_types};
use mapjoin_types::nested::order_keys;
use mapjoin_types::{ColumnType, Error, Lists, Result, Type, Vector, is_valid};

use super::access::position_from_one;
use super::call::{element_type, equality_keys, lists, typed};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::custom(&["sort_array"], 1..=2, bind_sort).prepared_by(|call| typed(call, sort))
);
register!(
    Definition::custom(&["array_distinct"], 1..=1, bind_distinct)
        .prepared_by(|call| typed(call, distinct))
);
register!(Definition::custom(&["slice"], 3..=3, bind_slice).prepared_by(|call| typed(call, slice)));

/// The type of the elements of a list that is to be put in order.
pub(super) fn ordered_element(list: &TypedExpr) -> Result<ColumnType> {
    let element = element_type(list)?;
    check_ordered(&element).map(|()| element)
}

fn bind_sort(call: &ScalarCall) -> Result<TypedExpr> {
    let list = &call.arguments[0];
    let element = ordered_element(list)?;
    let ascends = call.arguments.get(1).map(TypedExpr::condition);
    let ascends = ascends.unwrap_or(Ok(Expr::boolean(true)))?;
    let expr = with_types(call.function(), [&element]).of([list.cells(), ascends]);
    Ok(TypedExpr::of_type(expr, ColumnType::list_of(element)))
}

fn bind_distinct(call: &ScalarCall) -> Result<TypedExpr> {
    let list = &call.arguments[0];
    let element = element_type(list)?;
    let common = comparable(&element, &element)?;
    let expr = with_types(call.function(), [&element, &common]).of([list.cells()]);
    Ok(TypedExpr::of_type(expr, ColumnType::list_of(element)))
}

fn bind_slice(call: &ScalarCall) -> Result<TypedExpr> {
    let element = element_type(&call.arguments[0])?;
    let mut inputs = vec![call.arguments[0].cells()];
    for number in &call.arguments[1..] {
        number.numeric()?;
        inputs.push(number.to(Type::Int));
    }
    let expr = with_types(call.function(), [&element]).of(inputs);
    Ok(TypedExpr::of_type(expr, ColumnType::list_of(element)))
}

/// An element's order key and then its text, which decides between `7` and `007`. NULL has none.
type Rank<'a> = Option<[&'a [u8]; 2]>;

pub(super) fn ranks<'a>(
    lists: &Lists<'a>,
    element: &ColumnType,
    arguments: &dyn Arguments<'a>,
) -> Result<Vec<Rank<'a>>> {
    let scratch = arguments.scratch();
    let keys = order_keys(&lists.elements, element, arguments.zone(), scratch);
    let keys = keys.map_err(|error| lists.blame(error))?;
    let pairs = keys.iter().zip(lists.elements.cells(scratch)?);
    let ranks = pairs.map(|(key, cell)| (!cell.is_null()).then(|| [key.bytes(), cell.bytes()]));
    Ok(ranks.collect())
}

/// `keep` is given each row that has all of its arguments and the positions of its elements, and
/// appends those that stay.
fn rearranged<'a>(
    lists: &Lists<'a>,
    element: &ColumnType,
    arguments: &dyn Arguments<'a>,
    mut keep: impl FnMut(usize, Range<u32>, &mut Vec<u32>) -> Result<()>,
) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    let validity = NullBuffer::union(lists.validity.as_ref(), arguments.validity()?.as_ref());
    let offsets = scratch.alloc_slice_copy(lists.offsets);
    let mut kept = Vec::with_capacity(lists.elements.len());
    for row in 0..lists.rows() {
        if is_valid(validity.as_ref(), row) {
            let own = lists.offsets[row]..lists.offsets[row + 1];
            keep(row, own, &mut kept).map_err(|error| error.in_row(row))?;
        }
        offsets[row + 1] = kept.len() as u32;
    }
    let lists = Lists {
        offsets,
        validity,
        elements: lists.elements.take(&kept, scratch)?,
    };
    lists.into_vector(element, scratch)
}

/// NULLs are the least.
fn sort<'a>([element]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let lists = lists(element, arguments)?;
    let ranks = ranks(&lists, element, arguments)?;
    let ascends = arguments.array(1)?;
    rearranged(&lists, element, arguments, |row, own, kept| {
        let start = kept.len();
        kept.extend(own);
        kept[start..].sort_unstable_by_key(|&at| ranks[at as usize]);
        if !ascends.as_boolean().value(row) {
            kept[start..].reverse();
        }
        Ok(())
    })
}

/// The first of equal elements stays, and so does one NULL.
fn distinct<'a>(
    [element, common]: &[ColumnType; 2],
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let lists = lists(element, arguments)?;
    let keys = equality_keys(&lists.elements, [element, common], arguments);
    let keys = keys.map_err(|error| lists.blame(error))?;
    let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
    rearranged(&lists, element, arguments, |_, own, kept| {
        seen.clear();
        kept.extend(own.filter(|&at| {
            let key = keys[at as usize];
            seen.insert((key.is_null(), key.bytes()))
        }));
        Ok(())
    })
}

fn slice<'a>([element]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let lists = lists(element, arguments)?;
    let starts = arguments.integers(1)?;
    let lengths = arguments.integers(2)?;
    rearranged(&lists, element, arguments, |row, own, kept| {
        let start = position_from_one(starts[row], own.len() as i64)?;
        let length = usize::try_from(lengths[row]);
        let length = length.map_err(|_| Error::data("the length of a slice is negative"))?;
        if let Ok(start) = usize::try_from(start) {
            kept.extend(own.skip(start).take(length));
        }
        Ok(())
    })
}
