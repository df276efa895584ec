//! Regular expressions, which must be literals and are compiled once.

use inventory::submit as register;
use mapjoin_plan::{NamedFunction, Setting, TypedExpr};
use mapjoin_scan::Cell;
use mapjoin_types::{Error, Result, Type, Vector};
use regex::bytes::Regex;

use super::cells::{narrow, rewrite};
use crate::functions::{Arguments, Definition, Kernel, ScalarCall};

const MATCH: &[&str] = &["regexp_like", "regexp_matches", "rlike", "regexp"];

register!(Definition::custom(MATCH, 2..=2, bind_match).prepared_by(prepare));
register!(Definition::custom(&["regexp_extract"], 2..=3, bind_extract).prepared_by(prepare));
register!(Definition::custom(&["regexp_replace"], 3..=4, bind_replace).prepared_by(prepare));

fn pattern(call: &ScalarCall) -> Result<regex::Regex> {
    let pattern = call.literal(1, "a regular expression")?;
    refuse_doubled_backslash(pattern)?;
    regex::Regex::new(pattern)
        .map_err(|error| Error::usage(format!("bad regular expression: {error}")))
}

fn bound(
    call: &ScalarCall,
    pattern: &regex::Regex,
    setting: Option<Setting>,
    ty: Type,
) -> TypedExpr {
    let mut function = call.function().with(Setting::Text(pattern.to_string()));
    function.settings.extend(setting);
    TypedExpr::new(function.of([call.arguments[0].shown()]), ty)
}

fn bind_match(call: &ScalarCall) -> Result<TypedExpr> {
    Ok(bound(call, &pattern(call)?, None, Type::Bool))
}

fn bind_extract(call: &ScalarCall) -> Result<TypedExpr> {
    let pattern = pattern(call)?;
    let group_count = pattern.captures_len() as i64 - 1;
    let group = match call.optional_literal(2, "the group")? {
        Some(text) => text.parse().ok(),
        None => Some(group_count.min(1)),
    };
    let group = group
        .filter(|group| (0..=group_count).contains(group))
        .ok_or_else(|| Error::usage(format!("the pattern has {group_count} groups")))?;
    Ok(bound(
        call,
        &pattern,
        Some(Setting::Number(group)),
        Type::Text,
    ))
}

fn bind_replace(call: &ScalarCall) -> Result<TypedExpr> {
    let pattern = pattern(call)?;
    let flags = call.arguments.get(3);
    if flags.is_some_and(|flags| flags.literal() != Some("g")) {
        return Err(
            Error::usage("the only flag is 'g', which is also the default")
                .fix("start the pattern with (?i) to ignore case"),
        );
    }
    let replacement = replacement(call.literal(2, "the replacement")?);
    Ok(bound(
        call,
        &pattern,
        Some(Setting::Text(replacement)),
        Type::Text,
    ))
}

enum Search {
    Match(Regex),
    Extract(Regex, usize),
    Replace(Regex, String),
}

fn prepare(function: &NamedFunction) -> Result<Box<dyn Kernel>> {
    let regex = Regex::new(function.text_setting()).map_err(Error::usage)?;
    Ok(Box::new(match function.settings.get(1) {
        Some(&Setting::Number(group)) => Search::Extract(regex, group as usize),
        Some(Setting::Text(replacement)) => Search::Replace(regex, replacement.clone()),
        _ => Search::Match(regex),
    }))
}

impl Kernel for Search {
    fn evaluate<'a>(&self, arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
        match self {
            Self::Match(regex) => {
                let texts = arguments.cells(0)?;
                arguments.map_to_booleans(|row| regex.is_match(texts[row].bytes()))
            }
            Self::Extract(regex, group) => {
                let mut groups = regex.capture_locations();
                narrow(arguments, |_, cell| {
                    let found = regex.captures_read(&mut groups, cell.bytes());
                    let span = found.and(groups.get(*group));
                    span.map_or(Cell::empty(), |(start, end)| cell.slice(start, end))
                })
            }
            Self::Replace(regex, replacement) => rewrite(arguments, |_, cell, out| {
                out.extend(&regex.replace_all(cell.bytes(), replacement.as_bytes()));
                Ok(())
            }),
        }
    }
}

/// Hive halves the backslashes of a string, so its `'\\d'` is a digit. Here that would be a
/// backslash and a `d`.
pub(in crate::functions) fn refuse_doubled_backslash(pattern: &str) -> Result<()> {
    let mut rest = pattern;
    while let Some(start) = rest.find('\\') {
        let after = rest[start..].trim_start_matches('\\');
        let is_doubled = (rest.len() - start - after.len()).is_multiple_of(2);
        // Other marks, as in `[\\]`, are a backslash to anyone who writes them.
        if let Some(next) = after
            .chars()
            .next()
            .filter(|&c| is_doubled && (c.is_ascii_alphabetic() || ".|(+*?$".contains(c)))
        {
            let cause = format!(
                "\\\\{next} in a pattern means \\{next} in Hive, but here a backslash and then {next}"
            );
            return Err(Error::usage(cause).fix(format!(
                "write \\{next} for Hive's meaning, or [\\\\]{next} for a backslash"
            )));
        }
        rest = after;
    }
    Ok(())
}

/// Takes both `$1` and `\1` for a group.
fn replacement(text: &str) -> String {
    let mut chars = text.chars().peekable();
    let mut rewritten = String::new();
    while let Some(c) = chars.next() {
        match (
            c,
            chars.next_if(|next| {
                matches!(c, '$' | '\\')
                    && (next.is_ascii_digit() || (c == '\\' && matches!(next, '$' | '\\')))
            }),
        ) {
            (_, Some(digit @ '0'..='9')) => rewritten += &format!("${{{digit}}}"),
            (_, Some('$')) | ('$', None) => rewritten += "$$",
            _ => rewritten.push(c),
        }
    }
    rewritten
}
