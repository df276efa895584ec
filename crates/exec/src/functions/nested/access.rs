//! One part of a nested value: `a.b`, `a[0]`, `m['k']` and `element_at`.

use inventory::submit as register;
use mapjoin_formats::{closest, find_name};
use mapjoin_plan::{Expr, Function, NamedFunction, Setting, TypedExpr, comparable, with_types};
use mapjoin_scan::Bump;
use mapjoin_types::json::Step;
use mapjoin_types::nested::{field_of, is_respelt, spelt_as, value_of};
use mapjoin_types::{
    ColumnType, Error, Lists, Maps, Result, Type, Vector, is_valid, list_of, quoted,
};

use super::call::{
    element_type, entry_types, equality_keys, lists, mismatch, parts_at, type_setting, typed,
};
use crate::functions::{Arguments, Definition, Kernel};

register!(Definition::hidden(&["field"]).prepared_by(|call| Ok(Box::new(Field::new(call)?))));
register!(
    Definition::hidden(&["field of each"])
        .prepared_by(|call| Ok(Box::new(FieldOfEach(Field::new(call)?))))
);
register!(Definition::hidden(&["list element"]).prepared_by(|call| typed(call, from_zero)));
register!(Definition::hidden(&["map value"]).prepared_by(|call| typed(call, map_value)));
register!(
    Definition::custom(&["element_at", "try_element_at"], 2..=2, |call| {
        part_at(call.function(), &call.arguments[0], &call.arguments[1])
    })
    .prepared_by(|call| typed(call, from_one))
);

/// `value.name`: a struct's field, a map's value, or what JSON has under that key. Of a list of
/// structs, it is the list of their fields.
pub fn field(value: &TypedExpr, name: &str) -> Result<TypedExpr> {
    let column_type = &value.column_type;
    let (name, part) = match value.ty() {
        Type::Map => return subscript(value, &TypedExpr::text(name)),
        Type::Struct => find_field(column_type, name)?,
        Type::List
            if let Some(element) = column_type.element().filter(|part| part.ty == Type::Struct) =>
        {
            let (name, part) = find_field(&element, name)?;
            let function = NamedFunction::new("field of each").with(Setting::Text(name.into()));
            let expr = with_types(function, [&part]).of([value.cells()]);
            return Ok(TypedExpr::of_type(expr, ColumnType::list_of(part)));
        }
        _ if let Some(part) = column_type.json_part(Some(name)) => (name, part),
        _ => {
            let found = column_type.describe();
            let error = Error::usage(format!("{found} has no field {}", quoted(name)));
            return Err(match value.ty() {
                Type::List => error.fix(format!("pick an element first, as in [0].{name}")),
                _ => error,
            });
        }
    };
    let function = NamedFunction::new("field").with(Setting::Text(name.into()));
    let function = with_types(function, Some(&part).filter(|part| is_respelt(part)));
    Ok(TypedExpr::of_type(function.of([value.cells()]), part))
}

fn find_field<'t>(column_type: &'t ColumnType, name: &str) -> Result<(&'t str, ColumnType)> {
    let names = column_type.parts.iter().map(|part| part.name.as_str());
    if let [only] = find_name(names.clone(), name)[..] {
        let part = &column_type.parts[only];
        return Ok((&part.name, part.column_type.clone()));
    }
    let near = closest(names.clone(), name).map(|near| format!("did you mean {}? ", quoted(near)));
    let fields = list_of(names.map(quoted));
    let error = Error::usage(format!("the struct has no field {}", quoted(name)));
    Err(error.fix(format!(
        "{}its fields are {fields}",
        near.unwrap_or_default()
    )))
}

/// `value[index]`, which counts a list's elements from 0.
pub fn subscript(value: &TypedExpr, index: &TypedExpr) -> Result<TypedExpr> {
    part_at(NamedFunction::new("list element"), value, index)
}

/// The part that a path without `[*]` leads to.
pub fn follow_path(value: &TypedExpr, path: &[Step]) -> Result<TypedExpr> {
    path.iter()
        .try_fold(value.clone(), |value, step| match *step {
            Step::Field(name) => field(&value, name),
            Step::Key(key) => subscript(&value, &TypedExpr::text(key)),
            Step::Index(index) => subscript(&value, &TypedExpr::integer(index.into())),
            Step::All => Err(Error::usage("[*] names no single value")),
        })
}

/// `of_list` is the function that picks an element, should the value be a list.
fn part_at(of_list: NamedFunction, value: &TypedExpr, index: &TypedExpr) -> Result<TypedExpr> {
    match (value.ty(), index.ty()) {
        (Type::List, _) => bind_element(of_list, value, index),
        (Type::Map, _) => bind_map_value(value, index),
        (Type::Struct, _) => match index.literal() {
            Some(name) => field(value, name),
            None => Err(Error::usage("a struct's field is picked by its name")),
        },
        _ if !value.column_type.may_hold_json() => Err(mismatch("list or a map", value)),
        (_, Type::Text) => bind_map_value(value, index),
        // Only each row can tell whether it is an array or an object.
        (_, Type::Cell) => {
            let json = NamedFunction::new("ltrim").of([value.cells()]);
            let is_array = NamedFunction::new("starts_with").of([json, Expr::text("[")]);
            let element = bind_element(of_list, value, index)?;
            let member = bind_map_value(value, index)?;
            let either = Function::Case.of([is_array, element.expr, member.expr]);
            Ok(TypedExpr::of_type(either, member.column_type))
        }
        _ => bind_element(of_list, value, index),
    }
}

