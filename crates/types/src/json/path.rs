//! Paths into nested values, such as `.user.tags[0]` or `['a b'].c`.

/// One step of a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'p> {
    /// `.name`
    Field(&'p str),
    /// `['key']`, or in double quotes.
    Key(&'p str),
    /// `[0]`
    Index(u32),
    /// `[*]`
    All,
}

/// `None` if the text is no path.
pub fn parse_path(mut text: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        let (step, rest) = first_step(text)?;
        steps.push(step);
        text = rest;
    }
    Some(steps)
}

fn first_step(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return (!name.is_empty()).then_some((Step::Field(name), rest));
    }
    let text = text.strip_prefix('[')?;
    for (quote, end) in [('\'', "']"), ('"', "\"]")] {
        if let Some(text) = text.strip_prefix(quote) {
            let (key, rest) = text.split_once(end)?;
            return Some((Step::Key(key), rest));
        }
    }
    match text.split_once(']')? {
        ("*", rest) => Some((Step::All, rest)),
        (digits, rest) => Some((Step::Index(digits.parse().ok()?), rest)),
    }
}

/// Each way to read a name as a column and a path into that, the longest column first.
pub fn column_paths(name: &str) -> impl Iterator<Item = (&str, Vec<Step<'_>>)> {
    name.rmatch_indices(['.', '[']).filter_map(|(at, _)| {
        let steps = parse_path(&name[at..])?;
        (at > 0 && !steps.contains(&Step::All)).then_some((&name[..at], steps))
    })
}
