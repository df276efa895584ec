//! Text cut into a list or a map: `split` and `str_to_map`. Delimiters are regular expressions.

use inventory::submit as register;
use mapjoin_plan::{NamedFunction, Setting, TypedExpr};
use mapjoin_scan::{Buffer, Cell, PAD};
use mapjoin_types::{ColumnType, Error, Lists, Maps, Result, Type, Vector, is_valid};
use regex::Regex;

use super::maps::check_keys;
use crate::functions::text::refuse_doubled_backslash;
use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

register!(Definition::custom(&["split"], 2..=3, bind_split).prepared_by(prepare_split));
register!(Definition::custom(&["str_to_map"], 1..=3, bind_map).prepared_by(prepare_map));

/// The pieces of an untyped cell are untyped, and are spelt as its table spells.
fn piece_type(text: &TypedExpr) -> ColumnType {
    match text.ty() {
        Type::Cell => ColumnType {
            parse_options: text.column_type.parse_options.clone(),
            ..ColumnType::default()
        },
        _ => Type::Text.into(),
    }
}

fn delimiter(call: &ScalarCall, position: usize, default: &str) -> Result<String> {
    let pattern = call.optional_literal(position, "a delimiter")?;
    let pattern = pattern.unwrap_or(default);
    refuse_doubled_backslash(pattern)?;
    Delimiter::new(pattern).map(|_| pattern.into())
}

fn bind_split(call: &ScalarCall) -> Result<TypedExpr> {
    let text = &call.arguments[0];
    let function = call.function().with(Setting::Text(delimiter(call, 1, "")?));
    let mut inputs = vec![text.shown()];
    inputs.extend(call.arguments.get(2).map(|limit| limit.to(Type::Int)));
    let column_type = ColumnType::list_of(piece_type(text));
    Ok(TypedExpr::of_type(function.of(inputs), column_type))
}

fn bind_map(call: &ScalarCall) -> Result<TypedExpr> {
    let text = &call.arguments[0];
    let delimiters = vec![delimiter(call, 1, ",")?, delimiter(call, 2, ":")?];
    let function = call.function().with(Setting::List(delimiters));
    let column_type = ColumnType::map_of(piece_type(text), piece_type(text));
    Ok(TypedExpr::of_type(function.of([text.shown()]), column_type))
}

enum Delimiter {
    /// A pattern that matches one text only.
    Plain(Buffer),
    Pattern(Regex),
}

impl Delimiter {
    fn new(pattern: &str) -> Result<Self> {
        let regex = Regex::new(pattern);
        let regex = regex.map_err(|error| Error::usage(format!("bad delimiter: {error}")))?;
        Ok(match plain_text(pattern) {
            Some(text) => Self::Plain(text.as_bytes().into()),
            None => Self::Pattern(regex),
        })
    }

    /// Appends the pieces of a text, of which the last is all that `cuts` cuts leave.
    #[inline(always)]
    fn cut<'a>(&self, text: Cell<'a>, cuts: usize, pieces: &mut Vec<Cell<'a>>) {
        let mut start = 0;
        let mut cut_at = |from: usize, to: usize| {
            pieces.push(text.slice(start, from));
            start = to;
        };
        match self {
            Self::Plain(delimiter) if delimiter.len() == 1 && text.len() <= PAD => {
                let mut places = text.places_in_head(delimiter[0]);
                for _ in 0..cuts.min(places.count_ones() as usize) {
                    let at = places.trailing_zeros() as usize;
                    cut_at(at, at + 1);
                    places &= places - 1;
                }
            }
            Self::Plain(delimiter) => {
                for at in text.matches(delimiter.cell()).take(cuts) {
                    cut_at(at, at + delimiter.len());
                }
            }
            // As in Java, an empty match at the start cuts nothing off. Spark's empty pattern cuts
            // nothing off the end either.
            Self::Pattern(regex) => {
                let is_empty = regex.as_str().is_empty();
                let matches = regex.find_iter(text.text().unwrap_or_default());
                matches
                    .filter(|found| found.end() > 0 && !(is_empty && found.end() == text.len()))
                    .take(cuts)
                    .for_each(|found| cut_at(found.start(), found.end()));
            }
        }
        pieces.push(text.slice(start, text.len()));
    }

    /// The lists of pieces of the first argument. A second one limits their length if it is
    /// positive.
    fn lists<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Lists<'a>> {
        let scratch = arguments.scratch();
        let texts = arguments.cells(0)?;
        let limits = (arguments.count() > 1)
            .then(|| arguments.integers(1))
            .transpose()?;
        let validity = arguments.validity()?;
        let offsets = scratch.alloc_slice_fill_copy(texts.len() + 1, 0);
        let mut pieces = Vec::with_capacity(4 * texts.len());
        for (row, &text) in texts.iter().enumerate() {
            if is_valid(validity.as_ref(), row) {
                let limit = limits.map_or(0, |limits| limits[row].max(0) as usize);
                self.cut(text, limit.wrapping_sub(1), &mut pieces);
            }
            offsets[row + 1] = pieces.len() as u32;
        }
        Ok(Lists {
            offsets,
            validity,
            elements: Vector::Cells(scratch.alloc_slice_copy(&pieces)),
        })
    }
}

/// The text that a pattern such as `,`, `\|` or `[.]` stands for.
fn plain_text(pattern: &str) -> Option<String> {
    if let [b'[', byte, b']'] = *pattern.as_bytes() {
        return Some(char::from(byte).into());
    }
    let mut chars = pattern.chars();
    let mut text = String::new();
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' => match chars.next()? {
                't' => '\t',
                // These two are the edges of a word.
                '<' | '>' => return None,
                escaped => Some(escaped).filter(char::is_ascii_punctuation)?,
            },
            _ if ".^$*+?()[]{}|".contains(c) => return None,
            _ => c,
        });
    }
    Some(text).filter(|text| !text.is_empty())
}

fn prepare_split(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Delimiter::new(function.text_setting())?))
}

impl Kernel for Delimiter {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let lists = self.lists(arguments)?;
        lists.into_vector(&Type::Text.into(), arguments.scratch())
    }
}

struct TextToMap {
    between_entries: Delimiter,
    after_key: Delimiter,
}

fn prepare_map(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    let [Setting::List(patterns)] = &function.settings[..] else {
        unreachable!("binding gives the delimiters");
    };
    Ok(Box::new(TextToMap {
        between_entries: Delimiter::new(&patterns[0])?,
        after_key: Delimiter::new(&patterns[1])?,
    }))
}

impl Kernel for TextToMap {
    /// An entry without the second delimiter is a key whose value is NULL.
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        let scratch = arguments.scratch();
        let mut lists = self.between_entries.lists(arguments)?;
        let keys = scratch.alloc_slice_copy(lists.elements.cells(scratch)?);
        let values = scratch.alloc_slice_fill_copy(keys.len(), Cell::null());
        let mut pieces = Vec::new();
        for (key, value) in keys.iter_mut().zip(&mut *values) {
            pieces.clear();
            self.after_key.cut(*key, 1, &mut pieces);
            *key = pieces[0];
            *value = pieces.get(1).copied().unwrap_or(Cell::null());
        }
        lists.elements = Vector::Cells(keys);
        check_keys(&lists, scratch)?;
        let text = Type::Text.into();
        Maps::of_lists(lists, Vector::Cells(values)).into_vector(&text, &text, scratch)
    }
}
