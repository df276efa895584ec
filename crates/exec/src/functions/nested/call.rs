//! What these functions share: checks of their arguments, and kernels that know the types of parts.

use mapjoin_plan::{NamedFunction, Setting, TypedExpr};
use mapjoin_scan::Cell;
use mapjoin_types::nested::Conversion;
use mapjoin_types::{ColumnType, Error, Lists, Result, Vector};

use crate::functions::{Arguments, Kernel};

/// The type of the elements of a value that must be a list.
pub(super) fn element_type(list: &TypedExpr) -> Result<ColumnType> {
    let element = list.column_type.element();
    element.ok_or_else(|| mismatch("list", list))
}

/// The types of the keys and the values of a value that must be a map.
pub(super) fn entry_types(map: &TypedExpr) -> Result<[ColumnType; 2]> {
    let types = map.column_type.map_key().zip(map.column_type.map_value());
    types.map(Into::into).ok_or_else(|| mismatch("map", map))
}

pub(super) fn mismatch(wanted: &str, found: &TypedExpr) -> Error {
    let found = found.column_type.describe();
    Error::usage(format!("a {wanted} is needed here, and this is {found}"))
}

/// A kernel's work, given the types that binding has put first among its settings.
type Evaluate<const N: usize> =
    for<'a> fn(&[ColumnType; N], &dyn Arguments<'a>) -> Result<Vector<'a>>;

struct TypedKernel<const N: usize> {
    types: [ColumnType; N],
    evaluate: Evaluate<N>,
}

impl<const N: usize> Kernel for TypedKernel<N> {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        (self.evaluate)(&self.types, arguments)
    }
}

/// The kernel of a function that was given its types by [`mapjoin_plan::with_types`].
pub(super) fn typed<const N: usize>(
    function: &NamedFunction,
    evaluate: Evaluate<N>,
) -> Result<Box<dyn Kernel>> {
    let mut types = std::array::from_fn(|_| ColumnType::default());
    for (position, column_type) in types.iter_mut().enumerate() {
        *column_type = type_setting(function, position)?;
    }
    Ok(Box::new(TypedKernel { types, evaluate }))
}

/// A type that was left out is that of untyped cells.
pub(super) fn type_setting(function: &NamedFunction, position: usize) -> Result<ColumnType> {
    match function.settings.get(position) {
        Some(Setting::Text(text)) => ColumnType::deserialized(text),
        _ => Ok(ColumnType::default()),
    }
}

/// The first argument.
pub(super) fn lists<'a>(element: &ColumnType, arguments: &dyn Arguments<'a>) -> Result<Lists<'a>> {
    let scratch = arguments.scratch();
    Lists::of(&arguments.vector(0)?, scratch)?.spelt_as(element, scratch)
}

pub(super) fn conversion<'a>(makes_keys: bool, arguments: &dyn Arguments<'a>) -> Conversion<'a> {
    Conversion {
        makes_keys,
        zone: arguments.zone(),
        scratch: arguments.scratch(),
    }
}

/// Text that is equal where the values are. `common` is from [`mapjoin_plan::comparable`].
pub(super) fn equality_keys<'a>(
    values: &Vector<'a>,
    [own, common]: [&ColumnType; 2],
    arguments: &dyn Arguments<'a>,
) -> Result<&'a [Cell<'a>]> {
    let keys = conversion(true, arguments).apply(values, own, common)?;
    keys.cells(arguments.scratch())
}

/// For each row, the part at a position, or NULL.
pub(super) fn parts_at<'a>(
    parts: &Vector<'a>,
    positions: &[Option<u32>],
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    if let Some(array) = parts.as_array().filter(|array| !array.is_empty()) {
        let positions: arrow_array::UInt32Array = positions.iter().collect();
        let taken = arrow_select::take::take(array, &positions, None)?;
        return Ok(Vector::Flat(taken));
    }
    let cells = parts.cells(scratch)?;
    let cell = |position: &Option<u32>| position.map_or(Cell::null(), |at| cells[at as usize]);
    let cells = scratch.alloc_slice_fill_iter(positions.iter().map(cell));
    Ok(Vector::Cells(cells))
}
