//! `parse_url`, `url_encode` and `url_decode`.
//!
//! A URL is only cut at its delimiters. The `url` crate would also respell the parts, and would
//! refuse the bare paths of a web server's log.

use inventory::submit as register;
use mapjoin_plan::TypedExpr;
use mapjoin_scan::{Buffer, Cell};
use mapjoin_types::Type::Text;
use mapjoin_types::{Error, Result, Vector, map_cells, quoted};

use crate::functions::text::{narrow, rewrite, text};
use crate::functions::{Arguments, Definition, ScalarCall};

register!(
    Definition::new(&["parse_url"], &[Text], Text, parse)
        .argument_counts(2..=3)
        .bound_by(bind_parse)
);
register!(Definition::new(&["url_encode"], &[Text], Text, encode));
register!(Definition::new(&["url_decode"], &[Text], Text, decode));
register!(Definition::new(
    &["try_url_decode"],
    &[Text],
    Text,
    try_decode
));

type Part = for<'u> fn(&Url<'u>) -> Option<&'u str>;

const PARTS: [(&str, Part); 8] = [
    ("PROTOCOL", |url| url.scheme),
    ("AUTHORITY", |url| url.authority),
    ("USERINFO", |url| Some(url.authority?.rsplit_once('@')?.0)),
    ("HOST", |url| url.host()),
    ("FILE", |url| url.path.and(Some(url.file))),
    ("PATH", |url| url.path),
    ("QUERY", |url| url.path.and(url.query)),
    ("REF", |url| url.fragment),
];

fn find_part(name: &[u8]) -> Result<Part> {
    let found = PARTS
        .iter()
        .find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
    found.map(|&(_, part)| part).ok_or_else(|| {
        let names = PARTS.map(|(name, _)| name).join(", ");
        Error::usage(format!("{} is no part of a URL", quoted(name)))
            .fix(format!("write one of {names}"))
    })
}

fn bind_parse(call: &ScalarCall) -> Result<TypedExpr> {
    let part = call.literal(1, "the part of the URL")?;
    find_part(part.as_bytes())?;
    if call.arguments.len() == 3 && !part.eq_ignore_ascii_case("QUERY") {
        return Err(Error::usage("only the QUERY of a URL has keys"));
    }
    Ok(call.returning(Text))
}

struct Url<'u> {
    scheme: Option<&'u str>,
    authority: Option<&'u str>,
    /// The path and the query.
    file: &'u str,
    /// One such as `mailto:a@b` has none.
    path: Option<&'u str>,
    query: Option<&'u str>,
    fragment: Option<&'u str>,
}

/// What stands before the first delimiter, and after it if there is one.
fn cut(text: &str, delimiter: char) -> (&str, Option<&str>) {
    let parts = text.split_once(delimiter);
    parts.map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'u> Url<'u> {
    fn of(url: &'u str) -> Self {
        let is_scheme = |scheme: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(is_allowed)
        };
        let (url, fragment) = cut(url, '#');
        let (scheme, rest) = match cut(url, ':') {
            (scheme, Some(rest)) if is_scheme(scheme) => (Some(scheme), rest),
            _ => (None, url),
        };
        let (authority, file) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => ("", rest),
        };
        let (path, query) = cut(file, '?');
        Self {
            scheme,
            authority: Some(authority).filter(|authority| !authority.is_empty()),
            file,
            path: (scheme.is_none() || rest.starts_with('/')).then_some(path),
            query,
            fragment,
        }
    }

    fn host(&self) -> Option<&'u str> {
        let host_and_port = self.authority?.rsplit('@').next()?;
        Some(match host_and_port.find(']') {
            Some(end_of_ipv6) => &host_and_port[..=end_of_ipv6],
            None => cut(host_and_port, ':').0,
        })
    }
}

/// The first value of a key, still encoded.
fn value_in<'u>(query: &'u str, key: &str) -> Option<&'u str> {
    let mut pairs = query.split('&');
    pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

fn parse<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let part = find_part(arguments.literal(1).expect("bound as a literal").bytes())?;
    let keys = (arguments.count() == 3)
        .then(|| arguments.cells(2))
        .transpose()?;
    narrow(arguments, |row, cell| {
        let mut found = part(&Url::of(text(cell)));
        if let Some(keys) = keys {
            found = found.and_then(|query| value_in(query, text(keys[row])));
        }
        match found {
            None => Cell::null(),
            Some("") => Cell::empty(),
            Some(part) => cell.narrow(part.as_bytes()),
        }
    })
}

fn encode<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        for piece in form_urlencoded::byte_serialize(cell.bytes()) {
            out.extend(piece.as_bytes());
        }
        Ok(())
    })
}

/// Writes nothing, and returns false, if a `%` lacks its two digits.
fn write_decoded(encoded: &str, out: &mut Buffer) -> bool {
    let has_digits = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !encoded.split('%').skip(1).all(has_digits) {
        return false;
    }
    let with_spaces = encoded.replace('+', " ");
    let decoded = percent_encoding::percent_decode_str(&with_spaces).decode_utf8_lossy();
    out.extend(decoded.as_bytes());
    true
}

fn decode<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        if write_decoded(text(cell), out) {
            return Ok(());
        }
        let cause = format!("{} has a % without two digits", quoted(cell.bytes()));
        Err(Error::data(cause).fix("try_url_decode gives NULL instead"))
    })
}

fn try_decode<'a>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    let decoded = map_cells(arguments.cells(0)?, arguments.scratch(), |_, cell, out| {
        Ok((!write_decoded(text(cell), out)).then(Cell::null))
    });
    decoded.map(Vector::Cells)
}