fn bind_element(function: NamedFunction, list: &TypedExpr, index: &TypedExpr) -> Result<TypedExpr> {
    index.numeric()?;
    let element = element_type(list)?;
    let function = with_types(function, Some(&element).filter(|part| is_respelt(part)));
    let expr = function.of([list.cells(), index.to(Type::Int)]);
    Ok(TypedExpr::of_type(expr, element))
}

fn bind_map_value(map: &TypedExpr, sought: &TypedExpr) -> Result<TypedExpr> {
    let [key, value] = entry_types(map)?;
    let hinted = sought
        .literal()
        .and_then(|name| map.column_type.json_part(Some(name)));
    let value = hinted.unwrap_or(value);
    let sought = sought.canonical();
    let common = comparable(&key, &sought.column_type)?;
    let types = [&key, &value, &sought.column_type, &common];
    let function = with_types(NamedFunction::new("map value"), types);
    let expr = function.of([map.cells(), sought.cells()]);
    Ok(TypedExpr::of_type(expr, value))
}

struct Field {
    name: String,
    column_type: ColumnType,
}

impl Field {
    fn new(function: &NamedFunction) -> Result<Self> {
        Ok(Self {
            name: function.text_setting().into(),
            column_type: type_setting(function, 1)?,
        })
    }

    fn of<'a>(&self, structs: &Vector<'a>, scratch: &'a Bump) -> Result<Vector<'a>> {
        let fields = field_of(structs, &self.name, scratch)?;
        spelt_as(fields, &self.column_type, scratch)
    }
}

impl Kernel for Field {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        self.of(&arguments.vector(0)?, arguments.scratch())
    }
}

struct FieldOfEach(Field);

impl Kernel for FieldOfEach {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let scratch = arguments.scratch();
        let mut lists = Lists::of(&arguments.vector(0)?, scratch)?;
        lists.elements = self.0.of(&lists.elements, scratch)?;
        lists.into_vector(&self.0.column_type, scratch)
    }
}

fn from_zero<'a>([element]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    pick(&lists(element, arguments)?, arguments, |index, _| Ok(index))
}

/// A negative index counts from the end.
fn from_one<'a>([element]: &[ColumnType; 1], arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    pick(&lists(element, arguments)?, arguments, position_from_one)
}

/// The position from 0 that an index from 1, or from -1 at the end, has in a list of `len`.
pub(super) fn position_from_one(index: i64, len: i64) -> Result<i64> {
    match index {
        0 => Err(Error::data("this function counts from 1, and is given 0")
            .fix("write 1 for the first element; it is list[0] that counts from 0")),
        1.. => Ok(index - 1),
        _ => Ok(len + index),
    }
}

/// `position` is given a row's index and the length of its list.
fn pick<'a>(
    lists: &Lists<'a>,
    arguments: &dyn Arguments<'a>,
    position: impl Fn(i64, i64) -> Result<i64>,
) -> Result<Vector<'a>> {
    let indexes = arguments.integers(1)?;
    let validity = arguments.validity()?;
    let mut positions = vec![None; lists.rows()];
    for row in (0..lists.rows()).filter(|&row| is_valid(validity.as_ref(), row)) {
        let len = lists.range(row).len() as i64;
        let at = position(indexes[row], len).map_err(|error| error.in_row(row))?;
        positions[row] = (0..len)
            .contains(&at)
            .then(|| lists.offsets[row] + at as u32);
    }
    parts_at(&lists.elements, &positions, arguments)
}

fn map_value<'a>(
    [key, value, sought, common]: &[ColumnType; 4],
    arguments: &dyn Arguments<'a>,
) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    let maps = arguments.vector(0)?;
    let is_text = common.ty != Type::Dynamic && !common.ty.is_nested() && !is_respelt(key);
    if let (Vector::Cells(objects), Some(name)) = (&maps, arguments.literal(1))
        && is_text
        && !name.is_null()
    {
        return spelt_as(value_of(objects, name, scratch)?, value, scratch);
    }
    let maps = Maps::of(&maps, scratch)?.spelt_as(key, value, scratch)?;
    let lists = maps.key_lists();
    let keys = equality_keys(&maps.keys, [key, common], arguments);
    let keys = keys.map_err(|error| lists.blame(error))?;
    let sought = equality_keys(&arguments.vector(1)?, [sought, common], arguments)?;
    let position = |row: usize| {
        let found = lists.range(row).find(|&entry| keys[entry] == sought[row]);
        found.filter(|_| !sought[row].is_null()).map(|at| at as u32)
    };
    let positions: Vec<_> = (0..lists.rows()).map(position).collect();
    parts_at(&maps.values, &positions, arguments)
}
