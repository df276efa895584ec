//! `get_json_object`, and the one key that `json_tuple` asks for. Both give NULL for text that is
//! not JSON, and for a path that leads nowhere.

use inventory::submit as register;
use mapjoin_plan::{NamedFunction, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Bump, Cell};
use mapjoin_types::json::{self, Flow, Step, parse_path, scan_array, scan_object};
use mapjoin_types::{Error, Result, Type, Vector, map_cells, quoted};

use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

register!(Definition::custom(&["get_json_object"], 2..=2, bind).prepared_by(prepare));
// It takes the text and the key.
register!(Definition::hidden(&["json member"]).evaluated_by(json_member));

/// Each `[*]` takes a level of the stack.
const LONGEST_PATH: usize = 200;

fn steps(path: &str) -> Result<Vec<Step<'_>>> {
    let steps = path.strip_prefix('$').and_then(parse_path);
    let is_usable =
        |steps: &Vec<Step>| steps.len() <= LONGEST_PATH && !steps.contains(&Step::Field("*"));
    steps.filter(is_usable).ok_or_else(|| {
        Error::usage(format!("{} is not a JSON path", quoted(path)))
            .fix("write $ and then steps such as .name, ['a name'], [0] and [*]")
    })
}

fn bind(call: &ScalarCall) -> Result<TypedExpr> {
    let json = &call.arguments[0];
    let path = call.literal(1, "the path")?;
    steps(path)?;
    let function = call.function().with(Setting::Text(path.into()));
    let ty = match json.ty() {
        Type::Cell => Type::Cell,
        _ => Type::Text,
    };
    Ok(TypedExpr::new(function.of([json.cells()]), ty))
}

struct Path(String);

fn prepare(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Path(function.text_setting().into())))
}

impl Kernel for Path {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let scratch = arguments.scratch();
        let steps = steps(&self.0)?;
        let has_wildcard = steps.contains(&Step::All);
        let found = map_cells(arguments.cells(0)?, scratch, |_, cell, out| {
            let text = cell.narrow(cell.bytes().trim_ascii());
            if has_wildcard {
                let is_found = write_matches(text, &steps, false, scratch, out);
                return Ok((!is_found).then(Cell::null));
            }
            let whole = Some(text).filter(|&text| !steps.is_empty() || json::is_value(text));
            let follow = |value, step| part(value, step, scratch);
            let value = whole.and_then(|whole| steps.iter().try_fold(whole, follow));
            Ok(result(value, scratch, out))
        });
        found.map(Vector::Cells)
    }
}

fn json_member<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let scratch = arguments.scratch();
    let keys = arguments.cells(1)?;
    let found = map_cells(arguments.cells(0)?, scratch, |row, cell, out| {
        let value = keys[row].text().and_then(|key| member(cell, key, scratch));
        Ok(result(value, scratch, out))
    });
    found.map(Vector::Cells)
}

/// A string's text, or any other value without its spaces. `None` if that has been written.
#[inline]
fn result<'a>(value: Option<Cell<'a>>, scratch: &'a Bump, out: &mut Buffer) -> Option<Cell<'a>> {
    match value {
        Some(value) if matches!(value.bytes(), [b'[' | b'{', ..]) => {
            json::write_compact(value, out);
            None
        }
        Some(value) => Some(json::read_value(value, scratch).unwrap_or(Cell::null())),
        None => Some(Cell::null()),
    }
}

/// One step that is no `[*]`. All of `value` must be JSON.
#[inline]
fn part<'a>(value: Cell<'a>, step: &Step, scratch: &'a Bump) -> Option<Cell<'a>> {
    match *step {
        Step::Field(name) | Step::Key(name) => member(value, name, scratch),
        Step::Index(index) => {
            let mut position = 0;
            let mut found = None;
            let is_array = scan_array(value, |element| {
                if position == index {
                    found = Some(element);
                }
                position += 1;
                Flow::Continue
            });
            found.filter(|_| is_array)
        }
        Step::All => None,
    }
}

/// The value of the first key with this name, unless that is `null`.
#[inline]
fn member<'a>(object: Cell<'a>, name: &str, scratch: &'a Bump) -> Option<Cell<'a>> {
    let mut found = None;
    let is_sought =
        |key| json::unescape(key, scratch).is_ok_and(|key| key.bytes() == name.as_bytes());
    let is_object = scan_object(object, |key, value| {
        if found.is_none() && is_sought(key) {
            found = Some(value);
        }
        Flow::Continue
    });
    found.filter(|value| is_object && value.bytes() != b"null")
}

/// Appends what a path with `[*]` finds, and returns whether there is anything. Several matches
/// make an array. As in Spark, a single one stands alone, unless it is `inside` another `[*]`, or
/// the `[*]` follows an index.
fn write_matches<'a>(
    value: Cell<'a>,
    steps: &[Step],
    inside: bool,
    scratch: &'a Bump,
    out: &mut Buffer,
) -> bool {
    let start = out.len();
    match steps {
        [] => json::write_compact(value, out),
        [Step::All, rest @ ..] => {
            let flattens = rest.first() == Some(&Step::All);
            out.push(b'[');
            let count = write_each(
                value,
                &rest[usize::from(flattens)..],
                flattens,
                scratch,
                out,
            );
            match count {
                0 => out.truncate(start),
                1 if !inside && !flattens => {
                    out[start..].rotate_left(1);
                    out.truncate(out.len() - 2);
                }
                _ => *out.last_mut().expect("a comma") = b']',
            }
        }
        [step, rest @ ..] => {
            let inside = inside || matches!(steps, [Step::Index(_), Step::All, ..]);
            if let Some(value) = part(value, step, scratch) {
                write_matches(value, rest, inside, scratch, out);
            }
        }
    }
    out.len() > start
}

/// Appends the matches in each element of an array, each with a comma after it, and counts them.
/// With `flattens`, an element that is an array stands for its own elements.
fn write_each<'a>(
    array: Cell<'a>,
    steps: &[Step],
    flattens: bool,
    scratch: &'a Bump,
    out: &mut Buffer,
) -> usize {
    let mut count = 0;
    let is_array = scan_array(array, |element| {
        if flattens && element.bytes().starts_with(b"[") {
            count += write_each(element, steps, false, scratch, out);
        } else if write_matches(element, steps, true, scratch, out) {
            out.push(b',');
            count += 1;
        }
        Flow::Continue
    });
    if is_array { count } else { 0 }
}
